"""``openstack channel quota``: what projects may have."""

import argparse

from channelclient.osc import command, editing, lookup
from channelclient.osc.arguments import parsing
from channelclient.osc.arguments.form import Form
from channelclient.osc.arguments.plurals import Items
from channelclient.osc.arguments.scalars import Switch, Value

FORM = Form(
    {
        "quota": [
            *(
                Value(
                    kind,
                    kind,
                    f"The most {kind}; -1 means no limit",
                    "<count>",
                    parsing.integer,
                )
                for kind in ("channels", "bindings")
            ),
            Items(
                "backend_cidrs",
                "backend-cidr",
                "Let the project create channels with backends in this CIDR",
                "<cidr>",
                parsing.cidrs,
            ),
            Switch(
                "port_backends",
                "port-backends",
                "Let the project create channels whose backends are its own "
                "servers",
            ),
        ]
    }
)


class ListQuotas(command.Lister):
    """List the projects that have quotas of their own."""

    COLUMNS = {
        "Project": "project_id",
        "Channels": "channels",
        "Bindings": "bindings",
        "Backend CIDRs": "backend_cidrs",
        "Port Backends": "port_backends",
    }
    LONG_COLUMNS = {
        "Channels Used": "usage.channels",
        "Bindings Used": "usage.bindings",
    }

    def take_action(self, args: argparse.Namespace) -> command.Table:
        return self.table(args, self.client.quotas.list(**self.query(args)))


class ShowQuota(command.ShowOne):
    """Show a project's quota and usage; by default, your own project's."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_project_argument(parser, nargs="?")
        parser.add_argument(
            "--default",
            action="store_true",
            help="Show the quota of projects that have none of their own",
        )

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        if args.default:
            return self.show(self.client.quotas.defaults())
        project_id = (
            self.cloud.project_option(args) or self.cloud.own_project()
        )
        return self.show(self.client.quotas.get(project_id))


class SetQuota(editing.Edit):
    """Change a project's quota, or let it create channels of its own."""

    FORM = FORM

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_project_argument(parser)
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        project_id = self.cloud.project(args.project, args.project_domain)
        self.client.quotas.edit(project_id, self.change(args))


class UnsetQuota(SetQuota):
    """Restore one of a project's limits, or take back a delegated CIDR."""

    VERB = "unset"


class DeleteQuota(command.Command):
    """Restore the default quota of projects, which ends their delegation."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_project_argument(parser, nargs="+")

    def take_action(self, args: argparse.Namespace) -> None:
        self.for_each(
            args.project,
            lambda name: self.client.quotas.delete(
                self.cloud.project(name, args.project_domain)
            ),
        )
