"""What all the commands have in common."""

import argparse
from collections.abc import Callable, Iterable, Sequence
import functools
from typing import TYPE_CHECKING, Any, NoReturn, cast

from osc_lib import exceptions
from osc_lib.command import command

from channelclient import errors
from channelclient.osc import columns, lookup
from channelclient.osc.arguments import form, parsing

if TYPE_CHECKING:
    from channelclient.client import Client
    from channelclient.resources import Resource


Fields = tuple[list[str], list[Any]]
Table = tuple[list[str], list[list[Any]]]


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, where argparse adds pages of usage."""

    leading_arguments: Sequence[str] = ()

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        # Intermixed, so that an optional argument may follow a flag.
        return self.parse_intermixed_args(
            [*self.leading_arguments, *args], namespace
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {errors.one_line(message)}\n")


class Command(command.Command):
    """A command that talks to the channel API."""

    # Cliff would only warn of a flag that is defined twice.
    conflict_handler = "error"
    #: Arguments that cliff took for part of the command's name.
    leading_arguments: Sequence[str] = ()

    @property
    def client(self) -> "Client":
        return cast("Client", cast(Any, self.app.client_manager).channel)

    @functools.cached_property
    def cloud(self) -> lookup.Cloud:
        return lookup.Cloud(self.app.client_manager)

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        stock = super().get_parser(prog_name)
        parser = Parser(
            prog=stock.prog,
            description=stock.description,
            epilog=stock.epilog,
            formatter_class=stock.formatter_class,
            parents=[stock],
            add_help=False,
        )
        parser.leading_arguments = self.leading_arguments
        self.add_arguments(parser)
        return parser

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Add the command's own arguments."""

    def warn(self, text: str) -> None:
        """Say something on standard error, where it spoils no output."""
        print(errors.one_line(text), file=self.app.stderr)

    def for_each(
        self, names: Sequence[str], action: Callable[[str], object]
    ) -> None:
        """Act on every name, and only then report those that failed."""
        failures = []
        for name in names:
            try:
                action(name)
            except (errors.Unreachable, errors.Unauthorized):
                raise
            except (errors.ChannelError, exceptions.CommandError) as error:
                if len(names) == 1:
                    raise
                failures.append(f"{name!r}: {error}")
        if failures:
            raise exceptions.CommandError(
                f"{len(failures)} of {len(names)} failed: "
                + "; ".join(failures)
            )


class ShowOne(Command, command.ShowOne):
    """Shows every field of one object, even those of a newer server."""

    def show(self, resource: "Resource") -> Fields:
        fields = resource.to_dict()
        names = sorted(fields)
        return names, [columns.cell(name, fields[name]) for name in names]


class Lister(Command, command.Lister):
    """Lists objects, a page at a time behind the scenes."""

    #: Each column's title, and its field.
    COLUMNS: dict[str, str]
    LONG_COLUMNS: dict[str, str]
    FILTERS: Sequence[form.Field] = ()
    #: The help of --project; empty if the list has no such filter.
    PROJECT_HELP = ""
    PAGED = True

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        for field in self.FILTERS:
            field.add_flags(parser, "create")
        if self.PROJECT_HELP:
            lookup.add_project_flags(parser, self.PROJECT_HELP)
        parser.add_argument(
            "--long", action="store_true", help="List more columns"
        )
        if not self.PAGED:
            return
        parser.add_argument(
            "--search",
            metavar="<text>",
            help="Only those with this text in a name, in any case",
        )
        parsing.add_limit(parser)
        parser.add_argument(
            "--marker",
            metavar="<id>",
            help="Start after this entry, the last one of an earlier list",
        )
        parser.add_argument(
            "--sort",
            metavar="<key>[:<direction>]",
            type=parsing.sorting,
            help="Have the server sort by these fields, asc or desc, before "
            "--limit applies",
        )

    def query(self, args: argparse.Namespace) -> dict[str, Any]:
        """Return the paging and the filters that were asked for."""
        query = {"limit": args.limit, "marker": args.marker, "sort": args.sort}
        query["search"] = args.search
        for field in self.FILTERS:
            query |= field.given(args)
        if self.PROJECT_HELP:
            query["project_id"] = self.cloud.project_option(args)
        return query

    def fields(self, resource: "Resource") -> dict[str, Any]:
        """Return the values from which a row is made."""
        return resource.to_dict()

    def table(
        self, args: argparse.Namespace, resources: Iterable["Resource"]
    ) -> Table:
        # Whoever picks columns with -c should not need --long as well.
        wide = args.long or args.columns
        shown = self.COLUMNS | (self.LONG_COLUMNS if wide else {})
        return list(shown), [
            [
                columns.cell(path, form.lookup(fields, path))
                for path in shown.values()
            ]
            for fields in map(self.fields, resources)
        ]
