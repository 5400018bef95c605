"""Keeping one guest's flood from filling a UDP listener's queue.

Neighbours share that queue, and when it is full the kernel drops whatever
comes. So a socket filter drops a heavy sender's datagrams before they are
queued: for a moment if it is over its rate, and otherwise from when the queue
is half full until it has drained. Its excess then costs the relay nothing.
"""

import array
import collections
from collections.abc import Callable, Iterable
import contextlib
from dataclasses import dataclass, field
import socket
import struct

from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.limits import socket_queues

MAX_BLOCKED = 32
#: Shorter than a rate's burst, so that the sender still gets its rate.
OVER_RATE_SECONDS = 0.25
#: An address is heavy when this many datagrams of a batch are its own.
HEAVY = 16

_SO_ATTACH_FILTER = 26
_SO_DETACH_FILTER = 27
# Classic BPF: an opcode, two jump distances and a constant.
_INSTRUCTION = struct.Struct("HBBI")
_LOAD_WORD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NETWORK_HEADER = 2**32 - 0x100000
_SOURCE_OFFSET = {4: 12, 16: 8}
_DROP, _KEEP = 0, 2**32 - 1


@dataclass
class FloodFilter:
    """Blocks the heavy senders of one listener that has had a backlog."""

    _socket: socket.SocketType
    _loop: EventLoop
    #: The kernel's count of drops, up to which they have been counted here.
    _drops: int
    _count_refused: Callable[[Reason, int], None]
    _rate_limited: bool = False
    blocked: set[str] = field(default_factory=set)

    def adjust(self, senders: list[str], over_rate: list[str]) -> None:
        """Update the filter, given a batch's senders and those over a rate."""
        queued = socket_queues.measure(self._socket)
        if lost := (queued.drops - self._drops) % 2**32:
            self._drops = queued.drops
            why: Reason = "rate_limit" if self._rate_limited else "queue_full"
            self._count_refused(why, lost)
        if self._block(over_rate):
            if not self._rate_limited:
                self._rate_limited = True
                self._loop.call_later(OVER_RATE_SECONDS, self._end_rate_limit)
        elif queued.unread > queued.unread_limit // 2:
            self._block(senders)
        elif queued.unread <= queued.unread_limit // 8:
            self._unblock()

    def _block(self, senders: list[str]) -> bool:
        counts = collections.Counter(senders)
        heavy = {each for each in counts if counts[each] >= HEAVY}
        heavy -= self.blocked
        if not heavy or len(self.blocked) >= MAX_BLOCKED:
            return False
        self.blocked |= heavy
        _attach(self._socket, program(map(addresses.pack, self.blocked)))
        return True

    def _unblock(self) -> None:
        if self.blocked and not self._rate_limited:
            self.blocked.clear()
            detach(self._socket)

    def _end_rate_limit(self) -> None:
        if self._socket.fileno() >= 0:
            self.adjust([], [])  # Counts the drops so far as over the rate.
            self._rate_limited = False
            self.adjust([], [])


def detach(sock: socket.SocketType) -> None:
    with contextlib.suppress(FileNotFoundError):  # It has no filter.
        sock.setsockopt(socket.SOL_SOCKET, _SO_DETACH_FILTER, 0)


def program(sources: Iterable[bytes]) -> bytes:
    """Return a filter that drops what comes from these addresses."""
    steps = []
    for source in sources:
        for start in range(0, len(source), 4):
            offset = _NETWORK_HEADER + _SOURCE_OFFSET[len(source)] + start
            word = int.from_bytes(source[start : start + 4])
            to_next_source = (len(source) - start) // 2 - 1
            steps.append((_LOAD_WORD, 0, 0, offset))
            steps.append((_JUMP_IF_EQUAL, 0, to_next_source, word))
        steps.append((_RETURN, 0, 0, _DROP))
    steps.append((_RETURN, 0, 0, _KEEP))
    return b"".join(_INSTRUCTION.pack(*step) for step in steps)


def _attach(sock: socket.SocketType, code: bytes) -> None:
    pinned = array.array("B", code)
    count = len(code) // _INSTRUCTION.size
    pointer = struct.pack("HP", count, pinned.buffer_info()[0])
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, pointer)
