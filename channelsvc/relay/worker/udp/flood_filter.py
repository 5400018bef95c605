"""Keeping one guest's flood from filling a UDP listener's queue.

Neighbours share that queue, and when it is full the kernel drops whatever
comes. So a socket filter drops a heavy sender's datagrams before they are
queued: for a moment if it is over its rate, and otherwise from when the queue
is half full until it has drained. Its excess then costs the relay nothing.

A sender is one of the network's callers, however many addresses it uses. All
unknown addresses together are one more.
"""

import array
import collections
from collections.abc import Iterable
import contextlib
from dataclasses import dataclass, field
import socket
import struct

from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.limits import socket_queues
from channelsvc.relay.worker.runtime import ActiveBinding

#: Prefixes. As many of IPv6 still fit in a filter.
MAX_BLOCKED = 256
#: Shorter than a rate's burst, so that the sender still gets its rate.
OVER_RATE_SECONDS = 0.25
#: A sender is heavy when this many datagrams of a batch are its own.
HEAVY = 16

_SO_ATTACH_FILTER = 26
_SO_DETACH_FILTER = 27
# Classic BPF: an opcode, two jump distances and a constant.
_INSTRUCTION = struct.Struct("HBBI")
_LOAD_WORD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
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
    _binding: ActiveBinding
    _rate_limited: bool = False
    blocked: set[addresses.Prefix] = field(default_factory=set)

    def adjust(self, senders: list[str], over_rate: list[str]) -> None:
        """Update the filter, given a batch's senders and those over a rate."""
        queued = socket_queues.measure(self._socket)
        if lost := (queued.drops - self._drops) % 2**32:
            self._drops = queued.drops
            why: Reason = "rate_limit" if self._rate_limited else "queue_full"
            self._binding.count_refused(why, lost)
        if self._block(over_rate, HEAVY):
            if not self._rate_limited:
                self._rate_limited = True
                self._loop.call_later(OVER_RATE_SECONDS, self._end_rate_limit)
        elif queued.unread > queued.unread_limit // 2:
            self._block(senders, None)
        elif queued.unread <= queued.unread_limit // 8:
            self._unblock()

    def _block(self, sources: list[str], heavy: int | None) -> bool:
        """Block the senders of ``heavy`` datagrams, or of more than most."""
        if not sources:
            return False
        callers = self._binding.callers
        counts = collections.Counter[str | None]()
        used = collections.defaultdict[str | None, list[bytes]](list)
        for source, count in collections.Counter(sources).items():
            packed = addresses.pack(source)
            sender = callers.find(packed)
            counts[sender] += count
            used[sender].append(packed)
        heavy = heavy or max(2, min(HEAVY, len(sources) // len(counts)))
        blocked = self.blocked.union(
            callers.block_of(packed)
            for sender, count in counts.items()
            if count >= heavy
            for packed in used[sender]
        )
        if blocked == self.blocked or len(blocked) > MAX_BLOCKED:
            return False
        try:
            _attach(self._socket, program(blocked))
        except OSError:  # Over net.core.optmem_max. The last filter stays.
            return False
        self.blocked = blocked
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


def program(prefixes: Iterable[addresses.Prefix]) -> bytes:
    """Return a filter that drops what comes from these prefixes."""
    steps: list[tuple[int, int, int, int]] = []
    for first, host_bits in prefixes:
        size = len(first)
        mask = (2 ** (8 * size) - 2**host_bits).to_bytes(size)
        # Built backwards, since a mismatch jumps over all that follows.
        test = [(_RETURN, 0, 0, _DROP)]
        for start in range(0, size, 4):
            offset = _NETWORK_HEADER + _SOURCE_OFFSET[size] + start
            word = int.from_bytes(first[start : start + 4])
            if bits := int.from_bytes(mask[start : start + 4]):
                test.append((_JUMP_IF_EQUAL, 0, len(test), word))
                if bits != 2**32 - 1:
                    test.append((_AND, 0, 0, bits))
                test.append((_LOAD_WORD, 0, 0, offset))
        steps += reversed(test)
    steps.append((_RETURN, 0, 0, _KEEP))
    return b"".join(_INSTRUCTION.pack(*step) for step in steps)


def _attach(sock: socket.SocketType, code: bytes) -> None:
    pinned = array.array("B", code)
    count = len(code) // _INSTRUCTION.size
    pointer = struct.pack("HP", count, pinned.buffer_info()[0])
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, pointer)
