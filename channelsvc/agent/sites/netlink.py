"""The few rtnetlink messages that watching namespaces needs.

Every namespace is read at start-up and again in the background, so this
decodes only the fields in use. pyroute2 0.9 took 3.5 ms of CPU to open and
read a namespace with one device, which is 3.5 s for a thousand, and 13 MB to
import. See rtnetlink(7) for the layouts.
"""

from collections.abc import Iterator
import errno
import os
import socket
import struct

from channelsvc.host.netlink import (
    ACK,
    APPEND,
    CREATE,
    DUMP,
    GET_ROUTE,
    INTEGER,
    ROUTE,
    RTA_DST,
    RTA_OIF,
    find,
    pack,
    request,
)

#: Marks the routes that we add, so that we find them with no saved state.
ROUTE_PROTOCOL = 169

_LINK = struct.Struct("=BxHiII")
_ADDRESS = struct.Struct("=BBBBI")
_FAMILY = bytes(4)
_FAMILIES = (socket.AF_INET, socket.AF_INET6)

_GET_LINK, _GET_ADDRESS = 18, 22
_NEW_ROUTE, _DELETE_ROUTE = 24, 25
_NEW_NSID, _GET_NSID = 88, 90

_IFLA_IFNAME = 3
_IFA_ADDRESS, _IFA_LOCAL = 1, 2
_NETNSA_NSID, _NETNSA_FD = 1, 3
_IFF_UP, _IFA_F_DADFAILED = 0x1, 0x8
_TABLE_LOCAL, _SCOPE_HOST, _RTN_LOCAL = 255, 254, 2

_SOL_NETLINK, _LISTEN_ALL_NSID = 270, 8
# Links, and the addresses and routes of both families.
_GROUPS = 0x1 | 0x10 | 0x40 | 0x100 | 0x400
_QUEUE_BYTES = 4 * 2**20


class _Socket(socket.socket):
    """A netlink socket in the namespace that the calling thread is in."""

    PROTOCOL = socket.NETLINK_ROUTE

    def __init__(self, timeout: float = 10) -> None:
        kind = socket.AF_NETLINK, socket.SOCK_RAW, self.PROTOCOL
        super().__init__(*kind)
        self.settimeout(timeout)


class Requests(_Socket):
    """Sends a request, and collects its answers."""

    def _execute(
        self, kind: int, flags: int, body: bytes, harmless: int
    ) -> None:
        try:
            self._request(kind, flags | ACK, body)
        except OSError as error:
            if error.errno != harmless:
                raise

    def _request(self, kind: int, flags: int, body: bytes) -> list[bytes]:
        return request(self, kind, flags, body)


class Connection(Requests):
    """Makes requests. It keeps its namespace alive, so close it soon."""

    def links(self) -> Iterator[tuple[int, str, bool]]:
        """Yield each device's index and name, and whether it is up."""
        for body in self._request(_GET_LINK, DUMP, bytes(_LINK.size)):
            _, _, index, flags, _ = _LINK.unpack_from(body)
            name = find(body, _LINK.size, _IFLA_IFNAME).rstrip(b"\0")
            yield index, os.fsdecode(name), bool(flags & _IFF_UP)

    def addresses(self) -> Iterator[tuple[int, str]]:
        """Yield each usable address with its device's index."""
        for body in self._request(_GET_ADDRESS, DUMP, bytes(_ADDRESS.size)):
            family, _, flags, _, index = _ADDRESS.unpack_from(body)
            if family in _FAMILIES and not flags & _IFA_F_DADFAILED:
                packed = find(body, _ADDRESS.size, _IFA_LOCAL) or find(
                    body, _ADDRESS.size, _IFA_ADDRESS
                )
                yield index, socket.inet_ntop(family, packed)

    def local_routes(self) -> Iterator[tuple[int, str]]:
        """Yield the device's index and the address of each route of ours."""
        for body in self._request(GET_ROUTE, DUMP, bytes(ROUTE.size)):
            family, _, _, _, table, protocol, *_ = ROUTE.unpack_from(body)
            ours = (table, protocol) == (_TABLE_LOCAL, ROUTE_PROTOCOL)
            if ours and family in _FAMILIES:
                device = find(body, ROUTE.size, RTA_OIF)
                packed = find(body, ROUTE.size, RTA_DST)
                if device and packed:
                    (index,) = INTEGER.unpack(device)
                    yield index, socket.inet_ntop(family, packed)

    def set_local_route(self, index: int, address: str, add: bool) -> None:
        """Add or remove a local route. Other devices keep theirs for it."""
        route = _route(index, address)
        if add:
            self._execute(_NEW_ROUTE, CREATE | APPEND, route, errno.EEXIST)
        else:
            self._execute(_DELETE_ROUTE, 0, route, errno.ESRCH)

    def nsid(self, descriptor: int) -> int:
        """Return the id by which ``Events`` names another namespace."""
        body = _FAMILY + pack(_NETNSA_FD, INTEGER.pack(descriptor))
        any_nsid = pack(_NETNSA_NSID, INTEGER.pack(-1))
        self._execute(_NEW_NSID, 0, body + any_nsid, errno.EEXIST)
        (answer,) = self._request(_GET_NSID, ACK, body)
        packed = find(answer, len(_FAMILY), _NETNSA_NSID)
        return int(INTEGER.unpack(packed)[0])


class Events(_Socket):
    """Reports changes in every namespace that has an id, on one socket.

    A socket inside each would keep it alive after Neutron deleted it.
    """

    def __init__(self) -> None:
        super().__init__(timeout=0)
        try:
            self.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _QUEUE_BYTES)
            self.setsockopt(_SOL_NETLINK, _LISTEN_ALL_NSID, 1)
            self.bind((0, _GROUPS))
        except OSError:
            self.close()
            raise

    def read(self) -> set[int] | None:
        """Return the changed namespaces' ids, or None if events were lost."""
        nsids: set[int] = set()
        # Bounded, so that a busy host's own routes cannot starve the rest.
        for _ in range(4096):
            try:
                _, extras, _, _ = self.recvmsg(1, 64)
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno == errno.ENOBUFS:
                    return None
                raise
            nsids.update(INTEGER.unpack(data)[0] for _, _, data in extras)
        return nsids


def _route(index: int, address: str) -> bytes:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    packed = socket.inet_pton(family, address)
    kind = (_TABLE_LOCAL, ROUTE_PROTOCOL, _SCOPE_HOST, _RTN_LOCAL)
    return (
        ROUTE.pack(family, 8 * len(packed), 0, 0, *kind, 0)
        + pack(RTA_DST, packed)
        + pack(RTA_OIF, INTEGER.pack(index))
    )
