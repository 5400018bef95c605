"""Starting a connection to a guest from inside one site."""

from collections.abc import Sequence
import errno
import os
import socket
from socket import SocketType

from channelsvc.relay.api import messages
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.inbound.site_routes import SiteRoutes
from channelsvc.relay.worker.inbound.site_sockets import SiteSockets
from channelsvc.relay.worker.limits import time_wait
from channelsvc.relay.worker.listener import Listener
from channelsvc.relay.worker.runtime import ActiveBinding

# Linux's numbers, which Python does not name in every release.
_IP_BIND_ADDRESS_NO_PORT = 24
_SO_BINDTOIFINDEX = 62


class Dialer(Listener):
    """One site of an inbound binding. Its connections end when it closes."""

    __slots__ = ("_dial", "_routes", "_sockets", "logged_error")

    DESCRIPTORS = messages.DIALER_DESCRIPTORS

    def __init__(
        self,
        context: Context,
        binding: ActiveBinding,
        listener: messages.Listener,
        sockets: Sequence[SocketType],
    ) -> None:
        assert listener.dial is not None
        self._dial = listener.dial
        #: The last errno of its own that was logged, so as not to repeat it.
        self.logged_error: int | None = None
        self._sockets = SiteSockets(sockets[0], sockets[1])
        self._routes = SiteRoutes(sockets[2])
        super().__init__(context, binding, listener.tag, sockets[0])

    def can_reach(self, address: str) -> bool:
        return self.socket.family == addresses.family(address)

    def connect(self, target: messages.Target, port: int) -> SocketType | None:
        """Return a connecting socket, or None to be asked again soon."""
        self._routes.route(target.address, self._dial.device)
        if (sock := self._new_socket()) is None:
            return None
        try:
            # Lets each guest have the whole range of source ports.
            sock.setsockopt(socket.IPPROTO_IP, _IP_BIND_ADDRESS_NO_PORT, 1)
            sock.bind((self._dial.source, 0))
            code = sock.connect_ex((target.address, port))
            if code == errno.EADDRNOTAVAIL:
                # From bind, that would mean that the site lacks its address.
                raise OSError(errno.EAGAIN, "no source port is free")
            if code not in (0, errno.EINPROGRESS):
                raise OSError(code, os.strerror(code))
        except OSError:
            sock.close()
            raise
        return sock

    def take_over(self, guest: time_wait.Address, port: int) -> bool:
        """Free a port that is in TIME_WAIT, and tell whether that worked."""
        try:
            sock = self._new_socket()
        except OSError:
            return False
        local = self._dial.source, port
        return sock is not None and time_wait.remove_entry(sock, local, guest)

    def leads_to(self, target: messages.Target) -> bool:
        """Tell whether what has just answered is the target, by its MAC.

        With the agent down, a plan can outlive the port that it names.
        """
        if not target.macs:
            return True
        try:
            route = self._routes.route(target.address, self._dial.device)
        except OSError:
            return False
        if not route.on_link:
            return True
        mac = self._routes.neighbour(target.address, route.device)
        return mac in map(addresses.pack_mac, target.macs)

    def close(self) -> None:
        super().close()
        self._sockets.spare.close()
        self._routes.socket.close()

    def _new_socket(self) -> SocketType | None:
        sock = self._sockets.take(self.context.loop.now)
        if sock is not None and (device := self._dial.device):
            try:
                # In a router, this is what keeps it off the other networks.
                sock.setsockopt(socket.SOL_SOCKET, _SO_BINDTOIFINDEX, device)
            except OSError:
                sock.close()
                raise
        return sock

    def _open(self) -> None:
        """There is nothing to watch: only the relay connects to it."""
        self.address, self.port = self._dial.source, 0
