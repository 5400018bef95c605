"""Asking a site's kernel where it sends an address. It needs no privilege."""

import contextlib
import errno
from socket import SocketType
import struct
from typing import NamedTuple

from channelsvc.host import netlink
from channelsvc.relay.worker import addresses

_GET_NEIGHBOUR = 30
_NEIGHBOUR = struct.Struct("=BxxxiHBB")
_RTA_GATEWAY, _RTA_VIA = 5, 18
_NDA_DST, _NDA_LLADDR = 1, 2
_RTN_UNICAST = 1


class Route(NamedTuple):
    device: int
    #: There is no router on the way, so the neighbour is the guest itself.
    on_link: bool


class SiteRoutes:
    """Reads routes and neighbours through a netlink socket of the site's."""

    __slots__ = ("_drained", "socket")

    def __init__(self, sock: SocketType) -> None:
        self.socket = sock
        self._drained = False

    def route(self, address: str, device: int) -> Route:
        """Return the way out to an address, by a device or by any (0).

        :raises OSError: if there is none. So it does for an address of the
            site's own, where Neutron's services listen.
        """
        packed = addresses.pack(address)
        family, bits = addresses.family(address), 8 * len(packed)
        answer = self._ask(
            netlink.GET_ROUTE,
            netlink.ROUTE.pack(family, bits, 0, 0, 0, 0, 0, 0, 0)
            + netlink.pack(netlink.RTA_DST, packed)
            + netlink.pack(netlink.RTA_OIF, netlink.INTEGER.pack(device)),
        )
        if netlink.ROUTE.unpack_from(answer)[7] != _RTN_UNICAST:
            raise OSError(errno.ENETUNREACH, "it is not another machine's")
        out, *routers = (
            netlink.find(answer, netlink.ROUTE.size, kind)
            for kind in (netlink.RTA_OIF, _RTA_GATEWAY, _RTA_VIA)
        )
        return Route(netlink.INTEGER.unpack(out)[0], not any(routers))

    def neighbour(self, address: str, device: int) -> bytes:
        """Return the MAC to which an address's packets go, or nothing."""
        try:
            answer = self._ask(
                _GET_NEIGHBOUR,
                _NEIGHBOUR.pack(addresses.family(address), device, 0, 0, 0)
                + netlink.pack(_NDA_DST, addresses.pack(address)),
            )
        except OSError:
            return b""
        return netlink.find(answer, _NEIGHBOUR.size, _NDA_LLADDR)

    def _ask(self, kind: int, body: bytes) -> bytes:
        """The kernel has answered by the time that the request is sent."""
        if not self._drained:  # A worker that crashed may have left answers.
            with contextlib.suppress(BlockingIOError):
                while self.socket.recv(1):
                    pass
            self._drained = True
        return netlink.request(self.socket, kind, netlink.ACK, body)[0]
