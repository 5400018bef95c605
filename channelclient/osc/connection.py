"""``openstack channel connection`` and ``backend``: who uses a channel now."""

import argparse
import time
from typing import TYPE_CHECKING, Any

from osc_lib import exceptions

from channelclient import errors
from channelclient.osc import command, lookup, waiting
from channelclient.osc.arguments import parsing
from channelclient.osc.channel import add_channel_argument

if TYPE_CHECKING:
    from channelclient.resources import BackendLoad, ConnectionList, Resource

#: Seconds between counts while waiting. Each asks every host.
POLL_SECONDS = 3.0


def _endpoint(host: str | None, port: int | None) -> str | None:
    if host is None or port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _name(backend: "BackendLoad") -> str | None:
    return _endpoint(backend.host or backend.port_id, backend.port)


def _one_backend(text: str) -> parsing.Backend:
    first, *more = parsing.backends(text)
    if more:
        raise argparse.ArgumentTypeError(f"{text!r} is more than one backend")
    return first


class _Live(command.Lister):
    PAGED = False

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        super().add_arguments(parser)

    def warn_of_gaps(self, found: "ConnectionList") -> None:
        if found.gaps:
            self.warn(
                "Warning: there may be more connections, since not every "
                f"host answered ({found.gaps})"
            )


class ListConnections(_Live):
    """List the connections that are open through your channel now."""

    COLUMNS = {
        "Server ID": "instance_id",
        "Project": "project_id",
        "Source": "source",
        "Transport": "transport",
        "Port": "destination_port",
        "Backend": "backend",
        "Started At": "started_at",
    }
    LONG_COLUMNS = {
        "Idle Seconds": "idle_seconds",
        "Bytes From Guest": "bytes_from_guest",
        "Bytes To Guest": "bytes_to_guest",
        "Port ID": "port_id",
        "Network ID": "network_id",
        "Binding ID": "binding_id",
        "User ID": "user_id",
        "Host": "host",
    }
    PROJECT_HELP = "Only those of this project's guests"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        for noun in "network", "server":
            parser.add_argument(
                f"--{noun}",
                metavar=f"<{noun}>",
                help=f"Only those of this {noun} (name or ID)",
            )
        parser.add_argument(
            "--backend",
            metavar="<backend>",
            type=_one_backend,
            default={},
            help="Only those to this backend: its host or port ID, then "
            "optionally :PORT",
        )
        parser.add_argument(
            "--limit",
            metavar="<count>",
            type=parsing.positive,
            help="List no more than this many (default and maximum: 1000)",
        )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        client = self.client
        found = client.channels.connections(
            client.channels.find(args.channel).id,
            limit=args.limit,
            project_id=self.cloud.project_option(args),
            network_id=args.network
            and lookup.id_in(client.networks, args.network),
            instance_id=args.server and self.cloud.server(args.server),
            backend=args.backend.get("host"),
            backend_port=args.backend.get("port"),
        )
        self.warn_of_gaps(found)
        if len(found.connections) < found.total:
            self.warn(
                f"Warning: only {len(found.connections)} of {found.total} are "
                "listed; narrow them with --project, --network, --server or "
                "--backend"
            )
        return self.table(args, found.connections)

    def fields(self, resource: "Resource") -> dict[str, Any]:
        fields = resource.to_dict()
        return fields | {
            name: _endpoint(fields.get(name), fields.get(f"{name}_port"))
            for name in ("source", "backend")
        }


class ListBackends(_Live):
    """Count the connections that each of your channel's backends has now.

    A count is "unknown", and not 0, while a host has not answered or has yet
    to drain that backend.
    """

    COLUMNS = {
        "Backend": "name",
        "State": "state",
        "Connections": "connections",
    }
    LONG_COLUMNS = {"Host": "host", "Port": "port", "Port ID": "port_id"}

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        waiting.add_flags(parser, "every drained backend is empty")

    def take_action(self, args: argparse.Namespace) -> command.Table:
        channel_id = self.client.channels.find(args.channel).id
        if (seconds := waiting.timeout(args)) is None:
            found = self.client.channels.connections(channel_id, limit=0)
        else:
            found = self._once_empty(channel_id, time.monotonic() + seconds)
        self.warn_of_gaps(found)
        return self.table(args, found.backends)

    def fields(self, resource: Any) -> dict[str, Any]:
        count = resource.connections
        return dict(resource.to_dict()) | {
            "name": _name(resource),
            "state": resource.state,
            "connections": "unknown" if count is None else count,
        }

    def _once_empty(
        self, channel_id: str, deadline: float
    ) -> "ConnectionList":
        while True:
            try:
                found = self.client.channels.connections(channel_id, limit=0)
            except errors.ApiError as error:
                if error.status != 503:  # Others are asking the hosts too.
                    raise
                obstacle = str(error)
            else:
                if not (obstacle := _obstacle(found)):
                    return found
            if (left := deadline - time.monotonic()) <= 0:
                raise exceptions.CommandError(f"Gave up waiting: {obstacle}")
            time.sleep(min(POLL_SECONDS, left))


def _obstacle(found: "ConnectionList") -> str:
    """Say why the drained backends cannot yet be switched off, if so."""
    drained = [each for each in found.backends if each.drain]
    if all(each.removed for each in drained):
        raise exceptions.CommandError(
            "No backend is drained, so there is nothing to wait for; use "
            "'channel set --drain-backend'"
        )
    busy = [
        f"{_name(each)} has {each.connections} connection(s)"
        if each.connections
        else f"{_name(each)} is not known to be empty"
        for each in drained
        if each.connections != 0 and not each.removed
    ]
    return "; ".join([*busy, found.gaps] if busy and found.gaps else busy)
