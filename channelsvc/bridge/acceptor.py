"""Accepts connections on the event loop, at a limited rate."""

import asyncio
from collections.abc import Callable
import logging
import socket

LOG = logging.getLogger(__name__)

_PAUSE_AFTER_ERROR = 1.0


class Acceptor:
    """Owns a listening socket. After each connection it waits ``delay()``."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        sock: socket.socket,
        accepted: Callable[[socket.socket], None],
        delay: Callable[[], float] = lambda: 0,
    ) -> None:
        sock.setblocking(False)
        self._loop = loop
        self._socket = sock
        self._accepted = accepted
        self._delay = delay
        self._watch()

    def close(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    def _watch(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.add_reader(self._socket.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            connection, _ = self._socket.accept()
        except BlockingIOError:
            return
        except OSError as error:
            LOG.error("Cannot accept a guest's connection: %s", error)
            pause = _PAUSE_AFTER_ERROR
        else:
            self._accepted(connection)
            pause = self._delay()
        if pause:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.call_later(pause, self._watch)
