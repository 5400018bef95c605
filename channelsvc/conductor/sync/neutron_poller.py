"""Keeps SQL in step with Neutron by polling. Notifications are optional.

The leader follows the list of networks, and every conductor the ports of its
share of them. The load on Neutron does not depend on the number of agents.
"""

from collections.abc import Callable, Iterable
import dataclasses
import itertools
import math
import time

from channelsvc.background import DirtySet
from channelsvc.conductor.sync.change_feed import ChangeFeed, Changes
from channelsvc.conductor.sync.inventory_sync import Fingerprint, InventorySync
from channelsvc.conductor.sync.port_tracker import PortTracker
from channelsvc.conductor.sync.share import ALONE, Share
from channelsvc.conductor.sync.stored_networks import StoredNetworks
from channelsvc.db.engine import Database
from channelsvc.db.intent import port_backends
from channelsvc.db.observed import guest_ports, inventory, marks, members
from channelsvc.inventory import neutron, neutron_api

#: Seconds between looks at the ports that are channels' backends. Neutron
#: sends no notification when a live migration moves one.
BACKEND_INTERVAL = 2.0

# The version of a network that only a count of addresses has named.
_UNLISTED = object()


@dataclasses.dataclass
class NeutronPoller:
    #: Seconds between steps.
    interval = 1.0

    source: neutron.NeutronInventory
    database: Database
    sync: InventorySync
    poll_interval: float
    idle_poll_interval: float
    clock: Callable[[], float] = time.time
    #: Ports a second that all conductors read although they seem unchanged.
    audit_rate: float = math.inf
    changed_since_margin: float = 0
    share: Callable[[], Share] = lambda: ALONE
    #: See :class:`ChangeFeed`.
    unbroken_flow: Callable[[], str | None] = lambda: None

    def __post_init__(self) -> None:
        #: How polls find changes, as of the last step that succeeded.
        self.method: members.State = "standby"
        self._method: members.State = "standby"
        self._share = ALONE
        self._feed = ChangeFeed(
            self.source, self.changed_since_margin, self.unbroken_flow
        )
        self._ports = PortTracker(self.source)
        self._stored = StoredNetworks(self.database)
        self._versions: dict[str, object] | None = None
        self._poll = _Timer()
        self._full_listing = _Timer()
        self._failing_since: float | None = None
        # This share: the networks that hosts serve, and when each other one
        # was read.
        self._served: set[str] = set()
        self._idle: dict[str, float] = {}
        # Networks whose copy in SQL may not be the one that is tracked.
        self._unchecked: set[str] = set()
        self._notified = DirtySet[tuple[str, float]]()
        # Ordered sets of networks to read. A step serves both, so neither a
        # first copy of the cloud nor a busy one starves the other.
        self._urgent: dict[str, None] = {}
        self._backlog: dict[str, None] = {}
        # Networks to read only if their ports' revisions have changed.
        self._to_compare: dict[str, None] = {}
        self._fingerprints: dict[str, Fingerprint] = {}
        self._backends: dict[str, tuple[str, bytes] | None] = {}
        self._backends_at = 0.0

    def failing_for(self) -> float:
        """Return the seconds for which every step has failed."""
        since = self._failing_since
        return 0 if since is None else self.clock() - since

    def notified(self, network_ids: Iterable[str]) -> None:
        """See that networks are read after now, whoever's share they are.

        Any thread may call this.
        """
        if self._share.fraction:
            now = self.clock()
            self._notified.add((key, now) for key in network_ids)

    def step(self) -> bool:
        """Serve a batch from each queue; tell whether more is waiting."""
        now = self.clock()
        try:
            self._take_share(self.share())
            if self._share.fraction:
                self._fill_queues(now)
                self._serve_queues()
                self.method = self._method
        except Exception:
            self._failing_since = self._failing_since or now
            raise
        self._failing_since = None
        return bool(self._urgent or self._backlog or self._to_compare)

    def _take_share(self, share: Share) -> None:
        if share == self._share:
            return
        self._share, self._poll = share, _Timer()
        self._feed.doubt_notifications()
        self._sort(self._stored.summaries)
        if not share.leads:
            # The next leader begins by reading every network.
            self._versions = None
        if not share.fraction:
            self.method = "standby"
            for queue in self._urgent, self._backlog, self._to_compare:
                queue.clear()

    def _fill_queues(self, now: float) -> None:
        if self._poll.is_due(now):
            self._survey(now)
            # If listing takes most of the interval, reads still get half.
            spent = self.clock() - now
            self._poll.set(now, max(self.poll_interval, 2 * spent))
        elif not (self._urgent or self._to_compare):
            # One with a recent copy waits for the next poll.
            old = now - 2 * self.poll_interval
            stored = self._stored.summaries
            newly_served = self._sort(self._stored.refresh())
            _extend(
                self._urgent,
                (x for x in newly_served if stored[x].read_at < old),
            )
        if self._share.leads and not (
            0 <= now - self._backends_at < BACKEND_INTERVAL
        ):
            self._backends_at = now
            self._survey_backends()

    def _serve_queues(self) -> None:
        if batch := _first_batch(self._to_compare):
            _extend(self._urgent, self._ports.compare(batch))
            for key in batch:
                del self._to_compare[key]
        for queue in self._urgent, self._backlog:
            if batch := _first_batch(queue):
                self._read(queue, batch)

    def _sort(self, network_ids: Iterable[str]) -> list[str]:
        """File each as served, idle or another's; return the newly served."""
        newly_served = []
        for key in network_ids:
            copy = self._stored.summaries.get(key)
            if copy is None:
                self._fingerprints.pop(key, None)
            read_at = self._idle.pop(key, 0.0)
            mine = copy is not None and key in self._share
            if copy and mine and copy.served:
                self._unchecked.add(key)
                if key not in self._served:
                    self._served.add(key)
                    newly_served.append(key)
                continue
            self._served.discard(key)
            self._to_compare.pop(key, None)
            self._ports.forget([key])
            if copy and mine:
                self._idle[key] = max(read_at, copy.read_at)
        return newly_served

    def _survey(self, now: float) -> None:
        in_full = self._full_listing.is_due(now)
        self._sort(self._stored.refresh(in_full))
        self._forget_replaced_copies()
        self._queue_notified()
        with self.database.reading() as connection:
            stale = marks.STALE.every(connection)
        audit = self.audit_rate * self.poll_interval * self._share.fraction
        audited = self._ports.audit(audit)
        is_large = len(audited) < len(self._ports.tracked) or (
            self._share.leads
            and len(self._stored.summaries) > neutron_api.PAGE
        )
        changes = self._feed.ask(now, self._share.leads) if is_large else None
        due = self._ports.due(changes)
        _extend(self._urgent, due.read)
        _extend(self._urgent, self._served - self._ports.tracked)
        _extend(self._urgent, (key for key in stale if key in self._share))
        _extend(self._urgent, audited)
        _extend(
            self._to_compare, (x for x in due.compare if x not in self._urgent)
        )
        old = now - self.idle_poll_interval
        _extend(self._backlog, (x for x, at in self._idle.items() if at < old))
        if self._share.leads:
            self._survey_networks(None if in_full else changes)
        self._feed.advance(now, changes)
        if in_full:
            self._full_listing.set(now, self.idle_poll_interval)
        if changes:
            self._method = (
                "notifications" if changes.notified else "changed_since"
            )
        else:
            self._method = "revisions" if is_large else "whole"

    def _forget_replaced_copies(self) -> None:
        """Track only the copies that SQL has, and this conductor made.

        Another read may have replaced one, or a restored backup.
        """
        for key in self._unchecked & self._served:
            own = self._fingerprints.get(key)
            if own is None or own.digest != self._stored.summaries[key].digest:
                self._ports.forget([key])
        self._unchecked.clear()

    def _queue_notified(self) -> None:
        """Queue those whose read on demand has failed, or is still waiting."""
        notified = self._notified.take()
        try:
            with self.database.reading() as connection:
                read = inventory.versions(connection, {x for x, _ in notified})
        except Exception:
            self._notified.add(notified)
            raise
        _extend(
            self._urgent,
            (
                x
                for x, at in notified
                if x not in read or read[x].read_at <= at
            ),
        )

    def _survey_networks(self, changes: Changes | None) -> None:
        """Queue the networks that have come, gone or been revised."""
        stored, known = self._stored.summaries, self._versions
        if changes is None or known is None:
            versions = self.source.survey()
        else:
            versions = {
                key: known.get(key) or _UNLISTED for key in changes.addresses
            }
            versions |= changes.networks
        missing = versions.keys() - stored.keys()
        # It may be one of those in no project, which are never stored.
        _extend(
            self._backlog, (x for x in missing if versions[x] != _UNLISTED)
        )
        if known is None:
            _extend(self._backlog, versions)
            _extend(
                self._urgent, (key for key in stored if stored[key].served)
            )
        elif versions != known:
            _extend(
                self._urgent,
                (x for x in versions if versions[x] != known.get(x)),
            )
        # Reading each of these confirms whether it is really gone.
        _extend(self._urgent, stored.keys() - versions.keys())
        self._versions = versions

    def _survey_backends(self) -> None:
        """Read first the networks of backends that have moved or changed."""
        with self.database.reading() as connection:
            port_ids = port_backends.port_ids(connection)
            stored = guest_ports.get_many(connection, port_ids)
        listed = self.source.survey_ports(port_ids)
        before, self._backends = (
            self._backends,
            {key: listed.get(key) for key in port_ids},
        )
        changed = [
            listed[key][0] if key in listed else stored[key].network_id
            for key in listed.keys() | stored.keys()
            if key not in before or before[key] != listed.get(key)
        ]
        self._urgent = dict.fromkeys(changed) | self._urgent

    def _read(self, queue: dict[str, None], batch: list[str]) -> None:
        started = self.clock()
        urgent = [key for key in batch if key in self._urgent]
        for key in batch:
            for each in self._urgent, self._backlog, self._to_compare:
                each.pop(key, None)
        try:
            reading = self.sync.copy_each(batch, self._fingerprints)
        except Exception:
            # Requeue it last, so that a batch which always fails blocks no
            # other.
            _extend(queue, batch)
            _extend(self._urgent, urgent)
            raise
        # A network that is served and not tracked is read at every poll.
        self._ports.forget(x for x in batch if x not in reading.revisions)
        for key, ports in reading.revisions.items():
            if key in self._served:
                self._feed.check_for_a_miss(self._ports.record(key, ports))
                self._unchecked.add(key)
        self._idle |= dict.fromkeys(self._idle.keys() & batch, started)
        if self._versions is not None:
            # The next survey then takes these for changed, and queues them.
            self._versions |= dict.fromkeys(reading.failed)


class _Timer:
    """Due at first, when its time has passed, and if the clock is set back."""

    _began = _ends = -math.inf

    def set(self, now: float, seconds: float) -> None:
        self._began, self._ends = now, now + seconds

    def is_due(self, now: float) -> bool:
        return not self._began <= now < self._ends


def _first_batch(queue: dict[str, None]) -> list[str]:
    return list(itertools.islice(queue, neutron_api.BATCH))


def _extend(queue: dict[str, None], network_ids: Iterable[str]) -> None:
    queue.update(dict.fromkeys(network_ids))
