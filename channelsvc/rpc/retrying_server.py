"""Starts an RPC server in the background, until the broker accepts it."""

from collections.abc import Callable
import gc
import logging

from channelsvc.background import Task, TryAgain, run_briefly
from channelsvc.broker.oslo_private import RPCServer

LOG = logging.getLogger(__name__)


class RetryingServer:
    """Once a server has started, the library reconnects it by itself."""

    def __init__(
        self,
        name: str,
        build: Callable[[], RPCServer],
        on_start: Callable[[], None] = lambda: None,
        pause: float = 0,
    ) -> None:
        """:param build: makes a server. One that failed cannot be reused.
        :param pause: seconds for which it rests when no message is left.
        """
        self._pause = pause
        self._build = build
        self._on_start = on_start
        self._server: RPCServer | None = None
        self.task = Task(name, self._start)

    @property
    def listening(self) -> bool:
        return self._server is not None and self._server.listening

    def stop(self) -> None:
        """Stop, but wait only briefly for a broker that is down."""
        self.task.stop(0.5)
        server = self._server
        if server and not run_briefly(lambda: (server.stop(), server.wait())):
            LOG.warning("The broker is not answering; going on without it")

    def _start(self) -> None:
        # A failed start leaves its connection open, in a reference cycle.
        gc.collect()
        server = self._build()
        try:
            server.start()
        except Exception as error:  # Drivers raise their libraries' own.
            raise TryAgain(
                f"{error}; 'channelsvc-status upgrade check' says what to do"
            ) from None
        if self.task.stopping:  # The broker answered only after stop().
            server.stop()
            server.wait()
            return
        if self._pause:
            server.pause_when_drained(self._pause)
        self._server = server
        self._on_start()
