"""Answering one request for the catalogue, and then closing.

Only the request line is looked at and nothing is passed on, so this needs no
HTTP parser, and guests can read the catalogue while the agent is down.
"""

import re
import socket
from socket import SocketType

from channelsvc.relay.api import socket_options
from channelsvc.relay.event_loop import READABLE, WRITABLE
from channelsvc.relay.worker.catalogue import pages
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.upstream.connector import Connector

MAX_REQUEST_BYTES = 8192
#: For the whole exchange, however steadily the guest sends or reads.
SECONDS = 10

_TRY_AGAIN = pages.Page(
    "text/plain", "This caller is not known yet. Try again.\n"
)
_REQUEST_LINE = re.compile(rb"([A-Z]+) (/[^ ?]*)(?:\?[^ ]*)? HTTP/1\.[01]\r?")


class Responder(Connector):
    """Takes the place of a connector, and serves the guest itself."""

    def __init__(self, session: Session, guest: SocketType) -> None:
        self._session = session
        self._guest = guest
        self._loop = session.context.loop
        self._deadline = self._loop.now + SECONDS
        self._request = b""
        self._unsent = memoryview(b"")
        self._step = self._read

    def start(self) -> None:
        self._loop.register(self._guest.fileno(), READABLE, self._on_ready)

    def tick(self, now: float) -> None:
        if now >= self._deadline:
            self._session.close("idle")

    def cancel(self) -> None:
        self._loop.unregister(self._guest.fileno())

    def _on_ready(self, events: int) -> None:
        try:
            self._step()
        except BlockingIOError:
            pass
        except OSError:
            self._session.close("guest_reset")
        except Exception:
            self._session.fail()

    def _read(self) -> None:
        data = self._guest.recv(MAX_REQUEST_BYTES - len(self._request))
        self._session.binding.usage.bytes_from_guests += len(data)
        self._request += data
        if response := respond(self._request, self._session):
            self._answer(response)
        elif not data:
            self._session.close("finished")

    def _answer(self, response: bytes) -> None:
        self._unsent, self._step = memoryview(response), self._write
        self._loop.modify(self._guest.fileno(), WRITABLE)

    def _write(self) -> None:
        sent = self._guest.send(self._unsent)
        self._session.binding.usage.bytes_to_guests += sent
        self._unsent = self._unsent[sent:]
        if not self._unsent:
            self._guest.shutdown(socket.SHUT_WR)
            self._step = self._await_close
            self._loop.modify(self._guest.fileno(), READABLE)

    def _await_close(self) -> None:
        """Closing with bytes unread would reset, and so lose the answer."""
        if not self._guest.recv(MAX_REQUEST_BYTES):
            self._guest.setsockopt(
                socket.SOL_SOCKET,
                socket.SO_LINGER,
                socket_options.CLOSE_FINISHES,
            )
            self._session.close("finished")


def respond(request: bytes, caller: Session) -> bytes | None:
    """Return the answer to what a caller has sent, or None to await more."""
    if not (b"\n\r\n" in request or b"\n\n" in request):
        if len(request) < MAX_REQUEST_BYTES:
            return None
        return _error("431 Request Header Fields Too Large")
    line = _REQUEST_LINE.fullmatch(request.partition(b"\n")[0])
    if line is None:
        return _error("400 Bad Request")
    method, path = line.groups()
    if method not in (b"GET", b"HEAD"):
        return _error("405 Method Not Allowed")
    if page := pages.BY_PATH.get(path):
        try:
            response = _encode("200 OK", page(caller))
        except pages.NotKnownYet:
            caller.binding.network.pending.request_refresh()
            response = _encode(
                "503 Service Unavailable", _TRY_AGAIN, "Retry-After: 1\r\n"
            )
    else:
        response = _error("404 Not Found")
    if method == b"HEAD":
        return b"".join(response.partition(b"\r\n\r\n")[:2])
    return response


def _error(status: str) -> bytes:
    text = f"{status}. Use GET /channels or GET /hosts.\n"
    return _encode(status, pages.Page("text/plain", text))


def _encode(status: str, page: pages.Page, more_headers: str = "") -> bytes:
    body = page.text.encode()
    head = (
        f"HTTP/1.1 {status}\r\n"
        f"Content-Type: {page.content_type}\r\n"
        f"Content-Length: {len(body)}\r\n"
        f"{more_headers}"
        "Allow: GET, HEAD\r\n"
        "Cache-Control: no-store\r\n"
        "X-Content-Type-Options: nosniff\r\n"
        "Connection: close\r\n\r\n"
    )
    return head.encode() + body
