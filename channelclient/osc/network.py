"""``openstack channel network``: each network's whole set of channels."""

import argparse
import functools
from typing import TYPE_CHECKING, Any

from channelclient.osc import command, editing, lookup, waiting
from channelclient.osc.arguments import filters, parsing
from channelclient.osc.arguments.form import Form
from channelclient.osc.arguments.plurals import Items
from channelclient.osc.arguments.scalars import OneOf

if TYPE_CHECKING:
    from channelclient.resources import Resource

_CHANNELS = Items(
    "channels",
    "channel",
    "A channel to have open on the network (name or ID)",
    "<channel>",
    parsing.name,
)
FORM = Form({"channels": [_CHANNELS]})


class ListNetworks(command.Lister):
    """List the networks that you may bind channels to."""

    COLUMNS = {
        "ID": "id",
        "Name": "name",
        "Channels": "channels",
        "Channel Names": "channel_names",
    }
    LONG_COLUMNS = {
        "Opted Out": "opted_out",
        "Project": "project_id",
        "Shared": "shared",
        "External": "external",
        "Tags": "tags",
    }
    FILTERS = [
        filters.NAME,
        filters.either("external", "external", "internal", "internal"),
        filters.either("shared", "share", "no-share", "unshared"),
        OneOf(
            "read_only",
            {
                "read-only": (
                    True,
                    "List instead other projects' networks on which you have "
                    "servers",
                )
            },
        ),
        *filters.TAGS,
    ]
    PROJECT_HELP = "Only those of this project"

    def take_action(self, args: argparse.Namespace) -> command.Table:
        networks = self.client.networks.list(**self.query(args))
        titles, rows = self.table(args, networks)
        # Last, so that --long keeps its columns' places for -f value.
        names = titles.index("Channel Names")
        for row in titles, *rows:
            row.append(row.pop(names))
        # Programs keep their column of ids, which people have no use for.
        if args.formatter == "table" and not (
            args.long or args.columns or args.sort_columns
        ):
            ids = titles.index("Channels")
            for row in titles, *rows:
                del row[ids]
        return titles, rows

    def fields(self, resource: "Resource") -> dict[str, Any]:
        fields, names = resource.to_dict(), self._names
        if not names.keys() >= set(fields["channels"]):
            # A binding still names a channel that is no longer offered.
            bound = self.client.bindings.list(network_id=fields["id"])
            names |= {each.channel_id: each.channel_name for each in bound}
        named = [names.get(each, each) for each in fields["channels"]]
        return fields | {"channel_names": named}

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return {each.id: each.name for each in self.client.channels.list()}


class ShowNetwork(command.ShowOne):
    """Show a network's channels, and those that it has opted out of."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_name_argument(parser, "network")

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        return self.show(self.client.networks.find(args.network))


class SetNetwork(editing.Edit):
    """Bind and unbind several channels in one step: all of it, or nothing.

    Leaving out a rule's channel opts out of it. The channels of mandatory
    rules stay.
    """

    FORM = FORM

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_name_argument(parser, "network")
        waiting.add_flags(parser, "the network's bindings are served")
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        client, change = self.client, self.change(args)
        _CHANNELS.resolve(
            args, lambda name: lookup.id_in(client.channels, name)
        )
        network_id = client.networks.find(args.network).id
        client.networks.edit_channels(
            network_id, lambda current: change(current)["channels"]
        )
        waiting.for_all(self.client, args, network_id=network_id)


class UnsetNetwork(SetNetwork):
    """Unbind several channels from a network in one step."""

    VERB = "unset"
