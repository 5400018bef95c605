"""Netlink requests and their attributes; see netlink(7) and rtnetlink(7)."""

import os
import socket
import struct

ACK, DUMP, CREATE, APPEND = 0x4, 0x300, 0x400, 0x800
GET_ROUTE = 26
RTA_DST, RTA_OIF = 1, 4
ROUTE = struct.Struct("=BBBBBBBBI")
INTEGER = struct.Struct("=i")

_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_ERROR, _DONE = 2, 3
_REQUEST = 0x1


def request(
    sock: socket.SocketType, kind: int, flags: int, body: bytes
) -> list[bytes]:
    """Return the bodies of the answers. ``flags`` needs ACK or DUMP."""
    length = _HEADER.size + len(body)
    sock.send(_HEADER.pack(length, kind, flags | _REQUEST, 0, 0) + body)
    answers: list[bytes] = []
    while True:
        data, start = sock.recv(2**16), 0
        while start < len(data):
            length, kind, *_ = _HEADER.unpack_from(data, start)
            answer = data[start + _HEADER.size : start + length]
            if kind in (_ERROR, _DONE):
                if number := -INTEGER.unpack_from(answer)[0]:
                    raise OSError(number, os.strerror(number))
                return answers
            answers.append(answer)
            start += _aligned(length)


def pack(kind: int, value: bytes) -> bytes:
    """Return an attribute, whose value is a multiple of 4 bytes long."""
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value


def find(body: bytes, start: int, wanted: int) -> bytes:
    """Return an attribute's value, or nothing."""
    while start < len(body):
        length, kind = _ATTRIBUTE.unpack_from(body, start)
        if kind == wanted:
            return body[start + _ATTRIBUTE.size : start + length]
        start += _aligned(length)
    return b""


def _aligned(length: int) -> int:
    return (length + 3) & ~3
