"""Asks every HAProxy worker which of a channel's requests are under way."""

from collections.abc import Iterator
import contextlib
import csv
import re
import time
from typing import NamedTuple

from channelsvc.agent.haproxy import abandoned
from channelsvc.agent.haproxy.master import Master, Unavailable
from channelsvc.agent.haproxy.render import config
from channelsvc.host.token_bucket import TokenBucket

#: The longest that one search reads HAProxy's streams for, in seconds.
SEARCH_SECONDS = 1.5
# Searches may take this share of the time, after so many seconds of them.
_SHARE, _BURST_SECONDS = 0.1, 3.0

_SERVERS_ONLY = "4 -1"
_BACKEND = re.compile(r" +backend=(\S+) ")
_SERVER = re.compile(r" +server=(\S+) ")


class ServerLoad(NamedTuple):
    """One server of one worker."""

    name: str
    #: Empty for a port backend, which is reached through the relay.
    address: str
    #: None for the port that each guest dialled.
    port: int | None
    requests: int
    #: It is the newest worker's, and so gets new requests.
    current: bool


def loads(master: Master, channel_id: str) -> list[ServerLoad]:
    """Return a channel's servers, in old workers too.

    :raises Unavailable: if a worker is silent, since it may have requests.
    """
    processes = master.processes()
    if processes.worker is None:
        raise Unavailable("HAProxy has no worker")
    command = f"show stat {config.PROXY_PREFIX}{channel_id} {_SERVERS_ONLY}"
    found = []
    for worker in processes.worker, *processes.old_workers:
        answer, current = (
            master.ask(worker, command),
            worker == processes.worker,
        )
        if answer.startswith("# ") and answer.endswith("\n\n"):
            rows = csv.DictReader(answer.removeprefix("# ").splitlines())
            found += [_load(row, current) for row in rows]
        elif not answer.startswith("No such proxy") and (
            current or worker in master.processes().old_workers
        ):
            raise Unavailable(f"HAProxy's worker {worker} does not answer")
    return found


class BusyConnections:
    """Finds the servers that connections are using, from one thread at a time.

    A search has HAProxy write out every stream of every channel. So searches
    get only a share of the time, and beyond it the last one answers again.
    """

    def __init__(self, master: Master) -> None:
        self._master = master
        self._time = TokenBucket()
        #: By proxy, and then by the relay's name for a connection.
        self._found: dict[str, dict[str, str]] = {}

    def servers(self, channel_id: str) -> dict[str, str]:
        """Return each busy connection's server, by the relay's name for it.

        Those that are not found within ``SEARCH_SECONDS`` are left out.
        """
        began = time.monotonic()
        if self._time.full_at - began < _BURST_SECONDS / _SHARE:
            self._found = self._search_workers(began + SEARCH_SECONDS)
            self._time.reserve((time.monotonic() - began) / _SHARE, began, 0)
        return self._found.get(config.PROXY_PREFIX + channel_id, {})

    def _search_workers(self, deadline: float) -> dict[str, dict[str, str]]:
        processes = self._master.processes()
        found: dict[str, dict[str, str]] = {}
        # Oldest first: a drained backend's requests are with old workers.
        for worker in *processes.old_workers, processes.worker:
            if worker is not None and time.monotonic() < deadline:
                with contextlib.suppress(Unavailable):
                    for proxy, name, server in _search(
                        self._master, worker, deadline
                    ):
                        found.setdefault(proxy, {})[name] = server
        return found


def _load(row: dict[str, str], current: bool) -> ServerLoad:
    address, _, port = row["addr"].rpartition(":")
    return ServerLoad(
        row["svname"],
        address.strip("[]"),
        (int(port) or None) if address else None,
        int(row["scur"]),
        current,
    )


def _search(
    master: Master, worker: int, deadline: float
) -> Iterator[tuple[str, str, str]]:
    names = abandoned.names_by_stream(master, worker)
    name, proxy = None, ""
    for line in master.lines(worker, "show sess all") if names else ():
        if heading := abandoned.HEADING.match(line):
            if time.monotonic() > deadline:
                return
            name, proxy = names.get(heading[2]), ""
        elif backend := _BACKEND.match(line):
            proxy = backend[1]
        elif name and proxy and (server := _SERVER.match(line)):
            yield proxy, name, server[1]
