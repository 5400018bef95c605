"""The PROXY v2 header in which the relay names a guest."""

import asyncio
import socket
import struct

_SIGNATURE = b"\r\n\r\n\x00\r\nQUIT\n\x21"
_START = struct.Struct("!13sBH")
_FIELD = struct.Struct("!BH")
#: By address family, the bytes of addresses and ports before the fields.
_ADDRESS_BYTES = {1: 12, 2: 36}
_NAMES = {
    0xE1: "id",
    0xE2: "network_id",
    0xE3: "project_id",
    0xE4: "port_id",
    0xE5: "instance_id",
}


async def read_identity(sock: socket.socket) -> dict[str, str]:
    """Consume the header and no more. ``id`` is the channel's.

    :raises ValueError: if there is no such header.
    """
    signature, family, length = _START.unpack(await _read(sock, _START.size))
    if signature != _SIGNATURE or family >> 4 not in _ADDRESS_BYTES:
        raise ValueError("it does not start with a PROXY v2 header")
    rest = (await _read(sock, length))[_ADDRESS_BYTES[family >> 4] :]
    identity = {}
    while len(rest) >= _FIELD.size:
        kind, size = _FIELD.unpack_from(rest)
        value, rest = rest[_FIELD.size :][:size], rest[_FIELD.size + size :]
        if kind in _NAMES:
            identity[_NAMES[kind]] = value.decode("ascii")
    return identity


async def _read(sock: socket.socket, size: int) -> bytes:
    loop = asyncio.get_running_loop()
    data = b""
    while len(data) < size:
        part = await loop.sock_recv(sock, size - len(data))
        if not part:
            raise ValueError("it ends within its PROXY v2 header")
        data += part
    return data
