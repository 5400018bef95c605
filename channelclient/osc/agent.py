"""``openstack channel agent``: the hosts that serve channels."""

import argparse

from channelclient.osc import command
from channelclient.osc.arguments import filters
from channelclient.osc.arguments.scalars import Value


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
    """Forget the agents of retired hosts. One that still runs comes back."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "host", metavar="<host>", nargs="+", help="Its host"
        )

    def take_action(self, args: argparse.Namespace) -> None:
        self.for_each(args.host, self.client.agents.delete)
