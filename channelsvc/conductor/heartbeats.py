"""Takes a large fleet's heartbeats, and stores and answers many at once."""

from collections.abc import Callable
import threading
import time

import oslo_messaging

from channelsvc import stuck_threads
from channelsvc.background import Task
from channelsvc.db.engine import FAILURES, Database
from channelsvc.db.observed import agents, digests
from channelsvc.model.wire.report import Check
from channelsvc.rpc import heartbeat
from channelsvc.rpc.retrying_server import RetryingServer

#: Seconds for which heartbeats are collected.
BATCH_SECONDS = 1.0
#: Fewer hosts than this only send reports, and need no queue for heartbeats.
FEWEST_HOSTS = 50
#: Seconds after which a database that has not answered counts as down.
LONGEST_STORE = 10.0
# Seconds that a heartbeat may have spent in the broker and in a pause.
_TRAVEL = 2 * heartbeat.PAUSE


class Heartbeats:
    """It listens only while the database works.

    A cast is not sent again, so a conductor that took some and could not store
    them would make hosts look dead which the others could have kept alive.
    """

    def __init__(
        self,
        database: Database,
        transport: oslo_messaging.Transport,
        host: str,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._database = database
        self._transport = transport
        self._host = host
        self._clock = clock
        self._lock = threading.Lock()
        #: The earliest that each host's latest heartbeat can have been sent,
        #: of those yet to be stored.
        self._heard: dict[str, float] = {}
        self._checks: list[tuple[Check, heartbeat.Reply]] = []
        self._server: RetryingServer | None = None
        self._hosts = 0
        name = "Storing heartbeats"
        step = stuck_threads.watched(name)(self._step)
        self._task = Task(name, step, expected=FAILURES)

    def start(self) -> None:
        self._task.start()

    def stop(self, timeout: float) -> None:
        self._task.stop(timeout)
        self._stop_listening()

    def offer(self, hosts: int) -> bool:
        """Tell whether the hosts of so large a fleet may send heartbeats."""
        self._hosts, server = hosts, self._server
        if hosts < FEWEST_HOSTS:
            return False
        if server is None:
            self._task.trigger()
        return server is not None and server.listening

    def hear(self, host: str) -> None:
        with self._lock:
            self._heard[host] = self._clock() - _TRAVEL

    def hear_check(self, check: Check, reply: heartbeat.Reply) -> None:
        self.hear(check.host)
        with self._lock:
            self._checks.append((check, reply))

    def store(self) -> None:
        """Date all by the earliest, so that no host's death shows late."""
        with self._lock:
            heard, self._heard = self._heard, {}
            checks, self._checks = self._checks, []
        if heard:
            at = min(heard.values())
            self._database.write(lambda x: agents.mark_alive(x, heard, at))
        if checks:
            with self._database.reading() as connection:
                answers = digests.answer(connection, [x for x, _ in checks])
            # A fleet that has shrunk goes back to reports.
            large = self._hosts >= FEWEST_HOSTS
            for (_, reply), answer in zip(checks, answers, strict=True):
                reply(answer if large else None)

    def _step(self) -> None:
        if self._server is None:
            with self._database.reading() as connection:
                self._hosts = agents.count(connection)
            # Some may still cast, in a fleet that has just shrunk.
            if self._hosts < FEWEST_HOSTS // 2:
                return
            # This changes no row, but a read-only database refuses it.
            self._database.write(lambda x: agents.mark_alive(x, [""], 0))
            self._listen()
        giving_way = threading.Timer(LONGEST_STORE, self._stop_listening)
        giving_way.daemon = True
        giving_way.start()
        try:
            self.store()
        except FAILURES:
            self._stop_listening()
            raise
        finally:
            giving_way.cancel()
        self._task.trigger(BATCH_SECONDS)

    def _listen(self) -> None:
        self._server = RetryingServer(
            "Listening for heartbeats",
            lambda: heartbeat.server(
                self._transport, self._host, self.hear, self.hear_check
            ),
            pause=heartbeat.PAUSE,
        )
        self._server.task.start()

    def _stop_listening(self) -> None:
        server, self._server = self._server, None
        if server:
            server.stop()
        with self._lock:
            self._heard, self._checks = {}, []
