"""``openstack channel connect``: dial a guest through the proxy."""

import argparse
from collections.abc import Callable
import functools
import os
import socket
import struct
import threading
from typing import TYPE_CHECKING

from osc_lib import exceptions

from channelclient import errors
from channelclient.osc import command
from channelclient.osc.arguments import parsing
from channelclient.osc.channel import add_channel_argument
from channelclient.osc.connect import copying

if TYPE_CHECKING:
    from channelclient.resources import Channel

Dial = Callable[[], socket.socket]

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def _port(text: str, lowest: int = 1) -> int:
    if not lowest <= (port := parsing.integer(text)) <= 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a TCP port")
    return port


def _local_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    return host.strip("[]") or "127.0.0.1", _port(port, lowest=0)


class Connect(command.Command):
    """Connect to a guest through an inbound channel.

    The connection is standard input and output, as ssh's ProxyCommand needs,
    or with --listen a local port.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        guest = parser.add_mutually_exclusive_group()
        guest.add_argument(
            "--server", metavar="<server>", help="The guest (name or ID)"
        )
        guest.add_argument(
            "--port",
            metavar="<port>",
            help="The guest, by its Neutron port (name or ID)",
        )
        guest.add_argument(
            "--address",
            metavar="<ip-address>",
            help="The guest, by an address that only one of your targets has",
        )
        parser.add_argument(
            "--guest-port",
            metavar="<tcp-port>",
            type=_port,
            help="The guest's TCP port, if the channel has several",
        )
        parser.add_argument(
            "--listen",
            "--local-port",
            metavar="[<host>:]<tcp-port>",
            type=_local_address,
            help="Forward connections to this local port, until interrupted. "
            "Whoever reaches it dials as you. The host is 127.0.0.1 unless "
            "given, and port 0 picks a free one",
        )
        parser.add_argument(
            "--proxy-url",
            metavar="<url>",
            default=os.environ.get("OS_CHANNEL_PROXY_URL"),
            help="The proxy, in place of the one that the API names (Env: "
            "OS_CHANNEL_PROXY_URL)",
        )

    def take_action(self, args: argparse.Namespace) -> None:
        target = self._target(args)
        channel = self.client.channels.find(args.channel)
        dial = functools.partial(
            self.client.connect,
            target,
            _guest_port(channel, args.guest_port),
            channel_id=channel.id,
            proxy_url=args.proxy_url or self.client.proxy_url(),
        )
        if args.listen:
            self._listen(args.listen, dial)
            return
        with dial() as guest:
            try:
                copying.copy(
                    guest, self.app.stdin.fileno(), self.app.stdout.fileno()
                )
            except BrokenPipeError:
                pass  # Whoever was reading has finished.
            except OSError as error:
                raise exceptions.CommandError(
                    f"The connection broke off: {error.strerror}"
                ) from error

    def _target(self, args: argparse.Namespace) -> str:
        if args.server is not None:
            return self.cloud.server(args.server)
        if args.port is not None:
            return self.cloud.port(args.port, None)
        if args.address:
            return str(args.address)
        raise exceptions.CommandError(
            "Name the guest with --server, --port or --address"
        )

    def _listen(self, address: tuple[str, int], dial: Dial) -> None:
        host, port = address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server(address, family=family)
        except OSError as error:
            raise exceptions.CommandError(
                f"Cannot listen on {host} port {port}: {error.strerror}"
            ) from error
        with listener:
            self._say(f"Listening on {host} port {listener.getsockname()[1]}")
            while True:
                try:
                    local, _ = listener.accept()
                except KeyboardInterrupt:
                    return
                threading.Thread(
                    target=self._forward, args=(local, dial), daemon=True
                ).start()

    def _forward(self, local: socket.socket, dial: Dial) -> None:
        with local:
            local.setblocking(False)
            local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                with dial() as guest:
                    copying.copy(guest, local.fileno(), local)
            except (errors.ChannelError, OSError) as error:
                self._say(f"A connection failed: {error}")
                local.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE
                )

    def _say(self, text: str) -> None:
        print(errors.one_line(text), file=self.app.stderr, flush=True)


def _guest_port(channel: "Channel", chosen: int | None) -> int:
    if channel.direction != "inbound":
        raise exceptions.CommandError(
            f"Channel {channel.name!r} is not inbound: guests dial it"
        )
    if chosen is None and len(channel.ports) > 1:
        raise exceptions.CommandError(
            f"Channel {channel.name!r} has several ports: give --guest-port"
        )
    return chosen or channel.ports[0]
