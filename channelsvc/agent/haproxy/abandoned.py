"""Ends the requests that HAProxy still holds for guests that have gone."""

from collections.abc import Callable, Collection, Iterable
import contextlib
import itertools
import re
import threading
import time

from channelsvc.agent.haproxy.master import Master, Unavailable
from channelsvc.agent.haproxy.render import config
from channelsvc.background import Task

#: A larger request may still be queued in the kernel, for a backend that is
#: slow to read. Ending it would discard that part.
MAX_REQUEST_BYTES = 8192
#: Each request that is ended may leave a port in TIME_WAIT for a minute.
NAMES_PER_SECOND = 100
#: The relay repeats its reports, so the excess is only delayed.
_MAX_WAITING = 65_536
_SHORTEST_PAUSE = 0.5
#: A pause is this many times as long as the batch before it.
_PAUSE_FACTOR = 9

_IN_USE = f"show table {config.STREAMS} data.conn_cur gt 0"
_ENTRY = re.compile(r"key=(\w+) .* gpt0=(\d+)")
_HEADING = re.compile(r"(0x[0-9a-f]+): \[.*?\] id=(\d+) ")
_UNANSWERED = re.compile(
    rf" backend={config.PROXY_PREFIX}(\S+) .* server=(\S+) .* status=-1 ",
    re.DOTALL,
)
_FORWARDED = re.compile(
    r" req\.st=MSG_DONE .* scb=\S+ flags=\S+ state=EST "
    r".* req=0x[^\n]* total=(\d+)",
    re.DOTALL,
)


class AbandonedRequests:
    """Takes the relay's reports, and acts on them in paced batches.

    ``excuse`` gets the worker, channel and server of each request that is
    about to be ended before its answer.
    """

    def __init__(
        self, directory: str, excuse: Callable[[int, str, str], None]
    ) -> None:
        self._excuse = excuse
        self._master = Master(directory)
        self._lock = threading.Lock()
        self._names: dict[str, None] = {}
        self.task = Task(
            "Ending abandoned requests",
            self._end_batch,
            spacing=_SHORTEST_PAUSE,
        )

    def add(self, names: Iterable[str]) -> None:
        with self._lock:
            if len(self._names) < _MAX_WAITING:
                self._names |= dict.fromkeys(names)
        self.task.trigger()

    def _end_batch(self) -> bool:
        size = int(NAMES_PER_SECOND * min(self.task.spacing, 10))
        with self._lock:
            names = set(itertools.islice(self._names, size))
            for name in names:
                del self._names[name]
        if not names:
            return False
        started = time.monotonic()
        with contextlib.suppress(Unavailable):
            processes = self._master.processes()
            for worker in (processes.worker, *processes.old_workers):
                if worker is not None:
                    with contextlib.suppress(Unavailable):
                        self._end_in(worker, names)
        spent = time.monotonic() - started
        self.task.spacing = max(_SHORTEST_PAUSE, spent * _PAUSE_FACTOR)
        return bool(self._names)

    def _end_in(self, worker: int, names: Collection[str]) -> None:
        master = self._master
        ids = {
            entry[2]
            for line in master.lines(worker, _IN_USE)
            if (entry := _ENTRY.search(line)) and entry[1] in names
        }
        if not ids:
            return
        streams = [
            heading.groups()
            for line in master.lines(worker, "show sess all")
            if (heading := _HEADING.match(line)) and heading[2] in ids
        ]
        for stream in streams:
            # A stream is ended by its address, which a later one may have
            # taken. So look again, as late as possible.
            details = master.ask(worker, f"show sess {stream[0]}")
            heading = _HEADING.match(details)
            request = _FORWARDED.search(details)
            same = heading and heading.groups() == stream
            if same and request and int(request[1]) <= MAX_REQUEST_BYTES:
                if server := _UNANSWERED.search(details):
                    self._excuse(worker, server[1], server[2])
                master.ask(worker, f"shutdown session {stream[0]}")
