"""What TCP and UDP listeners share."""

import abc
import socket

from channelsvc.relay.api import snapshot
from channelsvc.relay.event_loop import READABLE
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.runtime import ActiveBinding

#: The most connections or datagrams that one socket gets in one iteration,
#: so that a flood on it cannot starve the others.
BATCH = 64


class Listener(abc.ABC):
    """A socket in a tenant's namespace, which proves the caller's network."""

    __slots__ = ("address", "binding", "context", "port", "socket", "tag")

    def __init__(
        self,
        context: Context,
        binding: ActiveBinding,
        tag: str,
        sock: socket.SocketType,
    ) -> None:
        self.context = context
        self.binding = binding
        self.tag = tag
        self.socket = sock
        address, self.port = sock.getsockname()[:2]
        #: None when it listens on all addresses.
        self.address: str | None = (
            None if address in ("0.0.0.0", "::") else address
        )
        sock.setblocking(False)
        context.loop.register(sock.fileno(), READABLE, self.on_ready)
        context.descriptors.free -= 1

    @abc.abstractmethod
    def on_ready(self, events: int) -> None:
        """Accept the connections or read the datagrams that have arrived."""

    @abc.abstractmethod
    def adopt(
        self, state: snapshot.Session, sockets: list[socket.SocketType]
    ) -> None:
        """Restore the previous relay's session, without reading or writing."""

    def close(self) -> None:
        for session in list(self.binding.sessions):
            if session.listener is self:
                session.close("unbound")
        self.context.loop.close_socket(self.socket)
        self.context.descriptors.free += 1
