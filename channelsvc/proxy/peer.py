"""One end of an HTTP/1.1 connection: h11 over a non-blocking socket."""

import asyncio
from collections.abc import Sequence
import http
import socket

import h11

#: For a request's or an answer's line and headers.
HEADER_BYTES = 32 * 1024
_READ_BYTES = 64 * 1024


class Peer:
    """A client or a guest, to which the proxy plays ``role``."""

    def __init__(
        self, sock: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]
    ) -> None:
        self.socket = sock
        self.http = h11.Connection(role, HEADER_BYTES)
        self._loop = asyncio.get_running_loop()

    async def receive(self) -> h11.Event:
        """:raises h11.RemoteProtocolError: if it does not speak HTTP."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = await self._loop.sock_recv(self.socket, _READ_BYTES)
            self.http.receive_data(data)
        assert isinstance(event, h11.Event)
        return event

    async def receive_request(self) -> h11.Request | None:
        """Return a request's head, or None if the client has hung up.

        A request that has no body is then complete.
        """
        seen = bytearray(self.http.trailing_data[0])
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                data = await self._loop.sock_recv(self.socket, _READ_BYTES)
                seen += data
                self.http.receive_data(data)
        except h11.RemoteProtocolError as error:
            if "Missing mandatory Host" not in str(error):
                raise
            # Simple clients leave it out, and a proxy has no use for it.
            self.http = h11.Connection(h11.SERVER, HEADER_BYTES)
            self.http.receive_data(bytes(seen).replace(b"\n", b"\nHost:\n", 1))
            event = self.http.next_event()
        if not isinstance(event, h11.Request):
            return None
        headers = dict(event.headers)
        length = int(headers.get(b"content-length", 0))
        if not length and b"transfer-encoding" not in headers:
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
        while await self._loop.sock_recv(self.socket, _READ_BYTES):
            await asyncio.sleep(0)
