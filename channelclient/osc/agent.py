"""``openstack channel agent``: the hosts that serve channels."""

import argparse
import contextlib
import time
from typing import TYPE_CHECKING

from osc_lib import exceptions

from channelclient import errors
from channelclient.osc import command, waiting
from channelclient.osc.arguments import filters, parsing
from channelclient.osc.arguments.scalars import Value

if TYPE_CHECKING:
    from channelclient.resources import Agent

#: How many bindings a warning names.
_NAMED = 10
#: Seconds between looks at a gateway that is being drained.
_POLL_SECONDS = 0.5


class ListAgents(command.Lister):
    """List agents."""

    COLUMNS = {
        "Host": "host",
        "Alive": "alive",
        "Gateway": "gateway",
        "Version": "version",
        "Reported At": "reported_at",
        "Drain": "drain",
    }
    LONG_COLUMNS = {
        "Interval": "interval",
        "Created At": "created_at",
        "Ports": "port_count",
        "Serves Metadata": "serve_metadata",
    }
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


class SetAgent(command.Command):
    """Drain a gateway, or stop draining it.

    Its ports move to other gateways with their addresses, which cuts their
    connections. A port with nowhere to go stays, and is served as before.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("host", metavar="<host>", help="Its host")
        either = parser.add_mutually_exclusive_group(required=True)
        either.add_argument(
            "--drain",
            action="store_true",
            help="Move its ports to other gateways, and give it no more",
        )
        either.add_argument(
            "--no-drain",
            action="store_true",
            help="Let it take ports again. None moves back",
        )
        waiting.add_flags(parser, "other gateways serve all of its ports")

    def take_action(self, args: argparse.Namespace) -> None:
        seconds = waiting.timeout(args)
        if args.drain and seconds is not None:
            self._drain_and_wait(args.host, time.monotonic() + seconds)
            return
        agent = self.client.agents.update(args.host, drain=args.drain)
        if agent.drain_detail:
            self.warn(_left(agent))

    def _drain_and_wait(self, host: str, deadline: float) -> None:
        agents, bindings = self.client.agents, self.client.bindings
        served = [
            each.id
            for each in bindings.list(host=host, mode="port")
            if each.status == "ACTIVE"
        ]
        agent = agents.update(host, drain=True)
        while agent.port_count:
            if time.monotonic() >= deadline:
                raise exceptions.CommandError(
                    f"Gave up waiting. {_left(agent)}. 'channel binding list "
                    "--mode port --host' lists them"
                )
            time.sleep(_POLL_SECONDS)
            agent = agents.get(host)
        for binding_id in served:
            with contextlib.suppress(errors.NotFound):
                bindings.wait(binding_id, max(0, deadline - time.monotonic()))


def _left(agent: "Agent") -> str:
    return (
        f"Gateway {agent.host} holds {agent.port_count} port(s): "
        f"{agent.drain_detail}"
    )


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
