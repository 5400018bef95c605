"""What listeners and dialers share."""

import abc
from dataclasses import dataclass, field
from socket import SocketType
from typing import ClassVar

from channelsvc.host import heap
from channelsvc.relay.api import snapshot
from channelsvc.relay.event_loop import READABLE
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.runtime import ActiveBinding

#: The most connections or datagrams that one socket gets in one iteration,
#: so that a flood on it cannot starve the others.
BATCH = 64


@dataclass(slots=True, eq=False, repr=False)
class Listener(abc.ABC):
    """A binding's socket in a site. Its sessions end when it closes."""

    DESCRIPTORS: ClassVar[int] = 1

    context: Context
    binding: ActiveBinding
    tag: str
    socket: SocketType
    #: None when it listens on all addresses.
    address: str | None = field(init=False)
    port: int = field(init=False)
    #: Whom it is charged to, besides its network.
    _share: str = field(init=False)

    def __post_init__(self) -> None:
        self._open()
        self._share = self.binding.share
        self._charge(self.DESCRIPTORS)
        self.binding.network.listeners.append(self)

    @abc.abstractmethod
    def _open(self) -> None:
        """Set ``address`` and ``port``, and begin to serve."""

    def close(self) -> None:
        for session in list(self.binding.sessions):
            if session.listener is self:
                session.close("unbound")
        self.context.loop.close_socket(self.socket)
        self._charge(-self.DESCRIPTORS)
        self.binding.network.listeners.remove(self)

    def _charge(self, count: int) -> None:
        network_id = self.binding.network.id
        self.context.listeners.charge(self._share, network_id, count)
        self.context.descriptors.charge(self._share, network_id, count)


class GuestListener(Listener):
    """A socket that callers reach, which proves their network."""

    __slots__ = ()

    @abc.abstractmethod
    def on_ready(self, events: int) -> None:
        """Accept the connections or read the datagrams that have arrived."""

    @abc.abstractmethod
    def adopt(
        self, state: snapshot.Session, sockets: list[SocketType]
    ) -> None:
        """Restore the previous relay's session, without reading or writing."""

    def _open(self) -> None:
        address, self.port = self._address()
        self.address = (
            None if address in ("0.0.0.0", "::") else heap.shared(address)
        )
        loop = self.context.loop
        loop.register(self.socket.fileno(), READABLE, self.on_ready)

    def _address(self) -> tuple[str, int]:
        address, port = self.socket.getsockname()[:2]
        return address, port
