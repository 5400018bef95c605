"""Quotas, and how much of them projects use."""

import collections
from collections.abc import Iterable, Sequence
import json
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db.tables.intent import bindings, channels, quotas
from channelsvc.model.intent.quota import QuotaSpec


def find(
    connection: sa.Connection, query: sa.Select[Any]
) -> dict[str, QuotaSpec]:
    """Run ``quotas.select()``, however narrowed; return them by project."""
    return {
        row.project_id: QuotaSpec(
            channels=row.channels,
            bindings=row.bindings,
            backend_cidrs=json.loads(row.backend_cidrs),
        )
        for row in connection.execute(query)
    }


def get_many(
    connection: sa.Connection, project_ids: Iterable[str]
) -> dict[str, QuotaSpec]:
    """Return the quotas of those of the projects that have their own."""
    found: dict[str, QuotaSpec] = {}
    for batch in batches(project_ids):
        chosen = quotas.c.project_id.in_(batch)
        found |= find(connection, quotas.select().where(chosen))
    return found


def get(connection: sa.Connection, project_id: str) -> QuotaSpec:
    return get_many(connection, [project_id]).get(project_id, QuotaSpec())


def save(connection: sa.Connection, project_id: str, quota: QuotaSpec) -> None:
    """Store a quota. One that is all defaults takes no row."""
    connection.execute(
        quotas.delete().where(quotas.c.project_id == project_id)
    )
    if quota != QuotaSpec():
        connection.execute(
            quotas.insert().values(
                project_id=project_id,
                channels=quota.channels,
                bindings=quota.bindings,
                backend_cidrs=json.dumps(quota.backend_cidrs),
            )
        )


def usage(
    connection: sa.Connection, project_ids: Sequence[str]
) -> dict[str, collections.Counter[str]]:
    """Count projects' channels and bindings. Stored counters would drift."""
    found: dict[str, collections.Counter[str]] = {}
    for table, counts in (
        (channels, sa.true()),
        (bindings, bindings.c.rule_id.is_(None)),
    ):
        owner = table.c.project_id
        found[table.name] = collections.Counter()
        for project_id, count in connection.execute(
            sa.select(owner, sa.func.count())
            .where(owner.in_(project_ids), counts)
            .group_by(owner)
        ):
            found[table.name][project_id] = count
    return found
