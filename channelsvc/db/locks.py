"""The intent lock: rows that a change updates first, and holds until it ends.

Quotas, port claims, sharing and rules all span rows, some of which may not
exist yet, so changes that could meet take turns. One that stays within some
projects locks only their rows. Any other locks every row, as release 0.1.0
does, whose statement has no ``WHERE``. Both go in the order of the key, so
they cannot deadlock here. They are updates, because Galera does not replicate
``FOR UPDATE``.
"""

from collections.abc import Iterable
import dataclasses
import zlib

import sqlalchemy as sa

from channelsvc.db.tables.intent import intent_lock

#: The row that only a change with the whole lock updates.
WHOLE_ROW = 1
#: Projects share these. Processes must agree on them, so they never change.
PROJECT_ROWS = range(2, 66)

_LOCK = intent_lock.update().values(turn=intent_lock.c.turn + 1)


@dataclasses.dataclass(frozen=True)
class Extent:
    """The projects and networks that a change stays within."""

    project_ids: frozenset[str] = frozenset()
    network_ids: frozenset[str] = frozenset()

    def covers(self, other: "Extent") -> bool:
        return (
            self.project_ids >= other.project_ids
            and self.network_ids >= other.network_ids
        )


class TooNarrow(BaseException):
    """A change has left what it locked, and must run again with the whole.

    It is no failure, so no handler may catch it.
    """


def lock_intent(connection: sa.Connection) -> None:
    """Wait for, and hold until the commit, the turn to change any intent."""
    connection.execute(_LOCK)


def lock_projects(
    connection: sa.Connection, project_ids: Iterable[str]
) -> bool:
    """Lock only some projects; return false if they have no rows.

    Only MySQL has them. PostgreSQL updates a table's rows in no fixed order,
    so two holders of the whole lock could deadlock, and SQLite has one writer.
    """
    rows = rows_of(project_ids)
    locked = connection.execute(_LOCK.where(intent_lock.c.id.in_(rows)))
    return locked.rowcount == len(rows)


def rows_of(project_ids: Iterable[str]) -> set[int]:
    return {
        PROJECT_ROWS[zlib.crc32(each.encode()) % len(PROJECT_ROWS)]
        for each in project_ids
    }
