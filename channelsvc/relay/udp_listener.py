"""Sorting datagrams into flows."""

import socket
from typing import Any

from channelsvc.relay import addresses, muting, queues, saved
from channelsvc.relay.flow import MAX_DATAGRAM, Flow
from channelsvc.relay.listener import BATCH, Listener

_PKTINFO_SPACE = socket.CMSG_SPACE(20)


class UdpListener(Listener):
    """Keeps a ``Flow`` for each sender and each address that it dials."""

    __slots__ = ("_drops", "_flows", "_muted")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._flows: dict[object, Flow] = {}
        self._muted: frozenset[str] = _NOBODY
        self._drops = queues.measure(self.socket).drops
        muting.unmute(self.socket)  # Its last owner may have left a filter.

    def on_ready(self, events: int) -> None:
        self.busy.add(self)
        sock, flows, address = self.socket, self._flows, self.address
        senders = []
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
                flow = Flow(self, flows, key, sender, dialled)
                flow.safely(flow.arrive)
            try:
                flow.from_guest(data)
            except Exception:
                self.context.loop.report_bug()
                flow.close("internal_error")
        if self._muted or len(senders) == BATCH:
            self._muted = muting.adjust(sock, self._muted, senders)
            self._count_drops()

    def adopt(
        self, state: saved.Session, sockets: list[socket.SocketType]
    ) -> None:
        sender: tuple[Any, ...] = (state.source, state.source_port)
        if self.socket.family == socket.AF_INET6:
            sender += (0, state.scope)
        key = sender if self.address else (sender, state.destination)
        flow = Flow(self, self._flows, key, sender, state.destination)
        flow.restore(state, sockets[0] if sockets else None)

    def _count_drops(self) -> None:
        drops = queues.measure(self.socket).drops
        if drops != self._drops:
            lost = (drops - self._drops) % 2**32
            self.binding.count_refused("queue_full", lost)
            self._drops = drops


_NOBODY: frozenset[str] = frozenset()


def _dialled(pktinfo: bytes) -> str:
    """Return our address from an ``in_pktinfo`` or an ``in6_pktinfo``."""
    return addresses.unpack(
        pktinfo[4:8] if len(pktinfo) == 12 else pktinfo[:16]
    )
