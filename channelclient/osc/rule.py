"""``openstack channel rule``: channels that bind themselves."""

import argparse

from channelclient.osc import command, editing, lookup, waiting
from channelclient.osc.arguments import filters, parsing
from channelclient.osc.arguments.form import Form
from channelclient.osc.arguments.plurals import Items
from channelclient.osc.arguments.scalars import OneOf, Switch, Value, choice
from channelclient.osc.channel import add_channel_argument

_PROJECTS = Items(
    "project_ids",
    "project",
    "Match the networks, or servers, of this project (name or ID)",
    "<project>",
    parsing.name,
    empty_means_all=True,
)
_NETWORKS = Items(
    "network_ids",
    "network",
    "Match this network too, even if it is external (name or ID)",
    "<network>",
    parsing.name,
)
FORM = Form(
    {
        "rule": [
            Value("name", "name", "A name for the rule", "<name>"),
            Value("description", "description", "What the rule is for"),
            Switch(
                "mandatory",
                "mandatory",
                "Let no network opt out, and win port conflicts",
            ),
            choice(
                "mode",
                "mode",
                ["link_local", "auto"],
                "Bind on 169.254.169.254 (default); with auto, in port mode "
                "where guests cannot reach that",
            ),
            OneOf(
                "enabled",
                {
                    "enable": (True, "Bind what matches (default)"),
                    "disable": (False, "Match nothing, so its bindings go"),
                },
            ),
        ],
        "networks to match": [
            Switch(
                "all_networks",
                "all-networks",
                "Match every network that is not external",
            ),
            _PROJECTS,
            Items(
                "network_tags",
                "network-tag",
                "Match only networks that have all of these tags",
                "<tag>",
                empty_means_all=True,
            ),
            _NETWORKS,
        ],
        "servers to match, for an rpc channel": [
            Switch(
                "servers",
                "servers",
                "Bind each server of the projects, and not their networks",
            ),
            choice(
                "link",
                "link",
                ["virtio_serial", "unix", "pipe", "network"],
                "How the servers are reached (default: virtio_serial)",
            ),
            Value(
                "alias_key",
                "alias-key",
                "Take each server's alias from this key of its metadata",
                "<key>",
            ),
        ],
    }
)


def _resolve_names(source: command.Command, args: argparse.Namespace) -> None:
    _PROJECTS.resolve(
        args, lambda name: source.cloud.project(name, args.project_domain)
    )
    _NETWORKS.resolve(
        args, lambda name: lookup.id_in(source.client.networks, name)
    )


class CreateRule(command.ShowOne):
    """Bind a channel to the networks or servers that match, now and later."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        lookup.add_domain_flag(parser)
        waiting.add_flags(parser, "the rule's bindings are served")
        FORM.add_flags(parser, "create")

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        _resolve_names(self, args)
        rule = self.client.rules.create(
            channel_id=self.client.channels.find(args.channel).id,
            **FORM.patch(args, "create", {}),
        )
        waiting.for_all(self.client, args, rule_id=rule.id)
        return self.show(rule)


class ListRules(command.Lister):
    """List auto-bind rules."""

    COLUMNS = {
        "ID": "id",
        "Name": "name",
        "Channel": "channel_name",
        "Mandatory": "mandatory",
        "Enabled": "enabled",
        "Bindings": "binding_count",
    }
    LONG_COLUMNS = {
        "Channel ID": "channel_id",
        "All Networks": "all_networks",
        "Projects": "project_ids",
        "Network Tags": "network_tags",
        "Networks": "network_ids",
        "Description": "description",
        "Mode": "mode",
        "Servers": "servers",
        "Link": "link",
        "Alias Key": "alias_key",
        "Status Detail": "status_detail",
    }
    FILTERS = [
        filters.NAME,
        filters.either("mandatory", "mandatory", "no-mandatory", "optional"),
        filters.ENABLED,
        filters.of("channel"),
    ]

    def take_action(self, args: argparse.Namespace) -> command.Table:
        query = self.query(args)
        if (name := query.get("channel_id")) is not None:
            query["channel_id"] = self.client.channels.find(name).id
        return self.table(args, self.client.rules.list(**query))


class ShowRule(command.ShowOne):
    """Show an auto-bind rule."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_name_argument(parser, "rule")

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        return self.show(self.client.rules.find(args.rule))


class SetRule(editing.Edit):
    """Change an auto-bind rule. Its bindings follow."""

    FORM = FORM

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_name_argument(parser, "rule")
        lookup.add_domain_flag(parser)
        waiting.add_flags(parser, "the rule's bindings are served")
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        _resolve_names(self, args)
        rule_id = self.client.rules.find(args.rule).id
        self.client.rules.edit(rule_id, self.change(args))
        waiting.for_all(self.client, args, rule_id=rule_id)


class UnsetRule(SetRule):
    """Clear a rule's settings, or remove entries from its lists."""

    VERB = "unset"


class DeleteRule(command.Command):
    """Delete auto-bind rules, and the bindings that they made."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        lookup.add_name_argument(parser, "rule", nargs="+")

    def take_action(self, args: argparse.Namespace) -> None:
        rules = self.client.rules
        self.for_each(
            args.rule, lambda name: rules.delete(rules.find(name).id)
        )
