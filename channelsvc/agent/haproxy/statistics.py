"""Reads HAProxy's counters and backend health, and keeps them over reloads."""

import collections
from collections.abc import Iterator, Mapping
import csv
import dataclasses
import re
import threading
import time

from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.master import Master, Processes
from channelsvc.agent.haproxy.observations import ServerObservations
from channelsvc.agent.haproxy.render import config, refusals, servers
from channelsvc.model.wire.report import BackendHealth

_REFUSAL = re.compile(r"key=([^|\s]+)\|(\w+) .*gpc0=(\d+)")

# Each column of "show stat" that is kept, as a kind and a label.
_COLUMNS = {
    **{f"hrsp_{n}xx": ("responses", f"{n}xx") for n in range(1, 6)},
    "econ": ("backend_errors", "connect"),
    "eresp": ("backend_errors", "response"),
    "wretr": ("backend_errors", "retry"),
    "wredis": ("backend_errors", "retry"),
}

_ANSWERS = [column for column in _COLUMNS if column.startswith("hrsp_")]

# What a server that tracks another's probes does not show itself.
_CHECK_COLUMNS = ("check_status", "check_code", "check_desc")

_EXCUSED = ("excused", "")
# How long HAProxy may take to count the error of a request that was ended.
_EXCUSE_SECONDS = 2

#: A channel's id, a kind and a label.
_Key = tuple[str, str, str]
_Row = dict[str, str]


@dataclasses.dataclass
class ChannelStatistics:
    """One channel on this host. Counters only grow while the agent runs."""

    active_requests: int = 0
    #: By class of status, such as ``2xx``. Includes refusals.
    responses: dict[str, int] = dataclasses.field(default_factory=dict)
    #: By ``refusals.Refusal.reason``.
    refused: dict[str, int] = dataclasses.field(default_factory=dict)
    #: By ``connect``, ``response`` or ``retry``.
    backend_errors: dict[str, int] = dataclasses.field(default_factory=dict)
    #: One for each undrained backend of the plan, in its order.
    backends: list[BackendHealth] = dataclasses.field(default_factory=list)
    #: For each backend likewise, one for each of its addresses.
    observations: list[list[ServerObservations]] = dataclasses.field(
        default_factory=list
    )


@dataclasses.dataclass
class Statistics:
    """All of a host's http channels."""

    channels: dict[str, ChannelStatistics]
    reloads: int
    old_workers: int


class StatisticsReader:
    """Adds up the workers' counters, since each worker starts from zero."""

    def __init__(self, master: Master) -> None:
        self._master = master
        self._totals = collections.Counter[_Key]()
        self._seen: dict[int, dict[_Key, int]] = {}
        # The servers whose latest connections all failed. Nothing else tells
        # the health of a channel's only server, unless the channel probes it.
        self._failing: set[tuple[str, str]] = set()
        self._observations: dict[tuple[str, str], ServerObservations] = {}
        # When each request was ended by us, by worker, channel and server.
        self._excuses: dict[tuple[int, str, str], list[float]] = {}
        self._excuses_lock = threading.Lock()

    def excuse(
        self, worker: int, channel_id: str, server: str, errors: int
    ) -> None:
        """Do not blame a server for a request that is about to be ended.

        HAProxy may count that as its error, and so a guest could make a
        healthy backend look dead. Any thread may call this.
        """
        with self._excuses_lock:
            times = self._excuses.setdefault((worker, channel_id, server), [])
            times += [time.monotonic()] * errors

    def collect(
        self, processes: Processes, channels: Mapping[str, HttpChannel]
    ) -> Statistics:
        """Read every worker. Channels that are left out are forgotten."""
        found = {each: ChannelStatistics() for each in channels}
        states: dict[tuple[str, str], _Row] = {}
        started = time.monotonic()
        workers = [*processes.old_workers]
        if processes.worker:
            workers.append(processes.worker)
        self._seen = {each: self._seen.get(each, {}) for each in workers}
        for worker in workers:
            counts = collections.Counter[_Key]()
            for channel_id, row in self._rows(worker):
                if row["svname"] != "BACKEND":
                    states[channel_id, row["svname"]] = row
                    self._observe(worker, channel_id, row)
                elif channel_id in found:
                    found[channel_id].active_requests += int(row["scur"])
                    for column, (kind, label) in _COLUMNS.items():
                        counts[channel_id, kind, label] += int(row[column])
                    excused = self._seen[worker].get(
                        (channel_id, *_EXCUSED), 0
                    )
                    counts[channel_id, *_COLUMNS["eresp"]] -= excused
            table = self._master.ask(worker, f"show table {refusals.TABLE}")
            for channel_id, reason, count in _REFUSAL.findall(table):
                counts[channel_id, "refused", reason] = int(count)
            for key, count in counts.items():
                if increase := _increase(self._seen[worker], key, count):
                    self._totals[key] += increase
        self._drop_excuses(started - _EXCUSE_SECONDS)
        for key, total in list(self._totals.items()):
            channel_id, kind, label = key
            if channel_id in found:
                getattr(found[channel_id], kind)[label] = total
            else:
                del self._totals[key]
        self._failing &= states.keys()
        faults = {
            server: _fault(row, server in self._failing)
            for server, row in states.items()
        }
        self._observations = {
            server: self._observations[server].checked(row)
            for server, row in states.items()
        }
        for channel_id, channel in channels.items():
            found[channel_id].observations = self._by_backend(channel)
            found[channel_id].backends = list(_health(channel, faults))
        return Statistics(found, processes.reloads, len(processes.old_workers))

    def _rows(self, worker: int) -> Iterator[tuple[str, _Row]]:
        answer = self._master.ask(worker, "show stat").removeprefix("# ")
        rows = {
            (row.get("pxname", ""), row.get("svname", "")): row
            for row in csv.DictReader(answer.splitlines())
            # A worker may end in the middle of its answer.
            if None not in row.values()
        }
        for (name, server), row in rows.items():
            if name.startswith(config.PROXY_PREFIX):
                channel_id = name.removeprefix(config.PROXY_PREFIX)
                probe = rows.get((servers.PROBES_PREFIX + channel_id, server))
                if probe:
                    row |= {column: probe[column] for column in _CHECK_COLUMNS}
                yield channel_id, row

    def _drop_excuses(self, before: float) -> None:
        with self._excuses_lock:
            self._excuses = {
                key: recent
                for key, times in self._excuses.items()
                if (recent := [each for each in times if each > before])
            }

    def _blame(self, worker: int, server: tuple[str, str], errors: int) -> int:
        """Return how many of a server's new errors have no excuse."""
        with self._excuses_lock:
            times = self._excuses.get((worker, *server), [])
            excused = min(errors, len(times))
            del times[:excused]
        seen, key = self._seen[worker], (server[0], *_EXCUSED)
        seen[key] = seen.get(key, 0) + excused
        return errors - excused

    def _observe(self, worker: int, channel_id: str, row: _Row) -> None:
        seen, server = self._seen[worker], (channel_id, row["svname"])
        at = time.monotonic()
        if (*server, "answers") not in seen:
            # HAProxy outlives the agent, so these counts may be of any age.
            at -= max(0, int(row["lastsess"] or 0))
        unreachable = _increase(seen, (*server, "failures"), int(row["econ"]))
        errors = _increase(seen, (*server, "errors"), int(row["eresp"]))
        unanswered = self._blame(worker, server, errors)
        answers = sum(int(row[column]) for column in _ANSWERS)
        # For a port backend the relay accepts, and closes if it fails.
        if unreachable or (unanswered and row["addr"] == "unix"):
            self._failing.add(server)
        if answered := _increase(seen, (*server, "answers"), answers):
            self._failing.discard(server)
        before = self._observations.get(server, ServerObservations())
        self._observations[server] = before.counted(
            answered, unreachable, unanswered, at
        )

    def _by_backend(
        self, channel: HttpChannel
    ) -> list[list[ServerObservations]]:
        known, unseen = servers.servers(channel), ServerObservations()
        return [
            [
                self._observations.get((channel.plan.id, server.name), unseen)
                for server in known
                if server.backend == backend
            ]
            for backend in channel.plan.undrained_backends
        ]


def _increase(seen: dict[_Key, int], key: _Key, count: int) -> int:
    """Note a worker's count, and return by how much it has grown."""
    before = seen.get(key, 0)
    seen[key] = max(before, count)
    return seen[key] - before


def _health(
    channel: HttpChannel, faults: Mapping[tuple[str, str], str]
) -> Iterator[BackendHealth]:
    """Yield each backend's health: good while any of its addresses is."""
    known = servers.servers(channel)
    for backend in channel.plan.undrained_backends:
        each = [
            faults.get((channel.plan.id, server.name), "")
            for server in known
            if server.backend == backend
        ] or ["its name has no usable address"]
        yield BackendHealth(
            host=backend.name,
            port=backend.port,
            healthy=not all(each),
            detail=each[0] if all(each) else "",
        )


def _fault(row: _Row, failing: bool) -> str:
    if row["status"] == "no check" and failing:
        return "connecting to it failed"
    if not row["status"].startswith("DOWN"):
        return ""
    # A fixed phrase of HAProxy's: the backend's own words are not passed on.
    code = row["check_code"]
    cause = row["check_desc"] or "down"
    return f"{cause} ({code})" if code else cause
