"""Ends the requests that HAProxy still holds for guests that have gone.

It destroys HAProxy's socket to the backend, which only that guest's connection
uses. HAProxy's own ``shutdown session`` names a stream by its address in
memory, which a neighbour's request may have taken by then. For a port
backend that socket leads to the relay, which is asked to hang up.
"""

from collections.abc import Callable, Collection, Iterator
import contextlib
import ipaddress
import itertools
import re
import threading
import time
from typing import NamedTuple

from channelsvc.agent.haproxy.master import Master, Unavailable
from channelsvc.agent.haproxy.render import config
from channelsvc.agent.sites import tcp_sockets
from channelsvc.background import Task, TryAgain
from channelsvc.relay.api import messages

NAMES_PER_SECOND = 100
#: The relay repeats its reports, so the excess is only delayed.
_MAX_WAITING = 65_536
_SHORTEST_PAUSE = 0.5
#: A pause is this many times as long as the batch before it.
_PAUSE_FACTOR = 9

_IN_USE = f"show table {config.STREAMS} data.conn_cur gt 0"
_ENTRY = re.compile(r"key=(\w+) .* gpt0=(\d+)")
HEADING = re.compile(r"(0x[0-9a-f]+): \[.*?\] id=(\d+) ")
_UNANSWERED = " req.st=MSG_DONE rsp.st=MSG_RPBEFORE "
# A whole request, none of which is left in the stream's buffer.
_FORWARDED = re.compile(
    rf"\n +backend={config.PROXY_PREFIX}(?P<channel>\S+) [^\n]* "
    r"addr=(?P<local>[0-9a-f.:]+|unix\S*)\n"
    r" +server=(?P<server>\S+) [^\n]* addr=(?P<peer>[0-9a-f.:]+|unix\S*)\n"
    r".* req\.st=MSG_DONE .*\n +req=0x(?:(?! o=).)* o=0 ",
    re.DOTALL,
)


class _Stream(NamedTuple):
    worker: int
    address: str
    id: str


class AbandonedRequests:
    """Takes the relay's reports, and acts on them in paced batches.

    ``excuse`` gets the worker, channel and server of each request that is
    about to be ended, and how many errors that will count as. ``reply`` gets
    what the relay is to be told.
    """

    def __init__(
        self,
        directory: str,
        excuse: Callable[[int, str, str, int], None],
        reply: Callable[[messages.DepartureReply], None],
    ) -> None:
        self._excuse, self._reply = excuse, reply
        self._master = Master(directory)
        self._lock = threading.Lock()
        #: None for a guest that has gone, and else what the relay has read.
        self._names: dict[str, int | None] = {}
        self.task = Task(
            "Ending abandoned requests",
            self._handle_batch,
            spacing=_SHORTEST_PAUSE,
        )

    def add(self, event: messages.Abandoned | messages.HalfClosed) -> None:
        with self._lock:
            if len(self._names) >= _MAX_WAITING:
                return
            if isinstance(event, messages.Abandoned):
                self._names |= dict.fromkeys(event.names)
            else:
                self._names |= event.bytes_read
        self.task.trigger()

    def _handle_batch(self) -> bool:
        size = int(NAMES_PER_SECOND * min(self.task.spacing, 10))
        with self._lock:
            batch = dict(itertools.islice(self._names.items(), size))
            for name in batch:
                del self._names[name]
        if not batch:
            return False
        started, unanswered, tunnelled = time.monotonic(), {}, []
        try:
            for name, stream in self._streams(batch):
                with contextlib.suppress(Unavailable):
                    if (bytes_read := batch[name]) is None:
                        if self._end(stream):
                            tunnelled.append(name)
                    elif _UNANSWERED in self._describe(stream):
                        unanswered[name] = bytes_read
        except OSError as error:
            raise TryAgain(f"cannot destroy a socket: {error}") from None
        finally:
            spent = time.monotonic() - started
            self.task.spacing = max(_SHORTEST_PAUSE, spent * _PAUSE_FACTOR)
            if unanswered:
                self._reply(messages.Unanswered(unanswered))
            if tunnelled:
                self._reply(messages.EndRequests(tuple(tunnelled)))
        return bool(self._names)

    def _streams(self, names: Collection[str]) -> list[tuple[str, _Stream]]:
        found: list[tuple[str, _Stream]] = []
        with contextlib.suppress(Unavailable):
            processes = self._master.processes()
            for worker in (processes.worker, *processes.old_workers):
                if worker is not None:
                    with contextlib.suppress(Unavailable):
                        found += self._streams_in(worker, names)
        return found

    def _streams_in(
        self, worker: int, names: Collection[str]
    ) -> Iterator[tuple[str, _Stream]]:
        by_id = {
            stream_id: name
            for stream_id, name in names_by_stream(
                self._master, worker
            ).items()
            if name in names
        }
        if by_id:
            for line in self._master.lines(worker, "show sess all"):
                if (heading := HEADING.match(line)) and heading[2] in by_id:
                    yield by_id[heading[2]], _Stream(worker, *heading.groups())

    def _describe(self, stream: _Stream) -> str:
        """Return nothing once the stream has ended."""
        text = self._master.ask(stream.worker, f"show sess {stream.address}")
        heading = HEADING.match(text)
        return text if heading and heading[2] == stream.id else ""

    def _end(self, stream: _Stream) -> bool:
        """End a stream whose request is whole; say if the relay has to."""
        if not (request := _FORWARDED.search(self._describe(stream))):
            return False
        if not request["peer"].startswith("unix"):
            self._destroy_socket(stream, request)
            return False
        self._excuse(stream.worker, request["channel"], request["server"], 1)
        return True

    def _destroy_socket(self, stream: _Stream, request: re.Match[str]) -> None:
        """Do so only if the backend has acknowledged all of the request."""
        ends = _address(request["local"]), _address(request["peer"])
        with tcp_sockets.Table() as table:
            found = table.find(*ends)
            if found is None or found.unacknowledged:
                return
            # This shows that the stream had the socket when it was found. It
            # also makes HAProxy run, and write what it had no room for.
            details = self._describe(stream)
            again = _FORWARDED.search(details)
            same = again and again.groups() == request.groups()
            if same and table.find(*ends) == found:
                # HAProxy counts a reset before the answer as two errors.
                errors = 2 if _UNANSWERED in details else 1
                channel_id, server = request.group("channel", "server")
                self._excuse(stream.worker, channel_id, server, errors)
                table.destroy(found)


def names_by_stream(master: Master, worker: int) -> dict[str, str]:
    """Return the relay's name for each busy connection, by its stream's id."""
    return {
        entry[2]: entry[1]
        for line in master.lines(worker, _IN_USE)
        if (entry := _ENTRY.search(line))
    }


def _address(text: str) -> tcp_sockets.Address:
    address, _, port = text.rpartition(":")
    return ipaddress.ip_address(address), int(port)
