"""Connecting to a guest, from each of its network's sites in turn."""

import collections
import errno
import logging
import os
import socket
from socket import SocketType

from channelsvc.relay.api import messages
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import WRITABLE
from channelsvc.relay.worker.inbound.targets import Targets
from channelsvc.relay.worker.tcp.connection import Connection
from channelsvc.relay.worker.upstream.connector import Connector

LOG = logging.getLogger(__name__)

#: A guest answers only the site that it routes our address to, and the others
#: hear nothing. So each site gets this long, and twice as long each round.
FIRST_TURN_SECONDS = 0.25
_SOCKET_RETRY_SECONDS = 0.001
#: Errors that are this host's, and say nothing of the guest.
_SHORTAGES: dict[int | None, Reason] = {
    errno.EMFILE: "descriptor_ceiling",
    errno.ENFILE: "descriptor_ceiling",
    errno.EAGAIN: "port_ceiling",
}


class GuestConnector(Connector):
    """Dials one target. A handover leaves its socket behind and starts anew.

    The client's ``listener`` is kept at the dialer in use, so that the
    connection ends with that site.
    """

    def __init__(
        self,
        client: Connection,
        targets: Targets,
        target: messages.Target,
        port: int,
    ) -> None:
        self._client = client
        self._loop = loop = client.context.loop
        self._targets, self._target, self._port = targets, target, port
        self._sites = collections.deque(targets.sites(target))
        self._deadline = loop.now + client.context.settings.connect_timeout
        self._socket: SocketType | None = None
        self._turns = 0
        self._failure: Reason = "no_site"

    def start(self) -> None:
        while self._sites:
            dialer = self._sites[0]
            if dialer not in self._targets.dialers:
                self._sites.popleft()
                continue
            self._client.listener = dialer
            try:
                sock = dialer.connect(self._target, self._port)
            except OSError as error:
                self._drop_site(error.errno)
                continue
            if sock is None:
                self._loop.call_later(_SOCKET_RETRY_SECONDS, self._retry)
            else:
                self._wait(sock)
            return
        self._give_up(self._failure)

    def tick(self, now: float) -> None:
        if now >= self._deadline:
            self._give_up("guest_silent" if self._turns else "no_site")

    def cancel(self) -> None:
        self._close_socket()

    def _retry(self) -> None:
        self._client.guarded(self.start)

    def _wait(self, sock: SocketType) -> None:
        guarded, self._socket = self._client.guarded, sock
        self._loop.register(
            sock.fileno(), WRITABLE, lambda _: guarded(self._on_ready, sock)
        )
        rounds = self._turns // len(self._sites)
        self._turns += 1
        if len(self._sites) > 1:
            self._loop.call_later(
                FIRST_TURN_SECONDS * 2**rounds,
                lambda: guarded(self._end_turn, sock),
            )

    def _end_turn(self, sock: SocketType) -> None:
        if self._socket is sock:
            self._close_socket()
            self._sites.rotate(-1)
            self.start()

    def _on_ready(self, sock: SocketType) -> None:
        code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code not in (0, errno.ECONNREFUSED, errno.ECONNRESET, errno.EPIPE):
            self._close_socket()
            self._drop_site(code)
            self.start()
            return
        dialer, target = self._sites[0], self._target
        self._targets.remember(target, dialer)
        if not dialer.leads_to(target):
            self._client.binding.network.pending.request_refresh()
            self._give_up("identity_changed")
        elif code:
            self._give_up("guest_refused")
        else:
            self._loop.unregister(sock.fileno())
            self._targets.observe(target, None, self._loop.now)
            self._socket = None
            self._client.connected(sock)

    def _drop_site(self, code: int | None) -> None:
        dialer = self._sites.popleft()
        if code in (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ETIMEDOUT):
            self._failure = "guest_unreachable"
        elif code in _SHORTAGES:
            self._failure = _SHORTAGES[code]
        elif code != dialer.logged_error:
            dialer.logged_error = code
            LOG.warning(
                "Cannot dial from %s: %s", dialer.tag, os.strerror(code or 0)
            )

    def _give_up(self, reason: Reason) -> None:
        if reason not in _SHORTAGES.values():
            self._targets.observe(self._target, reason, self._loop.now)
        self._client.close(reason)

    def _close_socket(self) -> None:
        if self._socket is not None:
            self._loop.close_socket(self._socket)
            self._socket = None
