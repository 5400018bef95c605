"""Takes the heartbeats that agents cast, and stores many in one statement."""

from collections.abc import Callable
import threading
import time

import oslo_messaging

from channelsvc.background import Task
from channelsvc.db.engine import FAILURES, Database
from channelsvc.db.observed import agents
from channelsvc.rpc import heartbeat
from channelsvc.rpc.retrying_server import RetryingServer

#: Seconds for which heartbeats are collected.
BATCH_SECONDS = 1.0


class Heartbeats:
    """Idle until first offered, so a small cloud has no queue for them."""

    def __init__(
        self,
        database: Database,
        transport: oslo_messaging.Transport,
        host: str,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._database = database
        self._clock = clock
        self._lock = threading.Lock()
        #: When each host was last heard, of those yet to be stored.
        self._heard: dict[str, float] = {}
        self._server = RetryingServer(
            "Listening for heartbeats",
            lambda: heartbeat.server(transport, host, self.hear),
        )
        self._task = Task(
            "Storing heartbeats", self.store, BATCH_SECONDS, expected=FAILURES
        )

    def offer(self) -> bool:
        """Begin to take heartbeats; tell whether they arrive yet."""
        self._task.start()
        self._server.task.start()
        return self._server.listening

    def stop(self) -> None:
        self._server.stop()
        self._task.stop()

    def hear(self, host: str) -> None:
        with self._lock:
            self._heard[host] = self._clock()

    def store(self) -> None:
        """Date all by the earliest, so that no host's death shows late."""
        with self._lock:
            heard, self._heard = self._heard, {}
        if heard:
            at = min(heard.values())
            self._database.write(lambda x: agents.mark_alive(x, heard, at))
