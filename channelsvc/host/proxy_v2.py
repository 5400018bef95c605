"""PROXY protocol version 2 headers. The relay writes them, and reads none."""

import functools
import struct

from channelsvc.relay.api.reasons import Verdict
from channelsvc.relay.worker.admission.policy import Identity

_SIGNATURE = b"\r\n\r\n\x00\r\nQUIT\n"
_FIXED = struct.Struct("!12sBBH")
_PORTS = struct.Struct("!HH")
_PROXIED = 0x21
_IPV4, _IPV6 = 0x10, 0x20
_STREAM, _DATAGRAM = 0x01, 0x02
_IPV4_MAPPED = bytes(10) + b"\xff\xff"

_AUTHORITY = 0x02
_UNIQUE_ID = 0x05
_FIRST_IDENTITY_TYPE = 0xE1

#: Starts a connection of the relay's own, such as a health check.
LOCAL = _FIXED.pack(_SIGNATURE, 0x20, 0, 0)


def build(
    source: tuple[bytes, int],
    destination: tuple[bytes, int],
    datagram: bool,
    values: bytes,
) -> bytes:
    """Return a header for packed addresses and encoded TLVs."""
    sender, receiver = source[0], destination[0]
    if len(receiver) < len(sender):
        receiver = _IPV4_MAPPED + receiver
    kind = _IPV4 if len(sender) == 4 else _IPV6
    kind |= _DATAGRAM if datagram else _STREAM
    body = sender + receiver + _PORTS.pack(source[1], destination[1]) + values
    return _FIXED.pack(_SIGNATURE, _PROXIED, kind, len(body)) + body


@functools.lru_cache(maxsize=1024)
def for_backend(channel_id: str, network_id: str, identity: Identity) -> bytes:
    """Return TLVs 0xE1 to 0xE5, less those that are not asserted."""
    fields = enumerate(
        (channel_id, network_id, *identity), _FIRST_IDENTITY_TYPE
    )
    return b"".join(_value(kind, text) for kind, text in fields if text)


@functools.lru_cache(maxsize=1024)
def for_haproxy(
    verdict: Verdict,
    channel_id: str,
    network_id: str,
    identity: Identity,
    guest: str,
) -> bytes:
    """Return the same and more in the two TLVs that HAProxy 2.6 exposes."""
    authority = "|".join((verdict, channel_id, network_id, *identity))
    return _value(_AUTHORITY, authority) + _value(_UNIQUE_ID, guest)


def _value(kind: int, text: str) -> bytes:
    return struct.pack("!BH", kind, len(text)) + text.encode("ascii")
