"""Marks: short facts that the service keeps about an object.

The first release refuses an object with a field that it does not know, and
shares the database during an upgrade. So marks are rows of ``leases`` that
have always expired, which that release ignores.
"""

from collections.abc import Collection, Iterable, Mapping
import dataclasses

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.observed import leases


@dataclasses.dataclass(frozen=True)
class Mark:
    """One kind of fact: a text of at most 300 characters, by object id."""

    prefix: str

    def get(
        self, connection: sa.Connection, ids: Iterable[str]
    ) -> dict[str, str]:
        names = (self.prefix + key for key in ids)
        return self._by_id(batched.select(connection, leases.c.name, names))

    def every(self, connection: sa.Connection) -> dict[str, str]:
        query = leases.select().where(leases.c.name.startswith(self.prefix))
        return self._by_id(connection.execute(query))

    def put(self, connection: sa.Connection, texts: Mapping[str, str]) -> None:
        """Add or replace marks, under the intent lock for their objects."""
        self.remove(connection, texts)
        rows = (
            {"name": self.prefix + key, "holder": text, "expires_at": 0}
            for key, text in texts.items()
        )
        batched.insert(connection, leases, rows)

    def remove(self, connection: sa.Connection, ids: Iterable[str]) -> None:
        names = (self.prefix + key for key in ids)
        batched.delete(connection, leases.c.name, names)

    def _by_id(self, rows: Iterable[sa.Row[tuple[str]]]) -> dict[str, str]:
        return {x.name.removeprefix(self.prefix): x.holder for x in rows}


#: Of a network: when the latest read that found it deleted began.
DELETED = Mark("deleted:")
#: Of a network: why its copy is not being brought up to date.
STALE = Mark("stale:")
#: Of Neutron's notifications: the proof that they arrive.
PROBE = Mark("probe:")
#: Of a channel: the leading conductor cannot decrypt its secrets.
UNDECRYPTABLE = Mark("undecryptable:")
#: Of a bound server: the inventory has had a port of it.
LISTED = Mark("listed:")
#: Of a rule for servers: why some of its servers are not bound.
UNBOUND = Mark("unbound:")
#: Of a channel or a binding: ``FIRST LAST``, a range of its revisions that
#: differ in nothing that hosts need.
EQUIVALENT = Mark("equivalent:")


def equivalent_revisions(
    connection: sa.Connection, ids: Iterable[str]
) -> dict[str, range]:
    """Return the ranges of revisions that hosts serve alike, by object."""
    found = {}
    for key, text in EQUIVALENT.get(connection, ids).items():
        first, last = map(int, text.split())
        found[key] = range(first, last + 1)
    return found


def keep_applied(
    connection: sa.Connection, revisions: Mapping[str, int]
) -> None:
    """Note that hosts serve these new revisions as they do the one before."""
    known = equivalent_revisions(connection, revisions)
    texts = {}
    for key, new in revisions.items():
        extends = key in known and known[key].stop == new
        texts[key] = f"{known[key].start if extends else new - 1} {new}"
    EQUIVALENT.put(connection, texts)


def orphans(
    connection: sa.Connection, mark: Mark, owners: Collection[sa.Column[str]]
) -> set[str]:
    """Return the marked ids that are in none of the columns."""
    ids = set(mark.every(connection))
    for column in owners:
        rows = batched.execute(connection, sa.select(column), column, ids)
        ids -= {row[0] for row in rows}
    return ids
