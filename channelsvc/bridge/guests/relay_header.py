"""Reads the PROXY v2 header in which the relay identifies a guest."""

import asyncio
import socket

from channelsvc.host import proxy_v2

_NAMES = ("id", "network_id", "project_id", "port_id", "instance_id")


async def read_identity(sock: socket.socket) -> dict[str, str]:
    """Consume the header and no more. ``id`` is the channel's.

    :raises ValueError: if there is no such header.
    """
    fixed = await _read(sock, proxy_v2.FIXED_BYTES)
    body = await _read(sock, proxy_v2.body_length(fixed))
    ids = zip(_NAMES, proxy_v2.parse_identity(fixed, body), strict=True)
    return {name: value for name, value in ids if value}


async def _read(sock: socket.socket, size: int) -> bytes:
    loop = asyncio.get_running_loop()
    data = b""
    while len(data) < size:
        part = await loop.sock_recv(sock, size - len(data))
        if not part:
            raise ValueError("it ends within its PROXY v2 header")
        data += part
    return data
