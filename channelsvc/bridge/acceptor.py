"""Accepts connections on the event loop, at a limited rate."""

import asyncio
from collections.abc import Callable
import dataclasses
import logging
import socket

LOG = logging.getLogger(__name__)

_PAUSE_AFTER_ERROR = 1.0


@dataclasses.dataclass(eq=False, repr=False)
class Acceptor:
    """Owns a listening socket. After each connection it waits ``delay()``."""

    _loop: asyncio.AbstractEventLoop
    _socket: socket.socket
    _accepted: Callable[[socket.socket], None]
    _delay: Callable[[], float] = lambda: 0

    def __post_init__(self) -> None:
        self._socket.setblocking(False)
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
