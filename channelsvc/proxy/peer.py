"""One end of an HTTP/1.1 connection: h11 over a non-blocking socket."""

import asyncio
from collections.abc import Sequence
import http
import re
import socket

import h11

#: For a request's or an answer's line and headers, and for trailers.
HEADER_BYTES = 32 * 1024
HEADER_LINES = 100
_READ_BYTES = 64 * 1024
_PEERS_AT_ONCE = 8
_BLANK_LINE = re.compile(rb"\n\r?\n")
#: With the end of the chunk before it, which h11 has yet to take.
_LAST_CHUNK = re.compile(rb"[\r\n]{0,2}0+[^0-9A-Fa-f]")


class Turns:
    """Lets only a few peers be read and parsed in each turn of the loop.

    So however many have input ready, open streams wait for only a few.
    """

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_PEERS_AT_ONCE)

    async def wait(self) -> None:
        async with self._places:
            await asyncio.sleep(0)


class Peer:
    """A client or a guest, to which the proxy plays ``role``."""

    def __init__(
        self,
        sock: socket.socket,
        role: type[h11.CLIENT] | type[h11.SERVER],
        turns: Turns,
    ) -> None:
        self.socket = sock
        self.http = h11.Connection(role, HEADER_BYTES)
        self.turns = turns
        self._loop = asyncio.get_running_loop()
        self._between_chunks = False

    async def read(self, size: int = _READ_BYTES) -> bytes:
        """Return some bytes, unparsed, or none at the end."""
        while True:
            await self.turns.wait()
            try:
                return self.socket.recv(size)
            except BlockingIOError:
                await self._readable()

    async def receive(self) -> h11.Event:
        """:raises h11.RemoteProtocolError: if it is not HTTP, or too large."""
        return await self._receive(bytearray())

    async def receive_request(self) -> h11.Request | None:
        """Return a request's head, or None if the client has hung up.

        A request that has no body is then complete.
        """
        seen = bytearray()
        event: object
        try:
            event = await self._receive(seen)
        except h11.RemoteProtocolError as error:
            if "Missing mandatory Host" not in str(error):
                raise
            # Simple clients leave it out, and a proxy has no use for it.
            self.http = h11.Connection(h11.SERVER, HEADER_BYTES)
            self.http.receive_data(bytes(seen).replace(b"\n", b"\nHost:\n", 1))
            event = self.http.next_event()
        if not isinstance(event, h11.Request):
            return None
        self._note_framing(event)
        length = int(dict(event.headers).get(b"content-length", 0))
        if not length and not self._between_chunks:
            self.http.next_event()
        return event

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.http.send(each) or b"" for each in events):
            await self._loop.sock_sendall(self.socket, data)

    async def answer(
        self,
        status: int,
        body: bytes,
        headers: Sequence[tuple[str, str]],
        head_only: bool = False,
    ) -> None:
        """Send a whole answer of the proxy's own."""
        response = h11.Response(
            status_code=status,
            reason=http.HTTPStatus(status).phrase,
            headers=[*headers, ("Content-Length", str(len(body)))],
        )
        data = [] if head_only else [h11.Data(body)]
        await self.send(response, *data, h11.EndOfMessage())

    async def discard(self) -> None:
        """Send a FIN, and read until the peer's.

        Closing with bytes unread sends a reset, which can cost the peer the
        answer that it has not read yet.
        """
        self.socket.shutdown(socket.SHUT_WR)
        while await self.read():
            pass

    async def _receive(self, seen: bytearray) -> h11.Event:
        """:param seen: is given the bytes from the event's start onwards."""
        seen += self.http.trailing_data[0]
        if seen:
            await self.turns.wait()
        while True:
            if self.http.their_state in (h11.IDLE, h11.SEND_RESPONSE) or (
                self._between_chunks and _LAST_CHUNK.match(seen)
            ):
                _check_size(seen)
            if (event := self.http.next_event()) is not h11.NEED_DATA:
                break
            seen += (data := await self.read())
            self.http.receive_data(data)
        assert isinstance(event, h11.Event)
        if isinstance(event, h11.Data):
            self._between_chunks = event.chunk_end
        elif isinstance(event, h11.Request | h11.Response):
            self._note_framing(event)
        return event

    def _note_framing(self, head: h11.Request | h11.Response) -> None:
        self._between_chunks = b"transfer-encoding" in dict(head.headers)

    async def _readable(self) -> None:
        ready, descriptor = asyncio.Event(), self.socket.fileno()
        self._loop.add_reader(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            self._loop.remove_reader(descriptor)


def _check_size(data: bytearray) -> None:
    """Refuse the head or trailers that ``data`` starts with, if too large.

    h11 would parse any number of lines, and any size that has come whole.
    """
    blank = _BLANK_LINE.search(data)
    end = blank.start() if blank else len(data) - 2
    if end > HEADER_BYTES or data.count(b"\n", 0, max(end, 0)) > HEADER_LINES:
        raise h11.RemoteProtocolError("Too large", error_status_hint=431)
