"""Asks DNS itself whether a name is gone, through the C library's resolver.

``getaddrinfo`` cannot tell: it gives the result of the last source in
nsswitch.conf, which is "no such name" in an outage unless that source is DNS.
"""

from collections.abc import Collection, Iterator
import ctypes
import struct

_IN, _A, _AAAA = 1, 1, 28
_HOST_NOT_FOUND, _NO_DATA = 1, 4
_HEADER = struct.Struct("!4xHH4x")
_RECORD = struct.Struct("!H6xH")
_POINTER = 0xC0

_libc = ctypes.CDLL(None)
# Before 2.34, glibc has it in a library of its own.
_res_search = (
    getattr(_libc, "res_search", None)
    or ctypes.CDLL("libresolv.so.2")["__res_search"]
)
_h_errno = _libc["__h_errno_location"]
_h_errno.restype = ctypes.POINTER(ctypes.c_int)


def denies(name: str, addresses: Collection[str]) -> bool:
    """Tell whether DNS says that a name has no address of these families."""
    types = {_AAAA if ":" in each else _A for each in addresses}
    return all(_has_none(name, each) for each in types)


def _has_none(name: str, record_type: int) -> bool:
    reply = ctypes.create_string_buffer(65536)
    size = _res_search(
        name.encode("idna"), _IN, record_type, reply, len(reply)
    )
    if size < 0:
        return _h_errno()[0] in (_HOST_NOT_FOUND, _NO_DATA)
    try:
        # An alias of a name with no address comes back as a success.
        return record_type not in _answer_types(reply.raw[:size])
    except (IndexError, struct.error):
        return False


def _answer_types(reply: bytes) -> Iterator[int]:
    questions, answers = _HEADER.unpack_from(reply)
    offset = _HEADER.size
    for _ in range(questions):
        offset = _after_name(reply, offset) + 4  # Its type and class.
    for _ in range(answers):
        offset = _after_name(reply, offset)
        record_type, length = _RECORD.unpack_from(reply, offset)
        yield record_type
        offset += _RECORD.size + length


def _after_name(reply: bytes, offset: int) -> int:
    while 0 < reply[offset] < _POINTER:
        offset += reply[offset] + 1
    return offset + (2 if reply[offset] else 1)
