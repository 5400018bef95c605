"""The intent lock, which a change takes first and holds until it ends.

Quotas, port claims, sharing and rules all span rows, some of which may not
exist yet, so changes that could meet take turns. A change takes either the
whole lock, or the locks of some names. Those are mostly projects' ids.

The whole lock is an update of ``intent_lock`` with no ``WHERE``, as in release
0.1.0. Names are locked all at once and in order, so they cannot deadlock.
"""

import collections
from collections.abc import Collection, Iterable
import dataclasses
import threading
from typing import Self
import zlib

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.intent import intent_lock
from channelsvc.db.tables.observed import networks

#: The row that only a change with the whole lock updates.
WHOLE_ROW = 1
#: Names share these on MySQL. Processes must agree, so they never change.
NAME_ROWS = range(2, 1026)
#: More would fill PostgreSQL's table of locks, so they take the whole.
MOST_NAMES = 256

_UPDATE = intent_lock.update().values(turn=intent_lock.c.turn + 1)
_SHARE_ROW = (
    sa.select(intent_lock.c.id)
    .filter_by(id=WHOLE_ROW)
    .with_for_update(read=True)
)
_SHARE_TABLE = sa.text("LOCK TABLE intent_lock IN SHARE MODE")
_ADVISORY = sa.text(
    "SELECT pg_advisory_xact_lock(key) "
    "FROM unnest(CAST(:keys AS bigint[])) AS key"
)
_OWNED = sa.select(networks.c.id, networks.c.project_id)
_OWNERS = batched.Lookup(_OWNED, networks.c.id)
_LOCKED_OWNERS = batched.Lookup(
    _OWNED.order_by(networks.c.id).with_for_update(), networks.c.id
)


@dataclasses.dataclass(frozen=True)
class Extent:
    """The names that a change locks, and the networks that it changes."""

    names: frozenset[str] = frozenset()
    network_ids: frozenset[str] = frozenset()

    @classmethod
    def of(cls, *names: str, network_ids: Iterable[str] = ()) -> Self:
        return cls(frozenset(names), frozenset(network_ids))

    def __or__(self, other: "Extent") -> "Extent":
        return Extent(
            self.names | other.names, self.network_ids | other.network_ids
        )


class TooNarrow(BaseException):
    """A change needs more than it locked, and must run again.

    It is no failure, so no handler may catch it.
    """

    def __init__(self, needed: Extent | None) -> None:
        self.needed = needed


class Held:
    """What a transaction has locked, against which it checks what it does."""

    def __init__(
        self, connection: sa.Connection, extent: Extent | None
    ) -> None:
        """Wait for the extent's names or, with None, for the whole lock."""
        self._connection = connection
        self._network_ids: frozenset[str] = frozenset()
        self._names = None
        if extent is None or len(extent.names) > MOST_NAMES:
            lock_intent(connection)
        else:
            self._names = extent.names
            if extent.names:
                lock_names(connection, extent.names)

    @property
    def whole(self) -> bool:
        return self._names is None

    def require(self, extent: Extent | None) -> None:
        """Lock the rows of an extent's networks, so that they keep owners.

        :raises TooNarrow: unless its names and those owners are held.
        """
        if self._names is None:
            return
        if extent is None:
            raise TooNarrow(None)
        new = extent.network_ids - self._network_ids
        names = extent.names | _guards(self._connection, _LOCKED_OWNERS, new)
        if not names <= self._names:
            raise TooNarrow(Extent(names, extent.network_ids))
        self._network_ids |= new


class Waits:
    """How often, and how long, a process has waited for each kind of lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.counts = collections.Counter({"whole": 0, "projects": 0})
        self.seconds = dict.fromkeys(self.counts, 0.0)

    def add(self, held: Held, seconds: float) -> None:
        kind = "whole" if held.whole else "projects"
        with self._lock:
            self.counts[kind] += 1
            self.seconds[kind] += seconds


def of_networks(
    connection: sa.Connection, network_ids: Iterable[str]
) -> Extent:
    """Return what a change of some networks or servers must lock."""
    ids = frozenset(network_ids)
    return Extent(_guards(connection, _OWNERS, ids), ids)


def _guards(
    connection: sa.Connection, lookup: batched.Lookup, ids: Collection[str]
) -> frozenset[str]:
    """A network's project guards it, or its own id while SQL lacks it."""
    owners = dict(lookup(connection, ids))
    return frozenset(owners.get(key, key) for key in ids)


def lock_intent(connection: sa.Connection) -> None:
    """Wait for, and hold until the commit, the turn to change any intent."""
    connection.execute(_UPDATE)


def lock_names(connection: sa.Connection, names: Collection[str]) -> None:
    """Exclude the whole lock, and other holders of these names.

    The shared lock comes first, and queues behind a wait for the whole lock.
    So that waits once for the changes under way, and not for later ones.
    """
    if connection.dialect.name == "postgresql":
        # More rows would not do: an UPDATE takes them in no fixed order, and
        # waits without limit for a row that others keep sharing.
        connection.execute(_SHARE_TABLE)
        keys = sorted(set(map(_hash, names)))
        connection.execute(_ADVISORY, {"keys": keys})
    elif connection.dialect.name == "mysql":
        connection.execute(_SHARE_ROW)
        # An update, because Galera does not replicate FOR UPDATE.
        rows = sorted(rows_of(names))
        done = connection.execute(_UPDATE.where(intent_lock.c.id.in_(rows)))
        if done.rowcount < len(rows):  # Its data came from another database.
            raise TooNarrow(None)
    else:
        lock_intent(connection)  # SQLite has one writer anyway.


def rows_of(names: Iterable[str]) -> set[int]:
    return {NAME_ROWS[_hash(each) % len(NAME_ROWS)] for each in names}


def _hash(name: str) -> int:
    return zlib.crc32(name.encode())
