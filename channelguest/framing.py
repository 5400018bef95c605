"""Frames on a byte stream that may start or break anywhere.

A frame is 0xFF, the CRC-32 of its body in eight hex digits, the body and a
newline. The body is a JSON object in ASCII, so neither marker can occur in
it, and a reader finds the next frame after any damage. virtio-serial needs
that: either end can die in mid-frame without the other seeing a close.

doc/source/contributor/guest-protocol.rst lists the frames.
"""

from collections.abc import Callable
import json
from typing import Any
import zlib

#: The newest version of the protocol that this release speaks.
VERSION = 1
#: The largest frame that a guest must accept.
MAX_BYTES_TO_GUEST = 64 * 2**20

Frame = dict[str, Any]

_START = b"\xff"
_END = b"\n"
_CHECKSUM_BYTES = 8


def encode(frame: Frame, default: Callable[[Any], Any] | None = None) -> bytes:
    """Return a frame's bytes. ``default`` is as for ``json.dumps``."""
    body = json.dumps(frame, separators=(",", ":"), default=default).encode()
    return b"%s%08x%s%s" % (_START, zlib.crc32(body), body, _END)


def deeper_than(value: object, limit: int) -> bool:
    """Tell whether decoded JSON nests more than ``limit`` containers."""
    level = [value]
    for _ in range(limit + 1):
        containers = [each for each in level if type(each) in (dict, list)]
        if not containers:
            return False
        level = []
        for each in containers:
            level.extend(_members(each))
    return True


def _members(container: Any) -> Any:
    return container.values() if type(container) is dict else container


class Decoder:
    """Cuts a stream into frames, holding at most ``limit`` bytes."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._input = b""
        self._offset = 0
        #: What has come of the current frame; None between frames.
        self._partial: bytearray | None = None
        #: How often it met bytes that were no frame, or one too large.
        self.damage = 0

    def feed(self, data: bytes) -> None:
        self._input = self._input[self._offset :] + data
        self._offset = 0

    def take(self) -> Frame | None:
        """Return the next whole frame, or None when more must be fed.

        Each line that is not a frame also gives None, with ``waiting`` still
        true, so that the caller decides how much work a peer may cause.
        """
        end = self._input.find(_END, self._offset)
        stop = len(self._input) if end < 0 else end
        self._collect(self._input[self._offset : stop])
        self._offset = stop + 1
        if not self.waiting:
            self._input, self._offset = b"", 0
        if end < 0:
            return None
        line, self._partial = self._partial, None
        frame = None if line is None else _parse(line)
        if frame is None:
            self.damage += 1
        return frame

    @property
    def waiting(self) -> bool:
        """Whether some of what was fed has yet to be looked at."""
        return self._offset < len(self._input)

    def _collect(self, piece: bytes) -> None:
        before, marker, after = piece.rpartition(_START)
        if marker:
            if before or self._partial is not None:
                self.damage += 1
            self._partial = bytearray()
        if self._partial is not None:
            self._partial += after
            if len(self._partial) + len(_START + _END) > self._limit:
                self._partial = None


def _parse(line: bytearray) -> Frame | None:
    checksum, body = line[:_CHECKSUM_BYTES], line[_CHECKSUM_BYTES:]
    if checksum != b"%08x" % zlib.crc32(body):
        return None
    try:
        frame = json.loads(body.decode("ascii"))
    except (ValueError, RecursionError):
        return None
    if type(frame) is dict and type(frame.get("type")) is str:
        return frame
    return None
