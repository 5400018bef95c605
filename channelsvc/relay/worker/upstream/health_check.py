"""Active health checks."""

import errno
import os
import random
import re
import socket
import string
from urllib import parse

from channelsvc.host import proxy_v2, ticket
from channelsvc.relay.api import messages
from channelsvc.relay.event_loop import READABLE, WRITABLE
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.upstream import tunnel
from channelsvc.relay.worker.upstream.pool import Member

MAX_SECONDS = 5
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([0-9]{3})[ \r\n]")
_STATUS_BYTES = len("HTTP/1.1 200 ")


def http_error(answer: bytes) -> str | None:
    """Return what is wrong with the start of an answer, if anything."""
    found = _STATUS_LINE.match(answer)
    if not found:
        return "the answer is not HTTP"
    status = int(found[1])
    return None if 200 <= status < 400 else f"HTTP status {status}"


class HealthChecker:
    """Probes one backend, which is unhealthy after two failures in a row."""

    def __init__(
        self, context: Context, channel: messages.Channel, member: Member
    ) -> None:
        assert channel.health_check is not None
        self._context = context
        self._loop = loop = context.loop
        self._check = channel.health_check
        self._member = member
        self._address = member.address(next(iter(channel.ports), 0))
        self._request = proxy_v2.LOCAL if channel.proxy_protocol else b""
        if self._check.type == "http":
            address, port = self._address
            names = zip(
                channel.backends, self._check.hosts or (), strict=False
            )
            host = next((y for x, y in names if x == member.backend), address)
            host = parse.quote(host, ":", errors="replace")
            host = f"[{host}]" if ":" in host else host
            path = parse.quote(
                self._check.path, string.punctuation, errors="replace"
            )
            self._request += (
                f"GET {path} HTTP/1.1\r\nHost: {host}:{port}\r\n"
                "Connection: close\r\n\r\n"
            ).encode()
        self._socket: socket.SocketType | None = None
        self._tunnel: tunnel.TunnelOpener | None = None
        self._attempts = 0
        self._answer: bytes | None = None
        self._failed_last = False
        self._stopped = False
        # All hosts get an update at once, and must not probe in step.
        first = random.uniform(0, min(self._check.interval, MAX_SECONDS))
        loop.call_later(first, self._begin)

    def stop(self) -> None:
        self._stopped = True
        self._end_attempt()

    def _begin(self) -> None:
        if self._stopped:
            return
        attempt = self._attempts

        def time_out() -> None:
            if self._attempts == attempt:
                if self._tunnel is not None:
                    self._tunnel.request_refresh()
                self._finish_attempt("no answer in time")

        self._loop.call_later(min(self._check.interval, MAX_SECONDS), time_out)
        if self._member.backend.port_id:
            self._open_tunnel()
            return
        try:
            sock = socket.socket(addresses.family(self._address[0]))
        except OSError:  # Out of descriptors: not the backend's fault.
            self._skip_attempt()
            return
        sock.setblocking(False)
        code = sock.connect_ex(self._address)
        self._watch(sock)
        if code not in (0, errno.EINPROGRESS):
            self._finish_attempt(os.strerror(code))

    def _open_tunnel(self) -> None:
        self._tunnel = tunnel.TunnelOpener(
            self._context,
            self._member,
            self._address[1],
            ticket.Caller(),
            self._on_tunnel,
            tunnel.CHECK_REFRESH_SECONDS,
        )
        self._tunnel.start()

    def _on_tunnel(self, outcome: socket.SocketType | tunnel.Failed) -> None:
        self._tunnel = None
        if not isinstance(outcome, tunnel.Failed):
            self._watch(outcome)
        elif outcome.shortage:
            self._skip_attempt()
        else:
            self._finish_attempt(outcome.detail)

    def _watch(self, sock: socket.SocketType) -> None:
        self._socket, self._answer = sock, None
        # A probe closes first, and must not keep its port in TIME_WAIT.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, -1)
        self._loop.register(sock.fileno(), WRITABLE, self._on_ready)

    def _skip_attempt(self) -> None:
        self._end_attempt()
        self._loop.call_later(self._check.interval, self._begin)

    def _on_ready(self, events: int) -> None:
        sock = self._socket
        assert sock is not None
        try:
            if self._answer is None:
                sock.send(self._request)  # Raises if the connect failed.
                self._answer = b""
                self._loop.modify(sock.fileno(), READABLE)
                if self._check.type == "tcp":
                    self._finish_attempt(None)
                return
            part = sock.recv(4096)
        except OSError as error:
            self._finish_attempt(error.strerror)
            return
        self._answer += part
        if not part or len(self._answer) >= _STATUS_BYTES:
            self._finish_attempt(http_error(self._answer))

    def _finish_attempt(self, problem: str | None) -> None:
        self._end_attempt()
        pause = self._check.interval
        if problem is None:
            if self._member.health_error:
                self._member.failures.clear()
            self._member.health_error = None
            self._member.observed.passed_check()
        elif self._failed_last:
            self._member.health_error = f"health check: {problem}"
        else:
            pause = min(pause, 1)
        self._failed_last = problem is not None
        self._loop.call_later(pause * random.uniform(0.8, 1.2), self._begin)

    def _end_attempt(self) -> None:
        self._attempts += 1
        if self._tunnel is not None:
            self._tunnel.cancel()
            self._tunnel = None
        if self._socket is not None:
            self._loop.close_socket(self._socket)
            self._socket = None
