"""Keeps SQL in step with the static inventory file."""

from collections.abc import Callable, Mapping
import dataclasses
import time

from channelsvc.batches import batches
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db.engine import Database
from channelsvc.db.observed import inventory, marks
from channelsvc.inventory.static import StaticInventory
from channelsvc.model.observed.network import Network

#: Seconds between full comparisons, which repair a restored database.
RECHECK = 300.0
#: Seconds before a network that could not be stored is tried again.
RETRY = 10.0

_BATCH = 200


@dataclasses.dataclass
class FilePoller:
    #: Seconds between steps.
    interval = 0.25

    source: StaticInventory
    database: Database
    sync: InventorySync
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget what was copied, since another conductor now leads."""
        self._copied: Mapping[str, Network] = {}
        self._pruned = False
        self._retry_at = self.clock() + RETRY
        self._recheck_at = self.clock() + RECHECK

    def step(self) -> bool:
        if self.clock() >= self._recheck_at:
            self.reset()
        current, settled = self.source.current()
        if current is not self._copied:
            # An equal one may have been changed and changed back since the
            # last step, and a read on demand may have stored that change.
            changed = [
                x for x in current if current[x] is not self._copied.get(x)
            ]
            for batch in batches(changed, _BATCH):
                self.sync.copy_each(batch)
            self._copied, self._pruned = current, False
        if settled and not self._pruned:
            with self.database.reading() as connection:
                absent = set(inventory.network_ids(connection)) - set(current)
            self._pruned = all(
                not self.sync.copy_each(batch).absent
                for batch in batches(absent, _BATCH)
            )
        if self.clock() >= self._retry_at:
            with self.database.reading() as connection:
                stale = marks.STALE.every(connection)
            for batch in batches(stale, _BATCH):
                self.sync.copy_each(batch)
            self._retry_at = self.clock() + RETRY
        return False
