"""Forwarding one request with an absolute URI, and its answer.

Each request gets a connection of its own to the guest, and both messages are
parsed and written anew. So no byte of a client's next request, which has a
credential and perhaps another target, can follow this one to its guest.
"""

import asyncio
from collections.abc import Callable
import contextlib
import re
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
#: How many 1xx answers may come before the final one.
MAX_INFORMATIONAL = 8
#: What any client might take to begin with a scheme or an authority.
_NOT_RELATIVE = re.compile(rb"[^/?#]*:|(?:[\x00-\x20]*[/\\]){2}")
_AUTHORITY = re.compile(rb"(https?:)?//([^/?#]*)")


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
        on_progress: Callable[[], None],
    ) -> None:
        self._on_progress = on_progress
        self._client = client
        self._guest = Peer(tunnel, h11.CLIENT, client.turns)
        self._record = record
        self._idle_seconds = idle_seconds
        self._deadline = asyncio.timeout(idle_seconds)
        self._upload_error: Exception | None = None

    async def run(self, head: h11.Request) -> None:
        """:raises refusals.Refusal: if the guest fails, even mid-answer."""
        authority = dict(head.headers)[b"host"]
        try:
            async with self._deadline:
                await self._to_guest(head)
                if self._client.http.their_state is not h11.SEND_BODY:
                    await self._to_guest(h11.EndOfMessage())
                    await self._download(authority)
                else:
                    await self._upload_and_download(authority)
        except TimeoutError:
            raise refusals.slow_answer() from None

    async def _upload_and_download(self, authority: bytes) -> None:
        # Together, since a guest may answer before it has read the body.
        upload = asyncio.create_task(self._upload())
        try:
            await self._download(authority)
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
                self._progress()
            await self._to_guest(h11.EndOfMessage())  # Without trailers.
        except (OSError, h11.RemoteProtocolError) as error:
            self._upload_error = error
            with contextlib.suppress(OSError):  # This ends the download.
                self._guest.socket.shutdown(socket.SHUT_RDWR)

    async def _download(self, authority: bytes) -> None:
        client, informational = self._client, 0
        while True:
            match event := await self._from_guest():
                case h11.InformationalResponse():
                    informational += 1
                    if informational > MAX_INFORMATIONAL:
                        raise refusals.bad_answer()
                    if client.http.their_http_version != b"1.0":
                        await client.send(
                            h11.InformationalResponse(
                                status_code=event.status_code,
                                headers=_end_to_end(event),
                                reason=event.reason,
                            )
                        )
                case h11.Response():
                    if _redirects_elsewhere(event, authority):
                        raise refusals.redirected()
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
            self._progress()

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

    def _progress(self) -> None:
        """Put off the deadlines."""
        self._on_progress()
        deadline = asyncio.get_running_loop().time() + self._idle_seconds
        current = self._deadline.when() or 0
        if not self._deadline.expired() and (
            deadline - current > self._idle_seconds / 16
        ):
            self._deadline.reschedule(deadline)


def _redirects_elsewhere(answer: h11.Response, authority: bytes) -> bool:
    """Tell whether a redirect may lead away from the guest that sent it.

    A client would follow it through the proxy with its own credential, and
    take another guest's answer for this one's.
    """
    if not 300 <= answer.status_code < 400:
        return False
    own = authority.lower().removesuffix(b":80")
    for name, place in answer.headers:
        if name == b"location" and _NOT_RELATIVE.match(place):
            found = _AUTHORITY.match(place.lower())
            if not found:
                return True
            scheme, named = found.groups()
            if scheme == b"https:" and b":" not in named.rpartition(b"]")[2]:
                named += b":443"
            if named.removesuffix(b":80") != own:
                return True
    return False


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
