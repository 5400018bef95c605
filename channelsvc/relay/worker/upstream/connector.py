"""Connecting upstream: to each backend in turn, or to a local service."""

import errno
import os
import socket
from typing import Protocol

from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.event_loop import WRITABLE
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.upstream.pool import Failure, Member

_STREAM = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
_UNDER_WAY = (errno.EINPROGRESS, errno.EALREADY)
_LOCAL_RETRY_SECONDS = 0.05


class Caller(Protocol):
    """The connection that is waiting for an upstream."""

    context: Context

    def connected(self, sock: socket.SocketType) -> None: ...

    def close(self, reason: Reason) -> None: ...


def shortage(error: OSError) -> Reason:
    """Name a failure to make a socket."""
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "descriptor_ceiling"
    return "backend_unreachable"


def acknowledge(sock: socket.SocketType) -> None:
    """End the handshake of a ``BackendDial``, if no bytes have done so.

    A backend that speaks first would wait 200 ms for that, and one that
    answers in two writes 40 ms for a delayed acknowledgement.
    """
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


class BackendDial:
    """Tries backends until one accepts."""

    __slots__ = ("_caller", "_deadline", "_port", "_rest", "member", "socket")

    def __init__(self, caller: Caller, order: list[Member], port: int) -> None:
        self._caller = caller
        self._rest = order
        self._port = port
        self._deadline = 0.0
        self.member: Member | None = None
        self.socket: socket.SocketType | None = None

    def start(self) -> None:
        reason: Reason = "backend_unreachable"
        while self._rest:
            self.member = member = self._rest.pop(0)
            address = member.address(self._port)
            try:
                sock = socket.SocketType(addresses.family(address[0]), _STREAM)
            except OSError as error:
                reason = shortage(error)
                continue
            self.socket = sock
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # The first bytes can carry the handshake's last packet.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
            code = sock.connect_ex(address)
            if code == errno.EINPROGRESS:
                # A backend on this host has answered already. Asking again
                # costs less than a turn of the loop.
                code = sock.connect_ex(address)
            if code in _UNDER_WAY:
                self.wait(member, sock)
                return
            if self._conclude(code):
                return
        self._caller.close(reason)

    def wait(self, member: Member, sock: socket.SocketType) -> None:
        """Wait for a connect that is under way."""
        context = self._caller.context
        self.member, self.socket = member, sock
        self._deadline = context.loop.now + context.settings.connect_timeout
        context.loop.watch(sock.fileno(), WRITABLE, self._on_ready)

    def tick(self, now: float) -> None:
        if self.socket is not None and now >= self._deadline:
            self._conclude(errno.ETIMEDOUT)
            self.start()

    def cancel(self) -> None:
        self._rest = []
        self._hang_up()

    def _on_ready(self, events: int) -> None:
        assert self.socket is not None
        loop = self._caller.context.loop
        try:
            loop.forget(self.socket.fileno())
            code = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if not self._conclude(code):
                self.start()
        except Exception:
            loop.report_bug()
            self._caller.close("internal_error")

    def _conclude(self, code: int) -> bool:
        """Act on an attempt's outcome, and tell whether it was the last."""
        assert self.member is not None and self.socket is not None
        service = ("tcp", self._port)
        if code == 0:
            self.member.failures.pop(service, None)
            sock, self.socket = self.socket, None
            self._caller.connected(sock)
            return True
        if code in (errno.ECONNRESET, errno.EPIPE):
            # It accepted and then reset. That is an answer, not an absence.
            self._caller.close("backend_reset")
            return True
        if code != errno.EADDRNOTAVAIL:  # We ran out of ports; not its fault.
            now = self._caller.context.loop.now
            self.member.failures[service] = Failure(now, os.strerror(code))
        self._hang_up()
        return False

    def _hang_up(self) -> None:
        if self.socket is not None:
            self._caller.context.loop.forget(self.socket.fileno())
            self.socket.close()
            self.socket = None


class LocalDial:
    """Connects to HAProxy or the bridge, and waits out a restart of theirs."""

    __slots__ = ("_caller", "_deadline", "_path")

    def __init__(self, caller: Caller, protocol: str) -> None:
        context = caller.context
        self._caller: Caller | None = caller
        self._path = context.local_sockets[protocol]
        self._deadline = context.loop.now + context.settings.connect_timeout

    def start(self) -> None:
        caller = self._caller
        if caller is None:
            return
        try:
            sock = socket.SocketType(socket.AF_UNIX, _STREAM)
        except OSError as error:
            caller.close(shortage(error))
            return
        if sock.connect_ex(self._path) == 0:
            caller.connected(sock)
        else:
            sock.close()
            caller.context.loop.later(_LOCAL_RETRY_SECONDS, self.start)

    def tick(self, now: float) -> None:
        if self._caller is not None and now >= self._deadline:
            self._caller.close("backend_unreachable")

    def cancel(self) -> None:
        self._caller = None
