"""Noticing that a client has gone while its request waits for something."""

import asyncio
from collections.abc import Callable
import select
import socket
from types import TracebackType

#: Seconds that a request may make no progress after its client's FIN. Until
#: it is sent something, one that has closed looks like one that half-closed.
HALF_CLOSED_SECONDS = 2.0


class ClientGone(OSError):
    """The client has reset its connection, or is taken to have closed it."""


class Departures:
    """Watches sockets for a FIN or a reset, without reading from them."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watched: dict[int, Callable[[bool], None]] = {}
        asyncio.get_running_loop().add_reader(self._epoll, self._report)

    def watch(self, sock: socket.socket, tell: Callable[[bool], None]) -> None:
        """:param tell: is called once, with whether it was a reset."""
        self._epoll.register(
            sock.fileno(), select.EPOLLRDHUP | select.EPOLLONESHOT
        )
        self._watched[sock.fileno()] = tell

    def forget(self, sock: socket.socket) -> None:
        del self._watched[sock.fileno()]
        self._epoll.unregister(sock.fileno())

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._epoll)
        self._epoll.close()

    def _report(self) -> None:
        for descriptor, events in self._epoll.poll(0):
            self._watched[descriptor](bool(events & select.EPOLLERR))


class WhilePresent:
    """Ends its ``async with`` block with ``ClientGone`` if the client goes."""

    def __init__(self, departures: Departures, sock: socket.socket) -> None:
        self._departures = departures
        self._socket = sock
        self._deadline = asyncio.timeout(None)

    async def __aenter__(self) -> "WhilePresent":
        self._departures.watch(self._socket, self._allow)
        await self._deadline.__aenter__()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._departures.forget(self._socket)
        try:
            await self._deadline.__aexit__(kind, error, traceback)
        except TimeoutError:
            raise ClientGone from None

    def note_progress(self) -> None:
        """Give a client that has sent its FIN more time."""
        if self._deadline.when() is not None:
            self._allow(reset=False)

    def _allow(self, reset: bool) -> None:
        if not self._deadline.expired():
            now = asyncio.get_running_loop().time()
            seconds = 0 if reset else HALF_CLOSED_SECONDS
            self._deadline.reschedule(now + seconds)
