"""Measuring and capping the kernel's queues for a socket."""

import socket
import struct
from typing import NamedTuple

_SO_MEMINFO = 55
# Six of its nine counters; see SK_MEMINFO_* in linux/sock_diag.h.
_MEMINFO = struct.Struct("4I 4x I 8x I")


class Queues(NamedTuple):
    """Bytes of kernel memory, overhead included."""

    unread: int
    unread_limit: int
    #: Not yet sent, or not yet acknowledged.
    unsent: int
    unsent_limit: int
    #: Packets that were dropped on arrival, ever.
    drops: int


def measure(sock: socket.SocketType) -> Queues:
    packed = sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size)
    unread, rcvbuf, in_flight, sndbuf, queued, drops = _MEMINFO.unpack(packed)
    return Queues(unread, rcvbuf, max(in_flight, queued), sndbuf, drops)


def room(sock: socket.SocketType) -> int:
    """Return how much more a socket would take to send."""
    packed = sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size)
    _, _, in_flight, sndbuf, queued, _ = _MEMINFO.unpack(packed)
    return int(sndbuf - max(in_flight, queued))


def cap(source: socket.SocketType, sink: socket.SocketType, size: int) -> None:
    """Fix the two queues of one direction at ``size`` bytes each.

    Left to the kernel's tuning, one stalled connection held 8 MB.
    """
    # The kernel doubles what it is asked for.
    source.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size // 2)
    sink.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size // 2)
    if source.family != socket.AF_UNIX:
        # Without tuning, the window would stay at its first 64 KiB.
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_WINDOW_CLAMP, size)
