"""Listening on a unix stream socket, and learning who has connected."""

import contextlib
import os
import socket
import struct

_CREDENTIALS = struct.Struct("iII")


def listen(path: str, mode: int, backlog: int = 128) -> socket.socket:
    """Listen at ``path``, replacing any socket that was left there."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    sock = socket.socket(socket.AF_UNIX)
    sock.bind(path)
    os.chmod(path, mode)
    sock.listen(backlog)
    return sock


def peer_credentials(sock: socket.socket) -> tuple[int, int, int]:
    """Return the peer's pid, uid and gid."""
    option = (socket.SOL_SOCKET, socket.SO_PEERCRED)
    return _CREDENTIALS.unpack(sock.getsockopt(*option, _CREDENTIALS.size))
