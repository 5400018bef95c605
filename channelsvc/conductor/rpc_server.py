"""The conductor's RPC server, which is started again until it works."""

from collections.abc import Callable
import gc

from channelsvc.conductor.loop import Loop, Unreachable
from channelsvc.rpc import backlog

_RETRY_INTERVAL = 1.0


class RpcServer:
    def __init__(self, build: Callable[[], backlog.Server]) -> None:
        """:param build: makes a server. One that failed cannot be reused."""
        self._build = build
        self._server: backlog.Server | None = None
        self._loop = Loop("listen for calls", self._listen, _RETRY_INTERVAL)

    @property
    def listening(self) -> bool:
        return self._server is not None and self._server.listening

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        """This blocks while the broker is down."""
        self._loop.stop()
        if self._server is not None:
            self._server.stop()
            self._server.wait()

    def _listen(self) -> None:
        if self._server is not None:
            return  # From here on, the library reconnects by itself.
        # A failed start leaves its connection open, in a reference cycle.
        gc.collect()
        server = self._build()
        try:
            server.start()
        except Exception as error:  # Drivers raise their libraries' own.
            raise Unreachable(
                f"{error}; 'channelsvc-status upgrade check' says what to do"
            ) from None
        self._server = server
