"""Copies networks from the inventory into SQL, and tells the agents."""

import collections
from collections.abc import Callable, Collection, Mapping, Sequence
import dataclasses
import hashlib
import logging
import threading
import time
from typing import Any, NamedTuple

from oslo_db import api as db_api
from oslo_db import exception as db_errors
import sqlalchemy as sa

from channelsvc import conf as options
from channelsvc.audit import Audit
from channelsvc.background import first_line
from channelsvc.batches import isolate_failures
from channelsvc.db import locks
from channelsvc.db.engine import FAILURES, Database
from channelsvc.db.intent import bindings, port_backends, resolution
from channelsvc.db.keys import KeysError
from channelsvc.db.observed import guest_ports, inventory, marks, networks
from channelsvc.db.tables import intent, observed
from channelsvc.inventory.source import (
    Copies,
    InventoryError,
    NetworkError,
    Reading,
    Source,
)
from channelsvc.model.intent.binding_resolution import BindingChanges
from channelsvc.model.observed import identity
from channelsvc.model.observed.network import Network
from channelsvc.model.wire.hint import Hint
from channelsvc.model.wire.plan import NetworkPlan
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)

#: A copy dated further ahead than this was made under a wrong clock.
_CLOCK_SKEW = 5.0
#: Seconds that a deletion is remembered. A read that takes longer adds no
#: network.
DELETION_MEMORY = 600.0

# What the bindings of a network say while it cannot be copied.
_OLD_COPY = "so guests are identified from an older copy of it"
_UNREAD = f"the inventory fails for this network, {_OLD_COPY}"
_UNSTORED = f"the network's latest state cannot be stored, {_OLD_COPY}"

#: Failures of what the conductor depends on, as opposed to bugs.
OUTAGES = (InventoryError, KeysError, *FAILURES)

#: For a transaction that may race with another conductor's.
retried = db_api.wrap_db_retry(
    retry_interval=0.05,
    max_retries=5,
    retry_on_deadlock=True,
    exception_checker=lambda error: isinstance(
        error, db_errors.DBDuplicateEntry
    ),
)


class Fingerprint(NamedTuple):
    """A hash of a source's answer, and the digest of the copy made from it."""

    fingerprint: bytes
    digest: str


@dataclasses.dataclass
class InventorySync:
    """Any conductor may copy any network at any time: the later read wins."""

    source: Source
    database: Database
    agents: AgentClient
    audit: Audit
    clock: Callable[[], float] = time.time
    release: str = dataclasses.field(default_factory=options.version)

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        # How many calls of `copy` are at work on each network.
        self._copying: collections.Counter[str] = collections.Counter()

    def copy(
        self,
        network_ids: Sequence[str],
        fingerprints: dict[str, Fingerprint] | None = None,
    ) -> Reading:
        """Bring networks up to date, and return what the source said.

        No transaction is open while the source is read. A network that cannot
        be read or stored keeps its copy, is marked as stale, and is returned
        in ``failed``.

        :raises NetworkError: if all of them fail in that way.
        :param fingerprints: those of earlier calls, which this one updates.
            A network whose fingerprint is the same again is skipped.
        """
        mine = collections.Counter(set(network_ids))
        with self._lock:
            self._copying += mine
        try:
            return self._copy(
                network_ids, {} if fingerprints is None else fingerprints
            )
        finally:
            with self._lock:
                self._copying -= mine

    def _copy(
        self, network_ids: Sequence[str], fingerprints: dict[str, Fingerprint]
    ) -> Reading:
        started = self.clock()
        with self.database.reading() as connection:
            versions = inventory.versions(connection, network_ids)
            stale = marks.STALE.get(connection, network_ids)
            previous = Copies(
                networks.documents(connection, network_ids),
                {
                    key: fingerprints[key].fingerprint
                    for key, version in versions.items()
                    if key in fingerprints
                    and fingerprints[key].digest == version.digest
                },
            )
        reading = self.source.read(network_ids, previous)
        found = {network.id: network for network in reading.networks}
        # An unchanged network keeps its last copy. That copy is parsed only if
        # an older read has overwritten it meanwhile, to put it back.
        digests = {key: versions[key].digest for key in reading.unchanged}

        def store(some: list[str]) -> None:
            digests.update(
                {x: self._digest(found[x]) for x in some if x in found}
            )
            hint, binding_changes = retried(self._write)(
                some,
                lambda key: found.get(key) or previous[key],
                {key: digests[key] for key in some if key in digests},
                set(reading.gone).intersection(some),
                started,
            )
            self.agents.notify(hint)
            self.audit.send_binding_changes(binding_changes)

        skipped = self._never_stored(reading.gone).union(reading.failed)
        unstored = isolate_failures(
            (key for key in network_ids if key not in skipped),
            store,
            self.raise_if_outage,
            stale,
        )
        reading = reading.without(unstored)
        self._mark_stale(reading, unstored, stale, started)
        for key, fingerprint in reading.fingerprints.items():
            fingerprints[key] = Fingerprint(fingerprint, digests[key])
        if reading.failed and not reading.answered():
            raise NetworkError(first_line(next(iter(reading.failed.values()))))
        return reading

    def copy_each(
        self,
        network_ids: Sequence[str],
        fingerprints: dict[str, Fingerprint] | None = None,
    ) -> Reading:
        """Like :meth:`copy`, but raise only in an outage."""
        try:
            return self.copy(network_ids, fingerprints)
        except NetworkError as error:
            return Reading(failed=dict.fromkeys(network_ids, error))

    def _never_stored(self, gone: Collection[str]) -> set[str]:
        """Return those that SQL lacks, and that no other read here may add.

        Any user can ask for such an id, so it must cost no write or lock.
        """
        with self._lock:
            alone = {key for key in gone if self._copying[key] == 1}
        if not alone:
            return alone
        # Only now, since a read that has ended may have stored one.
        with self.database.reading() as connection:
            return alone - inventory.versions(connection, alone).keys()

    def raise_if_outage(self, _: Exception) -> None:
        """Raise unless the database takes a write."""
        with self.database.writing() as connection:
            locks.lock_intent(connection)

    def _mark_stale(
        self,
        reading: Reading,
        unstored: Collection[str],
        before: Mapping[str, str],
        started: float,
    ) -> None:
        """Record which networks begin or cease to fail, and log it once."""
        mended = reading.answered().intersection(before)
        reasons = {
            x: _UNSTORED if x in unstored else _UNREAD for x in reading.failed
        }
        new = {x: reasons[x] for x in reasons if reasons[x] != before.get(x)}
        for key in new:
            error = reading.failed[key]
            LOG.error(
                "Cannot copy network %s: %s",
                key,
                first_line(error),
                exc_info=None if isinstance(error, OUTAGES) else error,
            )
        if not (mended or reasons):
            return

        def work(connection: sa.Connection, _: locks.Held) -> None:
            marks.STALE.remove(connection, mended)
            marks.STALE.put(connection, new)
            # Otherwise the poller would try them again at every step.
            due = inventory.versions(
                connection, networks.lock(connection, reasons)
            )
            older = (key for key in due if due[key].read_at < started)
            inventory.touch(connection, older, started)

        with self.database.reading() as connection:
            extent = locks.of_networks(connection, {*mended, *reasons})
        self.database.change_within(extent, work)

    def _write(
        self,
        network_ids: Sequence[str],
        found: Callable[[str], Network],
        digests: dict[str, str],
        gone: Collection[str],
        started: float,
    ) -> tuple[Hint, BindingChanges]:
        with self.database.reading() as connection:
            versions = inventory.versions(connection, digests)
            differing = _differing(digests, versions)
            extent = locks.of_networks(connection, [*differing, *gone])

        def record(key: str) -> inventory.NetworkRecord:
            # A copy that is put back lacks its ports' hosts. Its digest then
            # differs from the fingerprint's, so the next poll reads it whole.
            network = found(key)
            return _record(network, self._digest(network))

        records = {key: record(key) for key in differing}
        extent |= _extent(records.values(), gone)

        def work(
            connection: sa.Connection, held: locks.Held
        ) -> tuple[Hint, BindingChanges]:
            networks.lock(connection, network_ids)
            versions = inventory.versions(connection, network_ids)
            now = self.clock()
            absent = [key for key in network_ids if key not in versions]
            deleted = marks.DELETED.get(connection, absent)
            read_at = {key: float(deleted[key]) for key in deleted}
            read_at |= {key: versions[key].read_at for key in versions}
            overtaken = {
                key
                for key in read_at
                if started < read_at[key] < now + _CLOCK_SKEW
            }
            # With no record, an absent one was deleted since the check above.
            if now - started > DELETION_MEMORY or not (records or gone):
                overtaken.update(absent)
            changed = [
                records.get(key) or record(key)
                for key in _differing(digests, versions)
                if key not in overtaken
            ]
            deleted_now = set(gone) - overtaken
            held.require(_extent(changed, deleted_now))
            inventory.touch(connection, versions.keys() - overtaken, started)
            marks.DELETED.put(
                connection, dict.fromkeys(deleted_now, repr(started))
            )
            removed = deleted_now & versions.keys()
            return _apply(connection, held, changed, removed, started)

        # Without the networks, since the work locks more of them, in order.
        return self.database.change_within(locks.Extent(extent.names), work)

    def _digest(self, network: Network) -> str:
        # Another release may work out other callers from the same ports.
        content = self.release + network.model_dump_json()
        content += repr(
            [x.host for x in network.ports] + network.unbound_ports
        )
        return hashlib.sha256(content.encode()).hexdigest()

    def forget_unbound_servers(self) -> None:
        """Delete the rows of servers whose last binding has gone."""
        with self.database.reading() as connection:
            unbound = inventory.unbound_servers(connection)
        if unbound:
            with self.database.writing() as connection:
                locks.lock_intent(connection)
                locked = set(networks.lock(connection, unbound))
                inventory.remove(
                    connection, locked - inventory.bound(connection, locked)
                )

    def forget_marks(self) -> None:
        """Delete the marks of deleted objects, and of old deletions."""
        channel_id, binding = intent.channels.c.id, intent.bindings.c

        def work(connection: sa.Connection) -> None:
            for mark, owners in (
                (marks.EQUIVALENT, [channel_id, binding.id]),
                (marks.LISTED, [binding.server_id]),
                (marks.UNBOUND, [intent.rules.c.id]),
                (marks.STALE, [observed.networks.c.id]),
            ):
                mark.remove(
                    connection, marks.orphans(connection, mark, owners)
                )
            oldest = self.clock() - DELETION_MEMORY - _CLOCK_SKEW
            times = marks.DELETED.every(connection)
            expired = (key for key in times if float(times[key]) < oldest)
            marks.DELETED.remove(connection, expired)

        self.database.change(work)


def _differing(
    digests: dict[str, str], versions: dict[str, sa.Row[Any]]
) -> list[str]:
    return [
        key
        for key, digest in digests.items()
        if key not in versions or versions[key].digest != digest
    ]


def _record(network: Network, digest: str) -> inventory.NetworkRecord:
    plan = NetworkPlan(
        id=network.id,
        revision=0,
        cidrs=[subnet.cidr for subnet in network.subnets],
        callers=identity.callers(network),
    )
    return inventory.NetworkRecord(
        network,
        digest,
        network.model_dump_json(exclude_defaults=True),
        plan.model_dump_json(exclude_defaults=True),
        guest_ports.listed_in(network),
    )


def _extent(
    changed: Collection[inventory.NetworkRecord], gone: Collection[str]
) -> locks.Extent:
    """A network that changes project needs the locks of both."""
    return locks.Extent.of(
        *(each.network.project_id for each in changed),
        network_ids=[*(each.network.id for each in changed), *gone],
    )


def _apply(
    connection: sa.Connection,
    held: locks.Held,
    changed: Sequence[inventory.NetworkRecord],
    gone: Collection[str],
    read_at: float,
) -> tuple[Hint, BindingChanges]:
    binding_changes = BindingChanges()
    if not (changed or gone):
        return Hint(), binding_changes
    changed_ids = [record.network.id for record in changed]
    served = inventory.bound(connection, [*changed_ids, *gone])
    inventory.mark_listed_servers(connection, [*changed_ids, *gone])
    backends = port_backends.on_networks(connection, [*changed_ids, *gone])
    had = networks.anchors(connection, changed_ids)
    if changed:
        inventory.store(connection, changed, read_at)
        binding_changes = resolution.resolve(connection, changed_ids)
        served |= inventory.bound(connection, changed_ids)
    # Other networks' plans say where these backends are.
    backends ^= port_backends.on_networks(connection, changed_ids)
    if backends:
        # Any project may be binding their channels, or a rule doing so.
        held.require(None)
    callers = port_backends.callers_of(connection, (x for x, _ in backends))
    served |= callers
    hint = networks.bump(connection, {*changed_ids, *gone, *callers})
    for network_id in served.intersection(gone):
        LOG.info("Network %s is gone, and its bindings go too", network_id)
    binding_changes.deleted += bindings.on_networks(connection, gone)
    inventory.remove(connection, gone)
    changes = [
        each.also_at(had[each.network_id])
        for each in hint.changes
        if each.network_id in served
    ]
    return Hint(changes=changes), binding_changes
