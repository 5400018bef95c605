"""Sorting datagrams into flows."""

import socket
from typing import Any

from channelsvc.relay.api import snapshot
from channelsvc.relay.worker import addresses, identifier
from channelsvc.relay.worker.limits import socket_queues
from channelsvc.relay.worker.listener import BATCH, GuestListener
from channelsvc.relay.worker.udp import flood_filter
from channelsvc.relay.worker.udp.backend_socket import MAX_DATAGRAM
from channelsvc.relay.worker.udp.flow import Flow

_PKTINFO_SPACE = socket.CMSG_SPACE(20)


class UdpListener(GuestListener):
    """Keeps a ``Flow`` for each sender and each address that it dials."""

    __slots__ = ("_drops", "_filter", "_flows")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._flows: dict[object, Flow] = {}
        self._filter: flood_filter.FloodFilter | None = None
        self._drops = socket_queues.measure(self.socket).drops
        flood_filter.detach(self.socket)  # A previous relay may leave one.

    def on_ready(self, events: int) -> None:
        sock, flows, address = self.socket, self._flows, self.address
        senders, over_rate = [], []
        key: object
        for _ in range(BATCH):
            try:
                if address:
                    data, sender = sock.recvfrom(MAX_DATAGRAM)
                    key, dialled = sender, address
                else:
                    data, extras, _, sender = sock.recvmsg(
                        MAX_DATAGRAM, _PKTINFO_SPACE
                    )
                    dialled = _dialled(extras[0][2])
                    key = (sender, dialled)
            except BlockingIOError:
                break
            senders.append(sender[0])
            flow = flows.get(key)
            if flow is None:
                flow = Flow(
                    self, identifier, sender, dialled, None, flows, key
                )
                flow.identify()
            try:
                if not flow.from_guest(data):
                    over_rate.append(sender[0])
            except Exception:
                flow.fail()
        if len(senders) == BATCH or (self._filter and self._filter.blocked):
            self._filter = self._filter or flood_filter.FloodFilter(
                sock,
                self.context.loop,
                self._drops,
                self.binding,
            )
            self._filter.adjust(senders, over_rate)

    def adopt(
        self, state: snapshot.Session, sockets: list[socket.SocketType]
    ) -> None:
        sender: tuple[Any, ...] = (state.source, state.source_port)
        if self.socket.family == socket.AF_INET6:
            sender += (0, state.scope)
        key = sender if self.address else (sender, state.destination)
        flow = Flow(
            self, identifier, sender, state.destination, None, self._flows, key
        )
        flow.restore(state, sockets)


def _dialled(pktinfo: bytes) -> str:
    """Return our address from an ``in_pktinfo`` or an ``in6_pktinfo``."""
    return addresses.unpack(
        pktinfo[4:8] if len(pktinfo) == 12 else pktinfo[:16]
    )
