"""Keeps SQL in step with Neutron by polling. Notifications are optional.

The load on Neutron follows from the number of networks, and not of agents.
"""

from collections.abc import Callable, Iterable
import dataclasses
import itertools
import time

from channelsvc.conductor.sync.inventory_sync import Fingerprint, InventorySync
from channelsvc.db.engine import Database
from channelsvc.db.intent import port_backends
from channelsvc.db.observed import guest_ports, inventory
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

    def __post_init__(self) -> None:
        self._versions: dict[str, object] | None = None
        self._surveyed_at: float | None = None
        # Ordered sets of networks to read. A step serves both, so neither a
        # first copy of the cloud nor a busy one starves the other.
        self._urgent: dict[str, None] = {}
        self._backlog: dict[str, None] = {}
        self._fingerprints: dict[str, Fingerprint] = {}
        self._backends: dict[str, tuple[str, bytes] | None] = {}
        self._backends_at = 0.0

    def reset(self) -> None:
        """Forget what was copied, since another conductor now leads."""
        self._versions = self._surveyed_at = None

    def step(self) -> bool:
        """Read a batch from each queue; tell whether more is waiting."""
        now = self.clock()
        last = self._surveyed_at
        if last is None or not 0 <= now - last < self.poll_interval:
            self._survey(now)
            self._surveyed_at = now
        elif not self._urgent:
            # These got their first binding since the last poll.
            self._queue_bound(now - 2 * self.poll_interval)
        if not 0 <= now - self._backends_at < BACKEND_INTERVAL:
            self._backends_at = now
            self._survey_backends()
        for queue in self._urgent, self._backlog:
            if batch := list(itertools.islice(queue, neutron_api.BATCH)):
                self._read(queue, batch)
        return bool(self._urgent or self._backlog)

    def _survey(self, now: float) -> None:
        versions = self.source.survey()
        with self.database.reading() as connection:
            stored = set(inventory.network_ids(connection))
            idle = inventory.network_ids(
                connection, False, now - self.idle_poll_interval
            )
        missing = [key for key in versions if key not in stored]
        if self._versions is None:
            _extend(self._backlog, [*missing, *versions])
        else:
            _extend(self._backlog, [*missing, *idle])
            known = self._versions
            _extend(
                self._urgent,
                (key for key in versions if versions[key] != known.get(key)),
            )
        # Reading each of these confirms whether it is really gone.
        _extend(self._urgent, stored - versions.keys())
        self._queue_bound(None)
        self._versions = versions
        for key in self._fingerprints.keys() - versions.keys():
            del self._fingerprints[key]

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

    def _queue_bound(self, read_before: float | None) -> None:
        with self.database.reading() as connection:
            due = inventory.network_ids(connection, True, read_before)
        _extend(self._urgent, due)

    def _read(self, queue: dict[str, None], batch: list[str]) -> None:
        for key in batch:
            self._urgent.pop(key, None)
            self._backlog.pop(key, None)
        try:
            reading = self.sync.copy_each(batch, self._fingerprints)
        except Exception:
            # Requeue it last, so that a batch which always fails blocks no
            # other.
            _extend(queue, batch)
            raise
        if self._versions is not None:
            # The next survey then takes these for changed, and queues them.
            self._versions |= dict.fromkeys(reading.failed)


def _extend(queue: dict[str, None], network_ids: Iterable[str]) -> None:
    queue.update(dict.fromkeys(network_ids))
