"""Accepting guests' TCP connections."""

import contextlib
import errno
import os
import socket

from channelsvc.relay.api import snapshot, socket_options
from channelsvc.relay.event_loop import READABLE
from channelsvc.relay.worker import addresses, identifier
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.listener import BATCH, GuestListener
from channelsvc.relay.worker.tcp.connection import Connection

_PAUSE_SECONDS = 0.1
_MAX_SYN_BYTES = 1024


class TcpListener(GuestListener):
    """Turns each accepted socket into a ``Connection``."""

    __slots__ = ()

    def on_ready(self, events: int) -> None:
        family = self.socket.family
        for _ in range(BATCH):
            try:
                descriptor, source = self._accept()
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ECONNABORTED:
                    self._shed()
                return
            sock = socket.SocketType(family, socket.SOCK_STREAM, 0, descriptor)
            sock.setblocking(False)
            self._identify(sock, source)

    def adopt(
        self, state: snapshot.Session, sockets: list[socket.SocketType]
    ) -> None:
        source, dialled = (state.source, state.source_port), state.destination
        opened = self._connection(source, dialled, state.mac, sockets[0])
        opened.restore(state, sockets[1] if len(sockets) > 1 else None)

    def close(self) -> None:
        # The supervisor's copy would go on accepting the guests just reset.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        super().close()

    def _identify(
        self, sock: socket.SocketType, source: tuple[str, int]
    ) -> None:
        dialled = self.address or sock.getsockname()[0]
        self._start(source, dialled, _source_mac(sock), sock)

    def _start(
        self,
        source: tuple[str, int],
        dialled: str,
        mac: bytes | None,
        sock: socket.SocketType,
    ) -> None:
        self._connection(source, dialled, mac, sock).identify()

    def _connection(
        self,
        source: tuple[str, int],
        dialled: str,
        mac: bytes | None,
        sock: socket.SocketType,
    ) -> Connection:
        return Connection(self, identifier, source, dialled, mac, sock)

    def _shed(self) -> None:
        """Out of descriptors: refuse a caller, so that it does not hang."""
        try:
            with self.context.spare_released():
                os.close(self._accept()[0])
        except BlockingIOError:
            pass
        except OSError:
            self._pause()
        else:
            self.binding.count_refused("descriptor_ceiling")

    def _accept(self) -> tuple[int, tuple[str, int]]:
        # The public accept spends longer wrapping the socket than the kernel
        # spends accepting it.
        return self.socket._accept()  # type: ignore[attr-defined,no-any-return]

    def _pause(self) -> None:
        """Stop watching for a moment, or the ready socket would spin."""
        loop = self.context.loop

        def wake() -> None:
            if self.socket.fileno() >= 0:
                loop.register(self.socket.fileno(), READABLE, self.on_ready)

        loop.unregister(self.socket.fileno())
        loop.call_later(_PAUSE_SECONDS, wake)


def _source_mac(sock: socket.SocketType) -> bytes | None:
    """Return the MAC that sent the SYN; None on a link that has no MACs."""
    try:
        syn = sock.getsockopt(
            socket.IPPROTO_TCP, socket_options.TCP_SAVED_SYN, _MAX_SYN_BYTES
        )
    except OSError:  # It was padded with options.
        syn = b""
    # Linux saves no SYN that it answered with a cookie. A guest can cause
    # either case, so neither may skip the check of its MAC.
    return addresses.sender_mac(syn) if syn else policy.MAC_UNAVAILABLE
