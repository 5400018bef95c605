"""Fetches plans from the conductors, in background threads."""

import collections
from collections.abc import Callable, Collection, Iterable, Iterator
import contextlib
import dataclasses
import logging
import random
import time

from oslo_config import cfg

from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.background import Clock, DirtySet, Task
from channelsvc.batches import batches
from channelsvc.model.observed.metadata_port import HOST_PREFIX
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire.hint import Hint
from channelsvc.model.wire.plan import HostPlan, PlanRequest
from channelsvc.model.wire.report import MAX_CHECKED_ANCHORS
from channelsvc.relay.api.messages import RefreshRequest
from channelsvc.rpc import conductor as rpc

LOG = logging.getLogger(__name__)

#: Keeps messages, and the memory that reading them takes, small.
ANCHORS_PER_REQUEST = 128
#: For a first fetch of more. Reading a network takes 30 kB, and the heap keeps
#: the size of the largest answer. A later change may be a revocation, which
#: three times the requests would delay.
ANCHORS_PER_PART = 40
#: The most seconds for which resyncs are skipped. The last may have been
#: answered from a database node that lagged behind the one with the digest.
LONGEST_SKIP = 3600


@dataclasses.dataclass(eq=False, repr=False)
class Fetcher:
    """Fills the store on hints, for new sites, and periodically.

    It also has a network's callers read again when the relay meets an unknown
    one. ``on_refreshed`` gets those requests once their answers are in the
    store.
    """

    _conf: cfg.ConfigOpts
    _conductor: rpc.ConductorClient
    _store: PlanStore
    _host_anchors: Callable[[], set[str]]
    _on_refreshed: Callable[[list[RefreshRequest]], None]
    _clock: Clock = time.monotonic

    def __post_init__(self) -> None:
        self._anchors, self._networks = DirtySet[str](), DirtySet[str]()
        self._refresh_requests = DirtySet[RefreshRequest]()
        self._resync_at = self._clock()
        # The digest of the latest check that is yet to be acted on, and the
        # anchors that it covers.
        self._checked: collections.deque[tuple[str, frozenset[str]]]
        self._checked = collections.deque(maxlen=1)
        # A hash of the state in which the last resync began, and the anchors
        # for which that resync was sent a network.
        self._verified: int | None = None
        self._unsettled: set[str] = set()
        self._skip_until = self._clock()
        self._resyncing = False
        self._overtaking = DirtySet[str]()
        # Short at first, to retry a lost call soon; longer after a failure.
        self._timeout = rpc.TIMEOUT
        self.task = Task(
            "Fetching",
            self._fetch,
            clock=self._clock,
            expected=(rpc.Unavailable,),
        )
        # A refresh waits on Neutron, which must not hold up a revocation.
        self.refresh_task = Task(
            "Refreshing callers", self._refresh, clock=self._clock
        )
        # Nor must a resync, which a busy conductor may postpone for minutes.
        # Few hosts ever need this thread, so it starts on demand.
        self._overtake_task = Task("Fetching during a resync", self._overtake)

    def stop(self, timeout: float) -> None:
        """End the thread that it may have started by itself."""
        self._overtake_task.stop(timeout)

    def on_hint(self, hint: Hint) -> None:
        """Act on the part of a hint that concerns this host."""
        ours = self._all_anchors()
        for change in hint.changes:
            stored = self._store.networks.get(change.network_id)
            anchors = ours.intersection(change.anchors)
            if change.revision != stored.revision if stored else anchors:
                self._networks.add([change.network_id])
                self.fetch_anchors(anchors)
                if stored and self._resyncing and self._store.fresh:
                    self._overtaking.add([change.network_id])
                    self._overtake_task.trigger()
                    self._overtake_task.start()

    def fetch_anchors(self, anchors: Iterable[str]) -> None:
        self._anchors.add(anchors)
        self.task.trigger()

    def resync(self) -> None:
        """Check everything now, because hints may have been lost."""
        self._verified = None
        self._resync_at = self._clock()
        self.task.trigger()

    def check(self, reported: set[str]) -> bool:
        """Get a digest of the host's networks, and resync if it has changed.

        Return false if the conductors want a report.

        :param reported: the anchors that the conductors know of.
        """
        unreported = sorted(self._all_anchors() - reported)
        named = unreported[:MAX_CHECKED_ANCHORS]
        if digest := self._conductor.check(self._conf.host, named):
            self._checked.append((digest, frozenset(reported.union(named))))
            self.task.trigger()
        return digest is not None

    def request_refresh(self, request: RefreshRequest) -> None:
        self._refresh_requests.add([request])
        self.refresh_task.trigger()

    def _all_anchors(self) -> set[str]:
        anchors = self._host_anchors()
        if self._conf.agent.gateway:
            anchors.add(gateway_anchor(self._conf.host))
        return anchors

    def _fetch(self) -> None:
        anchors, networks = self._anchors.take(), self._networks.take()
        checked = self._checked.pop() if self._checked else None
        now = self._clock()
        resync_due = checked is not None or now >= self._resync_at
        state, skipped = None, set[str]()
        if resync_due:
            ours = self._all_anchors()
            with self._store.lock:
                held = self._store.revisions(self._store.networks)
            if checked and self._store.fresh:
                # Revisions count too, since a restore brings a digest back.
                state = hash(
                    (checked, frozenset(ours), frozenset(held.items()))
                )
                if state == self._verified and now < self._skip_until:
                    skipped = (ours & checked[1]) - self._unsettled - anchors
            if not skipped:
                self._skip_until = now + LONGEST_SKIP * random.uniform(0.5, 1)
            # After a check, the timer is only for when the next one fails.
            share = 1 if checked else random.uniform(0.8, 1)
            interval = self._conf.agent.resync_interval
            self._resync_at = self._clock() + interval * share
            anchors = ours - skipped
            networks |= held.keys() - self._store.networks_at(skipped)
        answered: set[str] = set()
        self._resyncing = resync_due
        try:
            if anchors or networks or not skipped:
                for part in self._parts(anchors, networks, resync_due):
                    answer = self._ask(*part, self._timeout)
                    answered.update(
                        *(each.anchors for each in answer.networks)
                    )
                    del answer  # Or two would be in memory at once.
        except Exception:
            self._resync_at, self._timeout = self._clock(), rpc.PLAN_TIMEOUT
            self._verified = None
            raise
        finally:
            self._resyncing = False
        self._timeout = rpc.TIMEOUT
        if resync_due:
            # A plan that leaves something out is sent at every resync, until a
            # conductor can read it. No revision changes when one can.
            self._verified, self._unsettled = state, answered & anchors
            self._store.mark_fresh()
            self._store.forget_siteless(self._all_anchors())
        self.task.trigger(self._resync_at - self._clock())

    def _overtake(self) -> None:
        # The usual fetch still follows the resync, and makes up for a failure.
        if networks := self._overtaking.take():
            with contextlib.suppress(rpc.Unavailable):
                self._ask([], networks, rpc.TIMEOUT)

    def _parts(
        self, anchors: set[str], networks: set[str], resync: bool
    ) -> Iterator[tuple[list[str], set[str]]]:
        """Split anchors and networks into what one request should hold."""
        gateway = gateway_anchor(self._conf.host)
        # Each of these stands for many networks. They share a request only in
        # a routine resync, when few of those have changed.
        shards, size = set(), ANCHORS_PER_REQUEST
        if not (resync and self._store.fresh):
            shards = {x for x in anchors if x.startswith(HOST_PREFIX)}
            if not self._store.fresh and len(anchors - shards) > size:
                size = ANCHORS_PER_PART
        for part in (
            *batches(anchors - shards, size),
            *batches(shards, 1),
        ):
            covered = self._store.networks_at(part)
            if gateway in part:
                covered |= networks - self._store.networks_at(anchors)
            networks = networks - covered
            yield part, covered
        if self._store.revisions(networks) or (resync and not anchors):
            yield [], networks

    def _ask(
        self,
        anchors: list[str],
        networks: Collection[str],
        timeout: float,
        refresh: bool = False,
    ) -> HostPlan:
        request = PlanRequest(
            host=self._conf.host,
            anchors=anchors,
            known=self._store.revisions(networks),
            refresh=list(networks) if refresh else [],
        )
        asked_at = self._clock()
        answer = self._conductor.get_plan(request, timeout)
        self._store.accept(answer, asked_at)
        return answer

    def _refresh(self) -> None:
        requests = sorted(
            self._refresh_requests.take(), key=lambda x: x.asked_at
        )
        wanted = {each.network_id: each for each in requests}
        if not (wanted and self._store.fresh):
            return
        try:
            answer = self._ask([], wanted, rpc.TIMEOUT, refresh=True)
        except rpc.Unavailable as error:
            # The callers are told to retry, and the relay asks again.
            LOG.debug("Cannot refresh %s: %s", ", ".join(wanted), error)
            return
        self._on_refreshed(
            [wanted[each] for each in answer.refreshed if each in wanted]
        )
