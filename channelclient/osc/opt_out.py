"""``openstack channel optout``: channels that rules may not bind."""

import argparse

from osc_lib import exceptions

from channelclient.osc import command, lookup
from channelclient.osc.arguments import filters
from channelclient.osc.channel import add_channel_argument


class ListOptOuts(command.Lister):
    """List the channels that networks have opted out of."""

    COLUMNS = {
        "Network": "network_name",
        "Channel": "channel_name",
        "Network ID": "network_id",
        "Project": "project_id",
    }
    LONG_COLUMNS = {"Channel ID": "channel_id", "ID": "id"}
    FILTERS = [filters.of("channel"), filters.of("network")]
    PROJECT_HELP = "Only those of this project's networks"

    def take_action(self, args: argparse.Namespace) -> command.Table:
        client, query = self.client, self.query(args)
        for key, collection in (
            ("channel_id", client.channels),
            ("network_id", client.networks),
        ):
            if key in query:
                query[key] = lookup.id_in(collection, query[key])
        return self.table(args, client.opt_outs.list(**query))


class CreateOptOut(command.ShowOne):
    """Keep optional rules, even later ones, from binding a channel there."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        lookup.add_name_argument(parser, "network")

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        client = self.client
        made = client.opt_outs.create(
            channel_id=lookup.id_in(client.channels, args.channel),
            network_id=lookup.id_in(client.networks, args.network),
        )
        return self.show(made)


class DeleteOptOut(command.Command):
    """Undo an opt-out, so that rules bind the channel there again."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        lookup.add_name_argument(parser, "network")

    def take_action(self, args: argparse.Namespace) -> None:
        client = self.client
        found = client.opt_outs.page(
            channel_id=lookup.id_in(client.channels, args.channel),
            network_id=lookup.id_in(client.networks, args.network),
        )
        if not found.items:
            raise exceptions.CommandError(
                f"Network {args.network!r} has not opted out of channel "
                f"{args.channel!r}"
            )
        client.opt_outs.delete(found.items[0].id)
