"""Usage by day: counting each reported byte once, and reading the totals.

Nothing here takes the intent lock. A report locks the row of its own file,
and then the totals that it adds to, always in the order of their keys.
"""

from collections.abc import Iterable, Sequence
import datetime
import json
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite

from channelsvc.db import batched
from channelsvc.db.tables.observed import networks
from channelsvc.db.tables.usage import usage_days, usage_files
from channelsvc.model.usage import UNKNOWN_PROJECT, DailyUsage
from channelsvc.model.wire.usage import UsageEntry, UsageReport

COUNTS = "connections", "bytes_from_guests", "bytes_to_guests"
#: The primary key, which is the order of every list too.
KEY = tuple(usage_days.primary_key)

_Increase = tuple[UsageEntry, list[int]]


def store(connection: sa.Connection, report: UsageReport) -> None:
    """Add to the totals whatever a report has beyond its file's earlier ones.

    Two conductors that both meet a new file make one of them fail with a
    duplicate entry, and that one should try again.
    """
    this_file = usage_files.c.id == report.file_id
    row = connection.execute(
        usage_files.select().where(this_file).with_for_update()
    ).first()
    if row is not None and row.counted is None:
        return
    counted: dict[str, list[int]] = json.loads(row.counted) if row else {}
    increases: list[_Increase] = []
    for entry in report.entries:
        key = f"{entry.channel_id} {entry.project_id} {entry.network_id}"
        before = counted.get(key, [0, 0, 0])
        now = list(map(max, before, (getattr(entry, x) for x in COUNTS)))
        if now != before:
            counted[key] = now
            more = [new - old for new, old in zip(now, before, strict=True)]
            increases.append((entry, more))
    if not (increases or report.final):
        return
    document = None
    if not report.final:
        document = json.dumps(counted, separators=(",", ":"))
    if row is None:
        connection.execute(
            usage_files.insert().values(
                id=report.file_id,
                date=report.date,
                host=report.host[:255],
                counted=document,
            )
        )
    else:
        update = usage_files.update().where(this_file)
        connection.execute(update.values(counted=document))
    _add(connection, report.date, increases)


def _add(
    connection: sa.Connection,
    date: datetime.date,
    increases: Sequence[_Increase],
) -> None:
    query = sa.select(networks.c.id, networks.c.project_id)
    unowned = {x.network_id for x, _ in increases if not x.project_id}
    owners = dict(batched.execute(connection, query, networks.c.id, unowned))
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for entry, more in increases:
        project_id = entry.project_id or owners.get(
            entry.network_id, UNKNOWN_PROJECT
        )
        row = rows.setdefault(
            (project_id, entry.channel_id),
            dict.fromkeys(COUNTS, 0)
            | {"project_id": project_id, "channel_id": entry.channel_id}
            | {"date": date, "unsent": True},
        )
        for name, count in zip(COUNTS, more, strict=True):
            row[name] += count
    if rows:
        statement = _insert_or_add(connection.dialect.name)
        connection.execute(statement, [rows[key] for key in sorted(rows)])


def _insert_or_add(dialect: str) -> sa.Executable:
    """Return one statement that is right whether or not the row exists."""

    def sums(new: Any) -> dict[str, Any]:
        added = {name: usage_days.c[name] + new[name] for name in COUNTS}
        return added | {"unsent": new["unsent"]}

    if dialect == "mysql":
        insert = mysql.insert(usage_days)
        return insert.on_duplicate_key_update(sums(insert.inserted))
    other = (sqlite if dialect == "sqlite" else postgresql).insert(usage_days)
    upsert: sa.Executable = other.on_conflict_do_update(
        index_elements=KEY, set_=sums(other.excluded)
    )
    return upsert


def find(connection: sa.Connection, query: sa.Select[Any]) -> list[DailyUsage]:
    """Run a query for whole rows of ``usage_days``."""
    return [
        DailyUsage.model_validate(row._asdict(), extra="ignore")
        for row in connection.execute(query)
    ]


def after(
    key: Sequence[object], descending: bool = False
) -> sa.ColumnElement[bool]:
    """Return the condition for the rows that follow a value of ``KEY``."""
    row, last = sa.tuple_(*KEY), tuple(key)
    # MySQL finds no range of an index in a comparison of rows alone.
    if descending:
        return sa.and_(usage_days.c.date <= last[0], row < last)
    return sa.and_(usage_days.c.date >= last[0], row > last)


def key_of(usage: DailyUsage) -> tuple[datetime.date, str, str]:
    return usage.date, usage.project_id, usage.channel_id


def unsent(
    connection: sa.Connection, last: DailyUsage | None, limit: int
) -> list[DailyUsage]:
    """Return the next totals that have grown since their notification."""
    query = usage_days.select().where(usage_days.c.unsent == sa.true())
    if last is not None:
        query = query.where(after(key_of(last)))
    return find(connection, query.order_by(*KEY).limit(limit))


def mark_sent(connection: sa.Connection, sent: Iterable[DailyUsage]) -> None:
    """Mark the totals that have not grown again meanwhile."""
    names = list(DailyUsage.model_fields)
    same = [usage_days.c[x] == sa.bindparam(f"sent_{x}") for x in names]
    connection.execute(
        usage_days.update().where(*same).values(unsent=False),
        [
            {f"sent_{name}": value for name, value in each}
            for each in sorted(sent, key=key_of)
        ],
    )


def delete_oldest(
    connection: sa.Connection, before: datetime.date, keep_unsent: bool
) -> bool:
    """Delete one day's totals, if it is before a date; tell if one was."""
    condition = usage_days.c.date < before
    if keep_unsent:
        condition &= usage_days.c.unsent == sa.false()
    return _delete_oldest(connection, usage_days, condition)


def forget_oldest_files(
    connection: sa.Connection, before: datetime.date
) -> bool:
    """Like :func:`delete_oldest`, for what was counted of each file."""
    return _delete_oldest(connection, usage_files, usage_files.c.date < before)


def _delete_oldest(
    connection: sa.Connection,
    table: sa.Table,
    condition: sa.ColumnElement[bool],
) -> bool:
    query = sa.select(table.c.date).where(condition).order_by(table.c.date)
    if (day := connection.scalar(query.limit(1))) is None:
        return False
    connection.execute(table.delete().where(condition, table.c.date == day))
    return True
