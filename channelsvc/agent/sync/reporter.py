"""Sends the conductors this host's heartbeats and its bindings' statuses."""

from collections.abc import Callable, Iterable
import contextlib
import dataclasses
import functools
import itertools
import logging
import math
import random
import threading
import time

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.agent.status import SERVING, Status
from channelsvc.agent.sync.heartbeat import Heartbeat, Schedule
from channelsvc.agent.sync.traffic import Operations, Traffic
from channelsvc.background import Clock, DirtySet, Task, TryAgain
from channelsvc.host.token_bucket import TokenBucket
from channelsvc.model.observed.agent import MISSED_REPORTS
from channelsvc.model.wire.report import (
    SUMMARISED_FROM,
    BackendHealth,
    BindingReport,
    Report,
    Usage,
)
from channelsvc.rpc import conductor as rpc

LOG = logging.getLogger(__name__)

#: The most bindings in one interval that are reported only for their usage or
#: health. Each costs a write in the database; the longest overdue go first.
USAGE_PER_INTERVAL = 100
#: A binding's operation is reported at once this many times in a row, and
#: then once in an interval. Further changes wait their turn with usage.
OPERATION_BURST = 6
#: With a shorter ``report_interval``, heartbeats would be stored too late.
LEAST_HEARTBEAT_INTERVAL = 3
#: The most seconds of waiting after a lost report, however large the fleet.
LONGEST_PAUSE = 30

_UNUSED = Usage()
_USAGE_FIELDS = set(Usage.model_fields)
_REPORT_FIELDS = set(BindingReport.model_fields)


@dataclasses.dataclass(eq=False, repr=False)
class Reporter:
    """Sends differences, and everything when the conductors ask for it."""

    _conf: cfg.ConfigOpts
    _conductor: rpc.ConductorClient
    _anchors: Callable[[], set[str]]
    _on_recovery: Callable[[], None]
    _clock: Clock = time.monotonic
    #: While it is false, the conductors must find this host silent.
    working: Callable[[], bool] = lambda: True
    #: Called when the conductors, which may have lost it, have the whole host.
    on_full_report: Callable[[], None] = lambda: None
    #: Takes the reported anchors, and tells whether a conductor has confirmed
    #: that it has every report. Without it, reports are sent periodically.
    check: Callable[[set[str]], bool] | None = None

    def __post_init__(self) -> None:
        #: Set once a conductor has taken the first report.
        self.reported = threading.Event()
        self._version = options.version()
        self._lock = threading.Lock()
        self._statuses: dict[str, Status] = {}
        self._by_network: dict[str, tuple[str, ...]] = {}
        self._changed = DirtySet[str]()
        self._started = self._report_lost = False
        self._full = True
        # Whether the last full report was large enough to be summarised.
        self._large = False
        # Seconds added to the interval: as requested, and as last used.
        self._extra_interval = self._used_extra = 0
        self._heartbeats_taken = False
        # Until then, checks stand in for the periodic reports.
        self._excused_until = -math.inf
        self.heartbeat = Heartbeat(
            self._cast_heartbeat, self._check, self._clock
        )
        self._sent_anchors: set[str] = set()
        self._traffic = Traffic({}, {})
        self._unsent_usage: dict[str, None] = {}  # A set that keeps order.
        self._operations = Operations({}, {})
        self._health: dict[str, list[BackendHealth]] = {}
        self._allowances: dict[str, TokenBucket] = {}
        self._postponed = DirtySet[str]()
        self._report_at = self._clock()
        # When its own thread is next due to run, at the latest.
        self._run_at = math.inf
        self.task = Task(
            "Reporting", self._report, spacing=0.02, clock=self._clock
        )

    @property
    def interval(self) -> int:
        """Seconds between reports, which conductors may lengthen."""
        return int(self._conf.agent.report_interval) + self._extra_interval

    def begin(self) -> None:
        """Start reporting, now that every binding has a status."""
        if not self._started:
            self._started = True
            self.task.trigger()

    def networks(self) -> set[str]:
        """Return the networks that have any status."""
        with self._lock:
            return set(self._by_network)

    def update(self, network_id: str, statuses: Iterable[Status]) -> None:
        """Replace the statuses of a network's bindings."""
        new = {status.id: status for status in statuses}
        with self._lock:
            changed = set(self._by_network.pop(network_id, ())) - new.keys()
            for binding_id in changed:
                del self._statuses[binding_id]
            for binding_id, status in new.items():
                before = self._statuses.get(binding_id)
                if status != before:
                    _log(network_id, before, status)
                    self._statuses[binding_id] = status
                    changed.add(binding_id)
            if new:
                self._by_network[network_id] = tuple(
                    self._statuses[x].id for x in new
                )
        if changed:
            self._changed.add(changed)
            self.task.trigger()

    def update_traffic(self, now: Traffic) -> None:
        """Take a new sample of usage and health, from one thread."""
        before, candidates = self._traffic, set(now.usage)
        if now.partial:
            now = Traffic(
                before.usage | now.usage if now.usage else before.usage,
                now.health,
            )
        else:
            candidates.update(before.usage)
        self._traffic, self._health = now, now.health
        self._unsent_usage |= dict.fromkeys(self._postponed.take())
        if now.health != before.health:
            # One guest can change the health that all of a channel's show.
            self._unsent_usage |= dict.fromkeys(
                status.id
                for status in self.statuses()
                if now.health.get(status.channel_id)
                != before.health.get(status.channel_id)
            )
        for binding_id in candidates:
            if now.usage.get(binding_id) != before.usage.get(binding_id):
                self._unsent_usage.setdefault(binding_id)
        due = list(itertools.islice(self._unsent_usage, USAGE_PER_INTERVAL))
        for binding_id in due:
            del self._unsent_usage[binding_id]
        self._changed.add(due)
        self.task.trigger()

    def update_operations(
        self, now: Operations, health: dict[str, list[BackendHealth]]
    ) -> None:
        """Take a new sample of what gets through, from one thread."""
        before, self._operations, self._health = self._operations, now, health
        if now == before:
            return
        at, cost = self._clock(), self.interval
        self._allowances = {
            key: each
            for key, each in self._allowances.items()
            if each.full_at > at
        }
        for status in self.statuses():
            ids = status.id, status.channel_id
            if now.of(*ids) == before.of(*ids):
                continue
            allowance = self._allowances.setdefault(status.id, TokenBucket())
            if allowance.take(cost, at, OPERATION_BURST * cost):
                self._changed.add([status.id])
                self.task.trigger()
            else:
                self._postponed.add([status.id])

    def status(self, binding_id: str) -> Status | None:
        return self._statuses.get(binding_id)

    def statuses(self) -> list[Status]:
        with self._lock:
            return list(self._statuses.values())

    def _report(self) -> None:
        if not self._started:
            return
        if not self.working():
            raise TryAgain("the agent no longer applies changes")
        # Statuses first, so that none arrives ahead of its site's anchor.
        changed = self._changed.take()
        with self._lock:
            # Conductors begin to summarise a host only at a full report.
            if not self._large and len(self._statuses) >= SUMMARISED_FROM:
                self._full = True
            if self._full:
                self._large = len(self._statuses) >= SUMMARISED_FROM
            ids = set(self._statuses) if self._full else changed
            statuses = {each: self._statuses.get(each) for each in ids}
        anchors = self._anchors()
        due = self._full or self._clock() >= self._next_report()
        if due or changed or anchors != self._sent_anchors:
            # A new interval holds only once a report has announced it.
            self._report_at = self._clock() + self.interval
            self._send(statuses, anchors)
        self._run_at = self._next_report()
        self.task.trigger(self._run_at - self._clock())

    def _next_report(self) -> float:
        return max(self._report_at, self._excused_until)

    @property
    def _check_interval(self) -> float:
        """The most whole intervals in which a check ends before a resync."""
        agent = self._conf.agent
        count = (agent.resync_interval - rpc.TIMEOUT) // agent.report_interval
        usable = self.check and count >= 1
        return count * agent.report_interval if usable else math.inf

    def _excuse(self, since: float) -> None:
        if self._check_interval < math.inf:
            self._excused_until = since + self._check_interval + rpc.TIMEOUT

    def _check(self) -> bool:
        began = self._clock()
        if self._full or began > self._run_at + rpc.TIMEOUT:
            # A report is under way, or its thread is stuck. Only a receipt
            # can then prolong the heartbeats, but this one is still due.
            self._cast_heartbeat()
        elif self.check and self.working():
            with contextlib.suppress(rpc.Unavailable):
                if self.check(self._sent_anchors):
                    if self._excused_until > -math.inf:
                        self._excuse(began)
                    return True
        self._report_now()
        return False

    def _report_now(self) -> None:
        self._report_at, self._excused_until = self._clock(), -math.inf
        self.task.trigger()

    def _cast_heartbeat(self) -> None:
        try:
            if self.working():
                self._conductor.alive(self._conf.host)
        except rpc.Unavailable:
            # Hints may be lost too. The report that gets through makes up for
            # them, unless the fleet is too large for that.
            if not self._extra_interval:
                self._report_lost = True
                self._report_now()
            raise

    def _send(
        self, statuses: dict[str, Status | None], anchors: set[str]
    ) -> None:
        full, self._full = self._full, True  # Stays so if it cannot be made.
        self._excused_until = -math.inf
        before = set() if full else self._sent_anchors
        usual, sent_at = self._conf.agent.report_interval, self._clock()
        report = Report(
            host=self._conf.host,
            version=self._version,
            interval=usual if self._heartbeats_taken else self.interval,
            gateway=self._conf.agent.gateway,
            full=full,
            anchors=sorted(anchors - before),
            lost_anchors=sorted(before - anchors),
            bindings=[
                self.describe(each) for each in statuses.values() if each
            ],
            dropped_bindings=[key for key in statuses if not statuses[key]],
        )
        try:
            receipt = self._conductor.report(report)
        except rpc.Unavailable as error:
            # A whole fleet's full reports would keep a busy conductor busy.
            # It sees from the next heartbeat whether it needs this host's.
            self._full, self._sent_anchors = False, anchors
            self._report_lost, self._report_at = True, self._clock()
            pause = random.uniform(0, min(self._used_extra, LONGEST_PAUSE))
            raise TryAgain(error, pause) from None
        self._used_extra = self._extra_interval
        self._extra_interval = max(0, receipt.least_interval - usual)
        self._heartbeats_taken = (
            receipt.takes_heartbeats and usual >= LEAST_HEARTBEAT_INTERVAL
        )
        self._follow(sent_at, report.interval, receipt.behind)
        self._full, self._sent_anchors = receipt.send_full, anchors
        if full:
            self.on_full_report()
        if self._full:
            self.task.trigger()
        else:
            self.reported.set()
        # In a large fleet, so many resyncs at once would lose more reports.
        if self._report_lost and not self._extra_interval:
            self._on_recovery()
        self._report_lost = False

    def _follow(self, sent_at: float, announced: int, behind: bool) -> None:
        """Arrange to be heard again within the interval just announced."""
        if not self._heartbeats_taken:
            self._report_at = min(self._report_at, sent_at + announced)
            self.heartbeat.follow(sent_at, None)
            return
        usual, checks = self._conf.agent.report_interval, self._check_interval
        longest = usual + max(self._extra_interval, self._used_extra)
        duration = MISSED_REPORTS * longest
        if checks < math.inf:
            duration = max(duration, checks + MISSED_REPORTS * usual)
        if announced == usual and not behind:
            self._excuse(sent_at)
        self.heartbeat.follow(sent_at, Schedule(usual, checks, duration))

    def describe(self, status: Status) -> BindingReport:
        """Return what a report would say of a binding now."""
        cause: str = status.outcome.cause
        if not cause and status.outcome.state in ("serving", "partial"):
            operation = self._operations.of(status.id, status.channel_id)
            cause = operation.to_cause()
        counts = self._traffic.usage.get(status.id)
        # A full report has thousands at once, and the heap keeps that peak.
        # Validating would give each its own lists and set of field names.
        return BindingReport.model_construct(
            _REPORT_FIELDS,
            id=status.id,
            revision=status.revision,
            channel_revision=status.channel_revision,
            state=status.outcome.state,
            detail=status.outcome.detail,
            cause=cause,
            addresses=_as_list(status.addresses),
            usage=Usage.model_construct(_USAGE_FIELDS, **counts._asdict())
            if counts
            else _UNUSED,
            backends=self._health.get(status.channel_id, []),
        )


@functools.lru_cache(maxsize=16)
def _as_list(addresses: tuple[str, ...]) -> list[str]:
    return list(addresses)


def _log(network_id: str, before: Status | None, now: Status) -> None:
    previous, outcome = before.outcome if before else SERVING, now.outcome
    failing = ("partial", "failed")
    subject = f"Binding {now.id} on network {network_id}"
    if outcome.state in failing and outcome != previous:
        LOG.warning("%s: %s", subject, outcome.detail)
    elif outcome == SERVING and previous.state in failing:
        LOG.info("%s is served again", subject)
