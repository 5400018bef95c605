"""``openstack channel usage``: connections and bytes, by day."""

import argparse
from collections.abc import Iterable
import datetime
import functools
import itertools
from typing import TYPE_CHECKING, Any

from osc_lib import exceptions

from channelclient import errors
from channelclient.osc import command, lookup
from channelclient.osc.arguments import parsing

if TYPE_CHECKING:
    from channelclient.resources import DailyUsage, Resource

_COUNTS = {
    "Connections": "connections",
    "Bytes From Guests": "bytes_from_guests",
    "Bytes To Guests": "bytes_to_guests",
}


def _day(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a date such as 2026-01-31"
        ) from None


class ListUsage(command.Lister):
    """List connections and bytes by project, channel and day."""

    COLUMNS = {
        "Date": "date",
        "Project": "project_id",
        "Channel": "channel",
        **_COUNTS,
    }
    LONG_COLUMNS = {"Channel ID": "channel_id"}
    PROJECT_HELP = "Only this project's"
    PAGED = False

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--channel",
            metavar="<channel>",
            help="Only this channel's (name, or ID if it has been deleted)",
        )
        for flag, end in ("--since", "first"), ("--until", "last"):
            parser.add_argument(
                flag,
                metavar="<yyyy-mm-dd>",
                type=_day,
                help=f"The {end} day to include, in UTC",
            )
        parser.add_argument(
            "--newest-first", action="store_true", help="Reverse the order"
        )
        either = parser.add_mutually_exclusive_group()
        parsing.add_limit(either)
        either.add_argument(
            "--total",
            action="store_true",
            help="Add the days up, to one row for each project and channel",
        )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        client, channel_id = self.client, None
        if args.channel is not None:
            channel_id = lookup.id_in(client.channels, args.channel)
        try:
            found = list(
                client.usage.list(
                    project_id=self.cloud.project_option(args),
                    channel_id=channel_id,
                    since=args.since,
                    until=args.until,
                    sort="date:desc" if args.newest_first else None,
                    limit=args.limit,
                )
            )
        except errors.NotFound:
            raise exceptions.CommandError(
                "The service keeps no usage: that needs microversion 1.2"
            ) from None
        if not args.total:
            return self.table(args, found)
        self.COLUMNS = {k: v for k, v in self.COLUMNS.items() if v != "date"}
        return self.table(args, _totals(found))

    def fields(self, resource: "Resource") -> dict[str, Any]:
        fields = resource.to_dict()
        channel_id = fields["channel_id"]
        return fields | {"channel": self._names.get(channel_id, channel_id)}

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        """The channels that still exist, and that the caller may see."""
        try:
            return {x.id: x.name for x in self.client.channels.list()}
        except errors.Forbidden:
            return {}


def _totals(days: Iterable["DailyUsage"]) -> Iterable["DailyUsage"]:
    def key(each: "DailyUsage") -> tuple[str, str]:
        return each.project_id, each.channel_id

    for _, group in itertools.groupby(sorted(days, key=key), key):
        some = list(group)
        yield some[0].model_copy(
            update={
                name: sum(getattr(each, name) for each in some)
                for name in _COUNTS.values()
            }
        )
