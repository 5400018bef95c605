"""``openstack channel export`` and ``apply``: a deployment as one file."""

import argparse
import io
import pathlib
import sys

from osc_lib import exceptions

from channelclient import errors
from channelclient.osc import command, lookup


class Export(command.Command):
    """Print channels, shares, rules, quotas and bindings as YAML.

    An admin gets those of every project. Secrets are left out, and a variable
    is named in the place of each.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_project_flags(parser, "Only what is this project's")
        parser.add_argument(
            "--plain-header",
            metavar="<name>",
            action="append",
            default=[],
            help="This header's value is no secret, so print it (repeat for "
            "several)",
        )

    def take_action(self, args: argparse.Namespace) -> None:
        from channelclient.manifest import export

        made = export.export(
            self.client,
            projects=lookup.ProjectNames(self.cloud),
            project_id=self.cloud.project_option(args),
            plain_headers=args.plain_header,
        )
        for warning in made.warnings:
            self.warn(warning)
        # A manifest is UTF-8, whatever the locale.
        if isinstance(self.app.stdout, io.TextIOWrapper):
            self.app.stdout.reconfigure(encoding="utf-8")
        self.app.stdout.write(made.text)


class Apply(command.Command):
    """Make the service agree with a file such as "channel export" prints.

    The whole file is checked before anything changes.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "file", metavar="<file>", help="The file, or - for standard input"
        )
        parser.add_argument(
            "--dry-run",
            action="store_true",
            help="Check the file and print the difference, but change nothing",
        )
        parser.add_argument(
            "--prune",
            action="store_true",
            help="Delete what the file's project has, and the file lacks",
        )
        wider = parser.add_mutually_exclusive_group()
        wider.add_argument(
            "--prune-project",
            metavar="<project>",
            action="append",
            default=[],
            help="With --prune, prune in this project too (name or ID; "
            "repeat for several)",
        )
        wider.add_argument(
            "--prune-all-projects",
            action="store_true",
            help="With --prune, prune what tenants have made too",
        )
        parser.add_argument(
            "--force",
            action="store_true",
            help="With --prune, go ahead even if that deletes most of a kind",
        )

    def take_action(self, args: argparse.Namespace) -> None:
        from channelclient.manifest import apply, pruning, source

        wider = None if args.prune_all_projects else args.prune_project
        if not args.prune and (wider != [] or args.force):
            raise exceptions.CommandError(
                "--prune-project, --prune-all-projects and --force need "
                "--prune"
            )
        try:
            if args.file == "-":
                read = source.read(
                    sys.stdin.buffer, "standard input", pathlib.Path()
                )
            else:
                read = source.load(args.file)
            plan = apply.plan(
                self.client,
                read,
                projects=lookup.ProjectNames(self.cloud),
                prune=pruning.Prune(wider, args.force) if args.prune else None,
            )
        except errors.BadManifest as error:
            for problem in error.problems[:-1]:
                self.warn(problem)
            raise errors.BadManifest(error.problems[-1:]) from None
        for note in plan.notes:
            self.warn(note)
        if not plan.changes:
            self._say("No changes.")
            return
        for change in plan.changes:
            self._say(*change.lines())
        self._say(f"{plan.summary()}.")
        if not args.dry_run:
            plan.apply()
        self._say(
            "Dry run: nothing was changed." if args.dry_run else "Applied."
        )

    def _say(self, *lines: str) -> None:
        if isinstance(self.app.stdout, io.TextIOWrapper):
            self.app.stdout.reconfigure(errors="backslashreplace")
        print(*lines, sep="\n", file=self.app.stdout, flush=True)
