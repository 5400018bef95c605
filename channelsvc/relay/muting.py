"""Keeping one guest's flood from filling a UDP listener's queue.

Neighbours share that queue, and when it is full the kernel drops whatever
comes. So when it is half full, a socket filter drops the heaviest senders
until it has drained. Their excess then costs the relay nothing.
"""

import array
import collections
from collections.abc import Iterable
import contextlib
import socket
import struct

from channelsvc.relay import addresses, queues

MAX_MUTED = 32

_SO_ATTACH_FILTER = 26
_SO_DETACH_FILTER = 27
# Classic BPF: an opcode, two jump distances and a constant.
_INSTRUCTION = struct.Struct("HBBI")
_LOAD_WORD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NETWORK_HEADER = 2**32 - 0x100000
_SOURCE_OFFSET = {4: 12, 16: 8}
_DROP, _KEEP = 0, 2**32 - 1


def adjust(
    sock: socket.SocketType, muted: frozenset[str], senders: list[str]
) -> frozenset[str]:
    """Return who is muted, given the senders of the last batch."""
    queued = queues.measure(sock)
    if muted and queued.unread <= queued.unread_limit // 8:
        unmute(sock)
        return frozenset()
    if queued.unread > queued.unread_limit // 2 and len(muted) < MAX_MUTED:
        heavy = {
            address
            for address, count in collections.Counter(senders).items()
            if count >= max(8, len(senders) // 8)
        }
        if heavy - muted:
            muted |= heavy
            _attach(sock, program(map(addresses.pack, muted)))
    return muted


def unmute(sock: socket.SocketType) -> None:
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
