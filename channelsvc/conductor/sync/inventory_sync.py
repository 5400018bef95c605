"""Copies networks from the inventory into SQL, and tells the agents."""

from collections.abc import Callable, Collection, Sequence
import dataclasses
import hashlib
import logging
import time
from typing import Any, NamedTuple

from oslo_db import api as db_api
from oslo_db import exception as db_errors
import sqlalchemy as sa

from channelsvc import conf as options
from channelsvc.audit import Audit
from channelsvc.db.engine import FAILURES, Database, lock_intent
from channelsvc.db.intent import bindings, resolution
from channelsvc.db.keys import KeysError
from channelsvc.db.observed import inventory, networks
from channelsvc.inventory.source import Copies, InventoryError, Reading, Source
from channelsvc.model.intent.binding_resolution import BindingChanges
from channelsvc.model.observed import identity
from channelsvc.model.observed.network import Network
from channelsvc.model.wire.hint import Hint
from channelsvc.model.wire.plan import NetworkPlan
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)

#: A copy dated further ahead than this was made under a wrong clock.
_CLOCK_SKEW = 5.0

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

    def copy(
        self,
        network_ids: Sequence[str],
        fingerprints: dict[str, Fingerprint] | None = None,
    ) -> Reading:
        """Bring networks up to date, and return what the source said.

        No transaction is open while the source is read.

        :param fingerprints: those of earlier calls, which this one updates.
            A network whose fingerprint is the same again is skipped.
        """
        fingerprints = {} if fingerprints is None else fingerprints
        started = self.clock()
        with self.database.reading() as connection:
            versions = inventory.versions(connection, network_ids)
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
        digests = {key: self._digest(found[key]) for key in found}
        # An unchanged network keeps its last copy. That copy is parsed only if
        # an older read has overwritten it meanwhile, to put it back.
        digests |= {key: versions[key].digest for key in reading.unchanged}
        hint, binding_changes = retried(self._write)(
            network_ids,
            lambda key: found.get(key) or previous[key],
            digests,
            reading.gone,
            started,
        )
        self.agents.notify(hint)
        self.audit.send_binding_changes(binding_changes)
        for key, fingerprint in reading.fingerprints.items():
            fingerprints[key] = Fingerprint(fingerprint, digests[key])
        return reading

    def _write(
        self,
        network_ids: Sequence[str],
        found: Callable[[str], Network],
        digests: dict[str, str],
        gone: Sequence[str],
        started: float,
    ) -> tuple[Hint, BindingChanges]:
        with self.database.reading() as connection:
            versions = inventory.versions(connection, digests)
        records = {
            key: _record(found(key), digests[key])
            for key in _differing(digests, versions)
        }
        with self.database.writing() as connection:
            if records or gone:
                lock_intent(connection)
            networks.lock(connection, network_ids)
            versions = inventory.versions(connection, network_ids)
            latest_plausible = self.clock() + _CLOCK_SKEW
            older = {
                key
                for key, version in versions.items()
                if not started < version.read_at < latest_plausible
            }
            changed = [
                records.get(key) or _record(found(key), digests[key])
                for key in _differing(digests, versions)
                if key in older or key not in versions
            ]
            inventory.touch(connection, older, started)
            return _apply(
                connection, changed, older.intersection(gone), started
            )

    def _digest(self, network: Network) -> str:
        # Another release may work out other callers from the same ports.
        content = self.release + network.model_dump_json()
        return hashlib.sha256(content.encode()).hexdigest()

    def forget_unbound_servers(self) -> None:
        """Delete the rows of servers whose last binding has gone."""
        with self.database.reading() as connection:
            unbound = inventory.unbound_servers(connection)
        if unbound:
            with self.database.writing() as connection:
                lock_intent(connection)
                locked = set(networks.lock(connection, unbound))
                inventory.remove(
                    connection, locked - inventory.bound(connection, locked)
                )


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
    )


def _apply(
    connection: sa.Connection,
    changed: Sequence[inventory.NetworkRecord],
    gone: Collection[str],
    read_at: float,
) -> tuple[Hint, BindingChanges]:
    binding_changes = BindingChanges()
    if not (changed or gone):
        return Hint(), binding_changes
    changed_ids = [record.network.id for record in changed]
    served = inventory.bound(connection, [*changed_ids, *gone])
    if changed:
        inventory.store(connection, changed, read_at)
        binding_changes = resolution.resolve(connection, changed_ids)
        served |= inventory.bound(connection, changed_ids)
    hint = networks.bump(connection, [*changed_ids, *gone])
    for network_id in served.intersection(gone):
        LOG.info("Network %s is gone, and its bindings go too", network_id)
    binding_changes.deleted += bindings.on_networks(connection, gone)
    inventory.remove(connection, gone)
    # Every agent hears a hint, so none is sent about a network nobody serves.
    changes = [each for each in hint.changes if each.network_id in served]
    return Hint(changes=changes), binding_changes
