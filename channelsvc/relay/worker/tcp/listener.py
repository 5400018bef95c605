"""Accepting connections."""

import errno
import os
import socket

from channelsvc.relay.api import snapshot, socket_options
from channelsvc.relay.event_loop import READABLE
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.admission import policy
from channelsvc.relay.worker.listener import BATCH, Listener
from channelsvc.relay.worker.tcp.connection import Connection

_REST_SECONDS = 0.1
_MAX_SYN_BYTES = 1024


class TcpListener(Listener):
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
            connection = Connection(
                self,
                sock,
                source,
                self.address or sock.getsockname()[0],
                _witness(sock),
            )
            connection.safely(connection.arrive)

    def adopt(
        self, state: snapshot.Session, sockets: list[socket.SocketType]
    ) -> None:
        source = (state.source, state.source_port)
        Connection(
            self, sockets[0], source, state.destination, state.mac
        ).restore(state, sockets[1] if len(sockets) > 1 else None)

    def _shed(self) -> None:
        """Out of descriptors: refuse a caller, so that it does not hang."""
        try:
            with self.context.spare_lent():
                os.close(self._accept()[0])
        except BlockingIOError:
            pass
        except OSError:
            self._rest()
        else:
            self.binding.count_refused("descriptor_ceiling")

    def _accept(self) -> tuple[int, tuple[str, int]]:
        # The public accept spends longer wrapping the socket than the kernel
        # spends accepting it.
        return self.socket._accept()  # type: ignore[attr-defined,no-any-return]

    def _rest(self) -> None:
        """Look away for a moment from a socket that stays ready."""
        loop = self.context.loop

        def wake() -> None:
            if self.socket.fileno() >= 0:
                loop.watch(self.socket.fileno(), READABLE, self.on_ready)

        loop.forget(self.socket.fileno())
        loop.later(_REST_SECONDS, wake)


def _witness(sock: socket.SocketType) -> bytes | None:
    """Return the MAC that sent the SYN; None on a link that has no MACs."""
    try:
        syn = sock.getsockopt(
            socket.IPPROTO_TCP, socket_options.TCP_SAVED_SYN, _MAX_SYN_BYTES
        )
    except OSError:  # It was padded with options.
        syn = b""
    # Linux saves no SYN that it answered with a cookie. A guest can bring
    # either about, so neither may be a way round the witness.
    return addresses.sender_mac(syn) if syn else policy.LOST_WITNESS
