"""Reads a named namespace, and opens sockets and changes routes in it."""

import collections
from collections.abc import Iterator
import contextlib
import errno
import fcntl
import os
import socket
import struct

from channelsvc.agent.sites import netlink, site
from channelsvc.host import heap, netns
from channelsvc.relay.api import socket_options

# Linux's numbers, which Python does not name in every release.
_IP_FREEBIND = 15
_SO_BINDTOIFINDEX = 62
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_IFREQ = struct.Struct("16sH22x")


def path(name: str) -> str:
    return os.path.join(netns.DIRECTORY, name)


def names() -> set[str]:
    """Return the namespaces' names, but for any that no report could hold."""
    try:
        return set(filter(str.isprintable, os.listdir(netns.DIRECTORY)))
    except (FileNotFoundError, NotADirectoryError):
        return set()


def host_has(device: str) -> bool:
    """Tell whether the agent's own namespace has a device."""
    try:
        return bool(socket.if_nametoindex(device))
    except OSError:
        return False


@contextlib.contextmanager
def opened(name: str) -> Iterator[int]:
    # O_NONBLOCK: whatever has that name, opening it must not hang.
    descriptor = os.open(path(name), os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def entered(name: str, inode: int | None = None) -> Iterator[None]:
    """Enter a namespace, unless ``inode`` shows that it was replaced."""
    with opened(name) as descriptor:
        if inode not in (None, os.fstat(descriptor).st_ino):
            raise FileNotFoundError(errno.ENOENT, "the namespace was replaced")
        with netns.entered(descriptor):
            yield


def read(name: str, descriptor: int) -> site.Namespace:
    """Read a namespace's devices, their addresses and our routes."""
    addresses = collections.defaultdict(list)
    routes = collections.defaultdict(list)
    with netns.entered(descriptor), netlink.Connection() as kernel:
        links = sorted(kernel.links())
        for index, address in kernel.addresses():
            addresses[index].append(heap.shared(address))
        if site.kind_of(name) == "qrouter":
            for index, address in kernel.local_routes():
                routes[index].append(address)
    devices = tuple(
        heap.shared(
            site.Device(
                index,
                device,
                up,
                tuple(addresses[index]),
                tuple(routes[index]),
            )
        )
        for index, device, up in links
    )
    return site.Namespace(name, os.fstat(descriptor).st_ino, devices)


def listen(listener: site.Listener) -> socket.socket:
    """Return a bound socket, ready for the relay."""
    endpoint = listener.endpoint
    is_tcp = listener.transport in ("tcp", "named")
    with entered(endpoint.namespace, endpoint.inode):
        sock = socket.socket(
            socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET,
            socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM,
        )
    try:
        socket_options.prepare(sock)
        sock.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        if listener.transport == "named":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        if endpoint.device:
            # In a router, this is what keeps its other networks out.
            sock.setsockopt(
                socket.SOL_SOCKET, _SO_BINDTOIFINDEX, endpoint.device
            )
        sock.bind((endpoint.address, listener.port))
        if is_tcp:
            sock.listen(socket_options.BACKLOG)
    except OSError:
        sock.close()
        raise
    return sock


def dial_sockets(source: site.Endpoint) -> tuple[socket.socket, ...]:
    """Return the sockets with which the relay dials from a site."""
    with entered(source.namespace, source.inode):
        _raise_loopback()
        return socket_options.dial_sockets(source.address)


def _raise_loopback() -> None:
    """The relay needs it, and a static inventory's namespace may lack it."""
    with socket.socket() as sock:
        answer = fcntl.ioctl(sock, _SIOCGIFFLAGS, _IFREQ.pack(b"lo", 0))
        name, flags = _IFREQ.unpack(answer)
        if not flags & _IFF_UP:
            request = _IFREQ.pack(name, flags | _IFF_UP)
            fcntl.ioctl(sock, _SIOCSIFFLAGS, request)


def set_route(endpoint: site.Endpoint, add: bool) -> None:
    """Add or remove the route that delivers an endpoint's address locally."""
    name, inode, device, address = endpoint
    with entered(name, inode), netlink.Connection() as kernel:
        kernel.set_local_route(device, address, add)
