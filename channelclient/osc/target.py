"""``openstack channel target``: the guests that a channel leads to."""

import argparse
import contextlib
import json
from typing import TYPE_CHECKING, Any

from keystoneauth1 import exceptions as keystone_errors
from openstack import exceptions as sdk_errors
from osc_lib import exceptions

from channelclient import discovery
from channelclient.osc import command, lookup
from channelclient.osc.arguments import parsing
from channelclient.osc.channel import add_channel_argument

if TYPE_CHECKING:
    from channelclient.resources import Channel, Target


class ListTargets(command.Lister):
    """List the guests that you may dial through an inbound channel."""

    COLUMNS = {
        "Server ID": "instance_id",
        "Port ID": "port_id",
        "IP Address": "ip_address",
    }
    LONG_COLUMNS = {"Network ID": "network_id", "Project": "project_id"}
    PAGED = False

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        super().add_arguments(parser)
        lookup.add_project_flags(parser, "Only those of this project")
        parsing.add_limit(parser)
        parser.add_argument(
            "--marker", metavar="<port-id>", help="Start after this port"
        )
        either = parser.add_mutually_exclusive_group()
        either.add_argument(
            "--prometheus",
            action="store_true",
            help="Print a file for Prometheus's file_sd_configs",
        )
        either.add_argument(
            "--ansible",
            action="store_true",
            help="Print an Ansible inventory, to save as a .json file",
        )

    def run(self, args: argparse.Namespace) -> int:
        if not (args.prometheus or args.ansible):
            return int(super().run(args))
        channel, targets = self._targets(args)
        document: object
        if args.prometheus:
            document = discovery.prometheus(channel, targets)
        else:
            document = discovery.ansible(channel, targets, self._names())
        print(json.dumps(document, indent=2), file=self.app.stdout)
        return 0

    def take_action(self, args: argparse.Namespace) -> command.Table:
        return self.table(args, self._targets(args)[1])

    def _targets(
        self, args: argparse.Namespace
    ) -> tuple["Channel", list["Target"]]:
        channel = self.client.channels.find(args.channel)
        if channel.direction != "inbound":
            raise exceptions.CommandError(
                f"Channel {channel.name!r} is not inbound, so it has no "
                "targets"
            )
        targets = self.client.channels.targets(channel.id).list(
            limit=args.limit,
            marker=args.marker,
            project_id=self.cloud.project_option(args),
        )
        return channel, list(targets)

    def _names(self) -> dict[str, str]:
        """Return the names of the caller's own servers, if Nova tells."""
        clients: Any = self.app.client_manager
        if clients.auth_ref is not None:
            with contextlib.suppress(
                sdk_errors.SDKException, keystone_errors.ClientException
            ):
                servers = clients.sdk_connection.compute.servers(details=False)
                return {server.id: server.name for server in servers}
        return {}
