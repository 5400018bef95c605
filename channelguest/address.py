"""Where the bridge is, and how to open a stream to it."""

import contextlib
import dataclasses
import io
import os
import socket
import stat
from urllib import parse

import oslo_messaging

_CONNECT_TIMEOUT = 10
_LONGEST_SOCKET_PATH = 107


@dataclasses.dataclass(frozen=True)
class PathAddress:
    """A virtio-serial port, a unix socket or a pipe."""

    path: str

    def __str__(self) -> str:
        return self.path

    def is_pipe(self) -> bool:
        with contextlib.suppress(OSError):
            return stat.S_ISFIFO(os.stat(self.path).st_mode)
        return False

    def open(self) -> io.FileIO:
        kind = stat.S_IFMT(os.stat(self.path).st_mode)
        if kind == stat.S_IFSOCK:
            return self._connect()
        flags = os.O_NONBLOCK | os.O_NOCTTY
        if kind == stat.S_IFIFO:
            return io.FileIO(os.open(self.path, flags | os.O_RDONLY), "r")
        if kind == stat.S_IFCHR:
            return io.FileIO(os.open(self.path, flags | os.O_RDWR), "r+")
        raise OSError("it is not a virtio-serial port, a socket or a pipe")

    def _connect(self) -> io.FileIO:
        with contextlib.ExitStack() as stack:
            path = self.path
            if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
                descriptor = os.open(path, os.O_PATH)
                stack.callback(os.close, descriptor)
                path = f"/proc/self/fd/{descriptor}"
            sock = stack.enter_context(socket.socket(socket.AF_UNIX))
            sock.settimeout(_CONNECT_TIMEOUT)
            sock.connect(path)
            return _as_file(sock)


@dataclasses.dataclass(frozen=True)
class NetworkAddress:
    """A channel's port on the guest's own network."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host} port {self.port}"

    def is_pipe(self) -> bool:
        return False

    def open(self) -> io.FileIO:
        with socket.create_connection(
            (self.host, self.port), _CONNECT_TIMEOUT
        ) as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return _as_file(sock)


Address = PathAddress | NetworkAddress


def _as_file(sock: socket.socket) -> io.FileIO:
    # Unlike sockets and os.read, a FileIO is left alone by eventlet, which
    # would otherwise turn a read that must not block into one that does.
    descriptor = os.dup(sock.fileno())
    os.set_blocking(descriptor, False)
    return io.FileIO(descriptor, "r+")


def from_url(url: oslo_messaging.TransportURL) -> Address:
    """Return the address in a ``channel://`` URL."""
    if not url.query and not url.hosts and url.virtual_host:
        return PathAddress(
            os.path.normpath("/" + url.virtual_host.lstrip("/"))
        )
    if not url.query and len(url.hosts) == 1 and not url.virtual_host:
        host = url.hosts[0]
        if host.username is None and 0 < (host.port or 0) < 2**16:
            # The scope of an IPv6 link-local address may be spelt %25eth0.
            name = host.hostname
            return NetworkAddress(
                parse.unquote(name) if "%25" in name else name, host.port
            )
    raise oslo_messaging.InvalidTransportURL(
        url,
        "a channel URL is channel:///PATH, with three slashes, or "
        "channel://ADDRESS:PORT/, with no user, password or options",
    )
