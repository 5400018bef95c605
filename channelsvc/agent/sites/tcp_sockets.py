"""Looks at, and destroys, other processes' TCP sockets. See sock_diag(7).

The kernel gives each socket a cookie that no other ever has. A socket is
destroyed by its cookie, so a later one on the same ports is safe.
"""

from collections.abc import Collection, Iterator
import errno
import ipaddress
import socket
import struct
from typing import NamedTuple

from channelsvc.agent.sites import netlink
from channelsvc.host.netlink import ACK, DUMP

Address = tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]

_NETLINK_SOCK_DIAG = 4
_GET, _DESTROY = 20, 21
_TIME_WAIT = 6
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
_REQUEST = struct.Struct("=BBxxI48s")
_ANSWER = struct.Struct("=B3x48s8xI")
#: Both ports and addresses, ours first, which begin a socket's id.
_ENDS = struct.Struct("!HH16s16s")
_ANY_DEVICE_AND_COOKIE = bytes(4) + b"\xff" * 8


class Socket(NamedTuple):
    family: int
    #: The kernel's ``inet_diag_sockid``, which ends with the cookie.
    id: bytes
    #: The bytes written to it that its peer has not acknowledged.
    unacknowledged: int


class Table(netlink.Requests):
    """The sockets of the namespace that the calling thread is in."""

    PROTOCOL = _NETLINK_SOCK_DIAG

    def find(self, local: Address, peer: Address) -> Socket | None:
        ends = _ENDS.pack(local[1], peer[1], local[0].packed, peer[0].packed)
        wanted = ends + _ANY_DEVICE_AND_COOKIE
        body = _body(_FAMILIES[peer[0].version], wanted)
        try:
            (answer,) = self._request(_GET, ACK, body)
        except FileNotFoundError:
            return None
        found = Socket(*_ANSWER.unpack_from(answer))
        # Failing a connection, the kernel offers a listener on the port.
        return found if found.id.startswith(ends) else None

    def in_time_wait(self, peers: Collection[Address]) -> Iterator[Socket]:
        for version in {address.version for address, _ in peers}:
            wanted = {
                (address.packed.ljust(16, b"\0"), port)
                for address, port in peers
                if address.version == version
            }
            body = _body(_FAMILIES[version], b"", 1 << _TIME_WAIT)
            for answer in self._request(_GET, DUMP, body):
                found = Socket(*_ANSWER.unpack_from(answer))
                _, port, _, address = _ENDS.unpack_from(found.id)
                if (address, port) in wanted:
                    yield found

    def destroy(self, found: Socket) -> None:
        """Reset a connection, or free its port. It may have gone already.

        :raises OSError: without ``CAP_NET_ADMIN``, or if the kernel cannot.
        """
        body = _body(found.family, found.id)
        self._execute(_DESTROY, 0, body, errno.ENOENT)


def _body(family: int, socket_id: bytes, states: int = 0) -> bytes:
    return _REQUEST.pack(family, socket.IPPROTO_TCP, states, socket_id)
