"""``openstack channel``: the services on offer."""

import argparse
from typing import TYPE_CHECKING, Any

from osc_lib import exceptions

from channelclient.osc import (
    columns,
    command,
    editing,
    from_catalog,
    lookup,
    preset,
    waiting,
)
from channelclient.osc.arguments import channel_form, filters, form
from channelclient.osc.arguments.scalars import OneOf, choice

if TYPE_CHECKING:
    from channelclient.resources import Channel, Resource


def add_channel_argument(
    parser: argparse.ArgumentParser, **options: Any
) -> None:
    lookup.add_name_argument(parser, "channel", **options)


def _follow_schemes(patch: dict[str, Any], current: dict[str, Any]) -> None:
    """Make TLS agree with the URLs that were given as backends.

    ``https://`` turns it on. Nothing but ``--no-tls`` turns it off.
    """
    schemes = {
        getattr(backend, "scheme", "kept")
        for backend in patch.get("backends", ())
    }
    if (current or patch)["protocol"] != "http":
        return
    stated = "tls" in patch.get("http", {})
    tls = form.lookup(patch if stated else current, "http.tls") is not None
    if "https" in schemes and not tls:
        if stated or schemes & {"http", "kept"}:
            raise exceptions.CommandError(
                "--backend: https:// needs TLS, which holds for all of a "
                "channel's backends or for none; give --tls, or use http://"
            )
        patch.setdefault("http", {})["tls"] = {}
    elif "http" in schemes and tls:
        raise exceptions.CommandError(
            "--backend: http:// does not fit a channel that speaks TLS to "
            "its backends; use https://, or give --no-tls"
        )


def _find_servers(source: command.Command, args: argparse.Namespace) -> None:
    """Replace each ``--backend-server`` by that server's Neutron port."""

    def port_of(name: str) -> str:
        ports = [*source.client.server_ports(source.cloud.server(name)).list()]
        if len(ports) == 1:
            return ports[0].port_id
        if not ports:
            raise exceptions.CommandError(
                f"--backend-server: {name!r} is not a server of your project "
                "with a port that is in use"
            )
        raise exceptions.CommandError(
            f"--backend-server: {name!r} has several ports, so give one with "
            "--backend-port-id: "
            + ", ".join(f"{x.port_id} ({x.ip_address})" for x in ports)
        )

    channel_form.BACKENDS.resolve(args, port_of)


class CreateChannel(command.ShowOne):
    """Offer a service to guests."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="<name>", help="Its name")
        source = parser.add_mutually_exclusive_group()
        source.add_argument(
            "--preset",
            metavar="<preset>",
            help="Start from the fields of a preset, which other options "
            "override; see 'channel preset list'",
        )
        source.add_argument(
            "--from-catalog",
            action="store_true",
            help="Offer the region's public endpoints in Keystone's catalog "
            "under their real names, with a channel for each host",
        )
        parser.add_argument(
            "--catalog-service",
            metavar="<type>",
            action="append",
            help="With --from-catalog, offer only this type of service "
            "(repeat for several)",
        )
        parser.add_argument(
            "--or-show",
            action="store_true",
            help="If the project has a channel of this name, show that one "
            "and change nothing",
        )
        lookup.add_project_flags(parser, "The project that owns it")
        channel_form.FORM.add_flags(parser, "create")

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        start = {}
        if args.preset is not None:
            start = self.client.presets.get(args.preset).channel
        _find_servers(self, args)
        values = channel_form.FORM.patch(args, "create", start)
        if args.from_catalog:
            return self._from_catalog(args, values)
        if args.catalog_service:
            raise exceptions.CommandError(
                "--catalog-service needs --from-catalog"
            )
        if start:
            values = preset.overlay(start, values)
        if values.get("direction") == "inbound":
            values.setdefault("protocol", "tcp")
        if "protocol" not in values:
            raise exceptions.CommandError("Give --protocol, or a --preset")
        _follow_schemes(values, {})
        if project_id := self.cloud.project_option(args):
            values["project_id"] = project_id
        if args.or_show:
            return self.show(self.client.channels.find_or_create(**values)[0])
        return self.show(self.client.channels.create(**values))

    def _from_catalog(
        self, args: argparse.Namespace, values: dict[str, Any]
    ) -> command.Fields:
        if project_id := self.cloud.project_option(args):
            values["project_id"] = project_id
        urls = self.cloud.public_urls(args.catalog_service or ())
        wanted = from_catalog.channels(urls, values, self.warn)
        for fields in wanted:
            _follow_schemes(fields, {})
        made = from_catalog.create(self.client, wanted, args.or_show)
        if len(made) == 1:
            return self.show(made[0])
        names = ["id", "name"]
        return names, [
            columns.cell(name, [getattr(each, name) for each in made])
            for name in names
        ]


class ListChannels(command.Lister):
    """List the channels that you own or may use."""

    COLUMNS = {
        "ID": "id",
        "Name": "name",
        "Protocol": "protocol",
        "Ports": "ports",
        "Visibility": "visibility",
        "Enabled": "enabled",
        "Direction": "direction",
    }
    LONG_COLUMNS = {
        "Project": "project_id",
        "Approval": "approval",
        "Require": "require",
        "Backends": "backends",
        "Tags": "tags",
        "Description": "description",
        "Callers": "callers",
        "Hostnames": "hostnames",
    }
    FILTERS = [
        filters.NAME,
        choice(
            "protocol",
            "protocol",
            channel_form.PROTOCOLS,
            "Only those with this protocol",
        ),
        OneOf(
            "visibility",
            {
                word: (word, f"Only {word} ones")
                for word in ("private", "shared", "public")
            },
        ),
        filters.ENABLED,
        *filters.TAGS,
    ]
    PROJECT_HELP = "Only those that this project owns"

    def take_action(self, args: argparse.Namespace) -> command.Table:
        return self.table(args, self.client.channels.list(**self.query(args)))

    def fields(self, resource: "Resource") -> dict[str, Any]:
        fields = {"direction": "outbound"} | resource.to_dict()
        if fields["direction"] != "inbound":
            fields.pop("callers", None)
        return fields


class ShowChannel(command.ShowOne):
    """Show a channel."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        return self.show(self.client.channels.find(args.channel))


class SetChannel(editing.Edit):
    """Change a channel. Live connections keep the backend that they have."""

    FORM = channel_form.FORM

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        waiting.add_flags(parser, "all of its bindings have the change")
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        patch_for = self.change(args)
        _find_servers(self, args)

        def change(current: "Channel") -> dict[str, Any]:
            if current.backends is None:
                raise exceptions.CommandError(
                    f"Channel {current.name!r} is yours to use, but only its "
                    "owner may change it"
                )
            patch = patch_for(current)
            _follow_schemes(patch, current.to_dict())
            return patch

        channel_id = self.client.channels.find(args.channel).id
        self.client.channels.edit(channel_id, change)
        waiting.for_all(self.client, args, channel_id=channel_id)


class UnsetChannel(SetChannel):
    """Clear a channel's settings, or remove entries from its lists."""

    VERB = "unset"


class DeleteChannel(command.Command):
    """Delete channels."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser, nargs="+")
        parser.add_argument(
            "--cascade",
            action="store_true",
            help="Delete its bindings and rules too, which ends their "
            "connections",
        )

    def take_action(self, args: argparse.Namespace) -> None:
        channels = self.client.channels
        self.for_each(
            args.channel,
            lambda name: channels.delete(
                channels.find(name).id, cascade=args.cascade
            ),
        )


class AddProject(command.Command):
    """Let projects use a channel. A private channel becomes shared."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        lookup.add_project_argument(parser, nargs="+")

    def take_action(self, args: argparse.Namespace) -> None:
        channel_id = self.client.channels.find(args.channel).id
        self.for_each(
            args.project,
            lambda name: self.apply(
                channel_id, self.cloud.project(name, args.project_domain)
            ),
        )

    def apply(self, channel_id: str, project_id: str) -> None:
        self.client.channels.add_project(channel_id, project_id)


class RemoveProject(AddProject):
    """Withdraw projects' access to a channel, and end their connections."""

    def apply(self, channel_id: str, project_id: str) -> None:
        self.client.channels.remove_project(channel_id, project_id)
