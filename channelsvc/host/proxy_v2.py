"""Writing and reading PROXY protocol version 2 headers."""

import functools
import socket
import struct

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
_TLV = struct.Struct("!BH")
#: By address family, the bytes of addresses and ports before the TLVs.
_ADDRESS_BYTES = {_IPV4: 12, _IPV6: 36}

#: The length of the part of a header that ``body_length`` needs.
FIXED_BYTES = _FIXED.size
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


# An entry takes 0.5 kB in each worker, and saves only microseconds.
@functools.lru_cache(maxsize=128)
def for_backend(
    channel_id: str, network_id: str, identity: tuple[str, ...]
) -> bytes:
    """Return the ids as TLVs 0xE1 to 0xE5, leaving out the empty ones."""
    fields = enumerate(
        (channel_id, network_id, *identity), _FIRST_IDENTITY_TYPE
    )
    return b"".join(_tlv(kind, text) for kind, text in fields if text)


def for_haproxy(
    action: str,
    channel_id: str,
    network_id: str,
    identity: tuple[str, ...],
    guest: str,
    connection: str = "",
) -> bytes:
    """Pack action, ids and guest in the two TLVs that HAProxy 2.6 exposes."""
    authority = "|".join((action, channel_id, network_id, *identity))
    if connection and len(authority.encode()) + len(connection) < 255:
        authority += f"|{connection}"  # HAProxy refuses over 255 bytes.
    return _tlv(_AUTHORITY, authority) + _tlv(_UNIQUE_ID, guest)


def body_length(fixed: bytes) -> int:
    """Return how many bytes follow the fixed part, or raise ``ValueError``."""
    signature, command, kind, size = _FIXED.unpack(fixed)
    known_family = kind & 0xF0 in _ADDRESS_BYTES
    if (signature, command) != (_SIGNATURE, _PROXIED) or not known_family:
        raise ValueError("it does not start with a PROXY v2 header")
    return int(size)


def parse_identity(fixed: bytes, body: bytes) -> tuple[str, ...]:
    """Return the channel, network, project, port and instance ids, or ""."""
    values = _values(fixed, body)
    kinds = range(_FIRST_IDENTITY_TYPE, _FIRST_IDENTITY_TYPE + 5)
    return tuple(values.get(kind, b"").decode("ascii") for kind in kinds)


def length(start: bytes) -> int:
    """Return how long a header is, as far as its first bytes tell."""
    if len(start) < FIXED_BYTES:
        return FIXED_BYTES
    return FIXED_BYTES + int(_FIXED.unpack_from(start)[3])


def parse_source(header: bytes) -> tuple[str, int] | None:
    """Return the client's address and port; None if it is the sender itself.

    :raises ValueError: unless it is a whole header, for IPv4 or IPv6.
    """
    fixed, body = header[:FIXED_BYTES], header[FIXED_BYTES:]
    if is_local(fixed):
        return None
    length, family = body_length(fixed), _FIXED.unpack(fixed)[2] & 0xF0
    if length < _ADDRESS_BYTES[family]:
        raise ValueError("its PROXY v2 header has no addresses")
    size, kind = (
        (4, socket.AF_INET) if family == _IPV4 else (16, socket.AF_INET6)
    )
    port, _ = _PORTS.unpack_from(body, 2 * size)
    return socket.inet_ntop(kind, body[:size]), port


def is_local(fixed: bytes) -> bool:
    """Tell whether a header starts a connection of the sender's own."""
    return fixed.startswith(LOCAL[: len(_SIGNATURE) + 1])


def parse_from_haproxy(header: bytes) -> tuple[str, ...]:
    """Return the project, port, instance and connection, or "" for each.

    HAProxy passes on those of ``for_haproxy``. Its health checks have none.
    """
    fixed, body = header[:FIXED_BYTES], header[FIXED_BYTES:]
    authority = _values(fixed, body).get(_AUTHORITY, b"").decode()
    return (*authority.split("|"), *[""] * 6)[3:7]


def _values(fixed: bytes, body: bytes) -> dict[int, bytes]:
    family = _FIXED.unpack(fixed)[2] & 0xF0
    rest, values = body[_ADDRESS_BYTES.get(family, len(body)) :], {}
    while len(rest) >= _TLV.size:
        kind, size = _TLV.unpack_from(rest)
        values[kind] = rest[_TLV.size :][:size]
        rest = rest[_TLV.size + size :]
    return values


def _tlv(kind: int, text: str) -> bytes:
    return _TLV.pack(kind, len(text)) + text.encode("ascii")
