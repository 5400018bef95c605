"""Frees the ports that WebSockets leave in TIME_WAIT towards their backends.

HAProxy resets other connections to backends. On a WebSocket it passes a
guest's FIN on, as it must, and whoever sends the first FIN keeps its port for
a minute.
"""

from collections.abc import Callable, Iterable
import time

from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import servers
from channelsvc.agent.sites import tcp_sockets
from channelsvc.background import Task, TryAgain

_PERIOD = 1.0
#: A pause is at least this many times the CPU time of the sweep before it.
_PAUSE_FACTOR = 3
_PAUSE_IF_UNSUPPORTED = 600


class TimeWaitSweeper:
    def __init__(self, channels: Callable[[], Iterable[HttpChannel]]) -> None:
        self._channels = channels
        self.task = Task("Freeing WebSockets' ports", self._sweep, _PERIOD)

    def _sweep(self) -> None:
        started = time.thread_time()
        backends = {
            (server.address, port)
            for channel in self._channels()
            if channel.http.websocket
            for server in servers.servers(channel)
            if not server.sockets
            for port in (
                [server.backend.port]
                if server.backend.port
                else channel.plan.ports
            )
        }
        if not backends:
            return
        try:
            with tcp_sockets.Table() as table:
                for each in table.in_time_wait(backends):
                    table.destroy(each)
        except OSError as error:
            raise TryAgain(
                f"cannot destroy a socket in TIME_WAIT: {error}",
                _PAUSE_IF_UNSUPPORTED,
            ) from None
        self.task.spacing = (time.thread_time() - started) * _PAUSE_FACTOR
