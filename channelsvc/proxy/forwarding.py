"""Forwarding one request with an absolute URI, and its answer.

Each request gets a connection of its own to the guest, and both messages are
parsed and written anew. So no byte of a client's next request, which has a
credential and perhaps another target, can follow this one to its guest.
"""

import asyncio
import contextlib
import socket

import h11

from channelsvc.proxy import refusals, request
from channelsvc.proxy.peer import Peer
from channelsvc.proxy.records import Record

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade"}
)
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})


def for_guest(asked: h11.Request) -> h11.Request:
    """Return a request as its guest is to see it."""
    names = {name for name, _ in asked.headers}
    if names >= _FRAMING:
        raise refusals.bad_request(
            "Content-Length and Transfer-Encoding must not both be sent"
        )
    authority, path = request.split_url(asked)
    headers = [x for x in _end_to_end(asked) if x[0].lower() != b"host"]
    return h11.Request(
        method=asked.method,
        target=path,
        headers=[(b"Host", authority), *headers, (b"Connection", b"close")],
    )


class Exchange:
    """A request on its way to a guest, and the answer on its way back."""

    def __init__(
        self,
        client: Peer,
        tunnel: socket.socket,
        record: Record,
        idle_seconds: float,
    ) -> None:
        self._client = client
        self._guest = Peer(tunnel, h11.CLIENT)
        self._record = record
        self._idle_seconds = idle_seconds
        self._deadline = asyncio.timeout(idle_seconds)
        self._upload_error: Exception | None = None

    async def run(self, head: h11.Request) -> None:
        """:raises refusals.Refusal: if the guest fails, even mid-answer."""
        try:
            async with self._deadline:
                await self._to_guest(head)
                if self._client.http.their_state is not h11.SEND_BODY:
                    await self._to_guest(h11.EndOfMessage())
                    await self._download()
                else:
                    await self._upload_and_download()
        except TimeoutError:
            raise refusals.slow_answer() from None

    async def _upload_and_download(self) -> None:
        # Together, since a guest may answer before it has read the body.
        upload = asyncio.create_task(self._upload())
        try:
            await self._download()
        except refusals.Refusal as refusal:
            raise self._upload_error or refusal from None
        finally:
            upload.cancel()
            await asyncio.wait([upload])

    async def _upload(self) -> None:
        try:
            while isinstance(event := await self._client.receive(), h11.Data):
                self._record.bytes_to_guest += len(event.data)
                await self._to_guest(event)
                await self._progress()
            await self._to_guest(h11.EndOfMessage())  # Without trailers.
        except (OSError, h11.RemoteProtocolError) as error:
            self._upload_error = error
            with contextlib.suppress(OSError):  # This ends the download.
                self._guest.socket.shutdown(socket.SHUT_RDWR)

    async def _download(self) -> None:
        client = self._client
        while True:
            match event := await self._from_guest():
                case h11.InformationalResponse():
                    if client.http.their_http_version != b"1.0":
                        await client.send(
                            h11.InformationalResponse(
                                status_code=event.status_code,
                                headers=_end_to_end(event),
                                reason=event.reason,
                            )
                        )
                case h11.Response():
                    self._record.status = event.status_code
                    await client.send(
                        h11.Response(
                            status_code=event.status_code,
                            headers=_end_to_end(event),
                            reason=event.reason,
                        )
                    )
                case h11.Data():
                    self._record.bytes_from_guest += len(event.data)
                    await client.send(event)
                case _:
                    await client.send(h11.EndOfMessage())
                    return
            await self._progress()

    async def _to_guest(self, event: h11.Event) -> None:
        # A guest that stops reading may still have answered.
        with contextlib.suppress(OSError):
            await self._guest.send(event)

    async def _from_guest(self) -> h11.Event:
        try:
            event = await self._guest.receive()
        except (OSError, h11.RemoteProtocolError):
            raise refusals.bad_answer() from None
        if self._upload_error or isinstance(event, h11.ConnectionClosed):
            raise refusals.bad_answer()
        return event

    async def _progress(self) -> None:
        """Put off the deadline, and let other connections have a turn."""
        deadline = asyncio.get_running_loop().time() + self._idle_seconds
        current = self._deadline.when() or 0
        if not self._deadline.expired() and (
            deadline - current > self._idle_seconds / 16
        ):
            self._deadline.reschedule(deadline)
        await asyncio.sleep(0)


def _end_to_end(
    message: h11.Request | h11.Response | h11.InformationalResponse,
) -> Headers:
    """Return the headers that are not for the proxy, or about one hop."""
    dropped = set(_HOP_BY_HOP)
    for name, value in message.headers:
        if name == b"connection":
            dropped.update(x.strip() for x in value.lower().split(b","))
    dropped -= _FRAMING  # h11 frames the body by them.
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if (lower := name.lower()) not in dropped
        and not lower.startswith(b"proxy-")
    ]
