"""Keeps SQL in step with Neutron by polling. Notifications are optional.

The leader follows the list of networks, and every conductor the ports of its
share of them. The load on Neutron does not depend on the number of agents.
"""

from collections.abc import Callable, Iterable, Mapping
import dataclasses
import itertools
import math
import time

from channelsvc.conductor.sync.inventory_sync import Fingerprint, InventorySync
from channelsvc.conductor.sync.port_tracker import PortTracker
from channelsvc.conductor.sync.share import ALONE, Share
from channelsvc.db.engine import Database
from channelsvc.db.intent import port_backends
from channelsvc.db.observed import guest_ports, inventory, marks
from channelsvc.inventory import neutron, neutron_api

#: Seconds between looks at the ports that are channels' backends. Neutron
#: sends no notification when a live migration moves one.
BACKEND_INTERVAL = 2.0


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

    def __post_init__(self) -> None:
        self._share = ALONE
        self._ports = PortTracker(self.source, self.changed_since_margin)
        self._versions: dict[str, object] | None = None
        self._surveyed_at: float | None = None
        self._failing_since: float | None = None
        # The networks of this share that hosts serve, and how many all have.
        self._served: set[str] = set()
        self._served_in_all = 0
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

    def step(self) -> bool:
        """Serve a batch from each queue; tell whether more is waiting."""
        now = self.clock()
        try:
            self._take_share(self.share())
            if self._share.fraction:
                self._fill_queues(now)
                self._serve_queues()
        except Exception:
            self._failing_since = self._failing_since or now
            raise
        self._failing_since = None
        return bool(self._urgent or self._backlog or self._to_compare)

    def _take_share(self, share: Share) -> None:
        if share == self._share:
            return
        self._share, self._surveyed_at = share, None
        self._served = {key for key in self._served if key in share}
        self._ports.keep_only(self._served)
        if not share.leads:
            # The next leader begins by reading every network.
            self._versions = None
            for queue in self._urgent, self._backlog, self._to_compare:
                for key in [key for key in queue if key not in share]:
                    del queue[key]

    def _fill_queues(self, now: float) -> None:
        last = self._surveyed_at
        if last is None or not 0 <= now - last < self.poll_interval:
            self._survey(now)
            self._surveyed_at = now
        elif not (self._urgent or self._to_compare):
            self._queue_newly_served(now - 2 * self.poll_interval)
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

    def _survey(self, now: float) -> None:
        versions = self.source.survey() if self._share.leads else None
        with self.database.reading() as connection:
            stored = inventory.summaries(connection)
            stale = marks.STALE.every(connection)
        if versions is not None:
            self._queue_changed_networks(versions, stored)
        for key in self._fingerprints.keys() - stored.keys():
            del self._fingerprints[key]
        mine = {key: stored[key] for key in stored if key in self._share}
        self._served = {key for key in mine if mine[key].served}
        self._served_in_all = sum(each.served for each in stored.values())
        self._ports.keep_only(self._served)
        audit = self.audit_rate * self.poll_interval * self._share.fraction
        due = self._ports.poll(now, audit)
        _extend(self._urgent, due.read)
        for key, copy in mine.items():
            if key in stale or (copy.served and not self._tracks(key, copy)):
                self._urgent[key] = None
            elif not copy.served and (
                copy.read_at < now - self.idle_poll_interval
            ):
                self._backlog[key] = None
        _extend(
            self._to_compare, (x for x in due.compare if x not in self._urgent)
        )

    def _tracks(self, network_id: str, copy: inventory.Summary) -> bool:
        """Tell whether SQL has the copy whose ports' revisions are tracked.

        Another read may have replaced it, or a restored backup.
        """
        own = self._fingerprints.get(network_id)
        return (
            network_id in self._ports
            and own is not None
            and own.digest == copy.digest
        )

    def _queue_changed_networks(
        self,
        versions: dict[str, object],
        stored: Mapping[str, inventory.Summary],
    ) -> None:
        _extend(self._backlog, (key for key in versions if key not in stored))
        if (known := self._versions) is None:
            _extend(self._backlog, versions)
            changed = [key for key in stored if stored[key].served]
        else:
            changed = [x for x in versions if versions[x] != known.get(x)]
        _extend(self._urgent, changed)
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

    def _queue_newly_served(self, read_before: float) -> None:
        """Read the networks that got their first binding since the last poll.

        One with a recent copy waits for the next poll, and so does one that an
        unbinding hides from the count.
        """
        with self.database.reading() as connection:
            if inventory.count_served(connection) == self._served_in_all:
                return
            served = inventory.network_ids(connection, bound=True)
            new = inventory.versions(
                connection,
                (
                    x
                    for x in served
                    if x not in self._served and x in self._share
                ),
            )
        self._served_in_all = len(served)
        self._served.update(new)
        _extend(self._urgent, (x for x in new if new[x].read_at < read_before))

    def _read(self, queue: dict[str, None], batch: list[str]) -> None:
        for key in batch:
            for each in self._urgent, self._backlog, self._to_compare:
                each.pop(key, None)
        try:
            reading = self.sync.copy_each(batch, self._fingerprints)
        except Exception:
            # Requeue it last, so that a batch which always fails blocks no
            # other.
            _extend(queue, batch)
            raise
        # A network that is served and not tracked is read at every poll.
        self._ports.forget(x for x in batch if x not in reading.revisions)
        for key, ports in reading.revisions.items():
            if key in self._served:
                self._ports.record(key, ports)
        if self._versions is not None:
            # The next survey then takes these for changed, and queues them.
            self._versions |= dict.fromkeys(reading.failed)


def _first_batch(queue: dict[str, None]) -> list[str]:
    return list(itertools.islice(queue, neutron_api.BATCH))


def _extend(queue: dict[str, None], network_ids: Iterable[str]) -> None:
    queue.update(dict.fromkeys(network_ids))
