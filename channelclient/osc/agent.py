"""``openstack channel agent``: the hosts that serve channels."""

import argparse
import contextlib

from channelclient import errors
from channelclient.osc import command
from channelclient.osc.arguments import filters, parsing
from channelclient.osc.arguments.scalars import Value

#: How many bindings a warning names.
_NAMED = 10


class ListAgents(command.Lister):
    """List agents."""

    COLUMNS = {
        "Host": "host",
        "Alive": "alive",
        "Gateway": "gateway",
        "Version": "version",
        "Reported At": "reported_at",
    }
    LONG_COLUMNS = {"Interval": "interval", "Created At": "created_at"}
    FILTERS = [
        Value("host", "host", "Only the agent of this host", "<host>"),
        filters.either("alive", "alive", "dead", "dead"),
        filters.either("gateway", "gateway", "no-gateway", "other"),
    ]

    def take_action(self, args: argparse.Namespace) -> command.Table:
        return self.table(args, self.client.agents.list(**self.query(args)))


class ShowAgent(command.ShowOne):
    """Show an agent."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("host", metavar="<host>", help="Its host")

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        return self.show(self.client.agents.get(args.host))


class DeleteAgent(command.Command):
    """Forget the agents of retired hosts. One that still runs comes back.

    A gateway's ports move to another, which cuts their connections.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "host", metavar="<host>", nargs="+", help="Its host"
        )

    def take_action(self, args: argparse.Namespace) -> None:
        self.for_each(args.host, self._delete)

    def _delete(self, host: str) -> None:
        # Only the warning needs the agent, so a refusal must not stop this.
        with contextlib.suppress(errors.Forbidden):
            agent = self.client.agents.get(host)
            if agent.gateway:
                self._warn_of_moves(host, agent.alive)
        self.client.agents.delete(host)

    def _warn_of_moves(self, host: str, alive: bool) -> None:
        held = []
        # Policy may let one delete agents, and yet not list bindings.
        with contextlib.suppress(errors.Forbidden):
            held = [
                f"{x.channel_name} on {x.network_name or x.network_id}"
                for x in self.client.bindings.list(mode="port")
                if any(status.host == host for status in x.hosts)
            ]
        if held:
            more = ", ..." if len(held) > _NAMED else ""
            text = (
                f"gateway {host} holds the ports of {len(held)} binding(s). "
                "They move to another gateway, if there is one, which cuts "
                f"their open connections: {', '.join(held[:_NAMED])}{more}"
            )
        elif alive:
            text = (
                f"gateway {host} is still running, and comes back with its "
                "next report. Any port that it holds may move meanwhile, "
                "which cuts that port's open connections"
            )
        else:
            return
        parsing.warn(errors.one_line(text))
