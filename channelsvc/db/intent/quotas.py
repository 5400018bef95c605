"""Quotas, and how much of them projects use."""

import collections
from collections.abc import Iterable, Sequence
import json
from typing import Any

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.intent import bindings, channels, quotas
from channelsvc.model.intent.quota import QuotaSpec, UnreadableQuota


def find(
    connection: sa.Connection, query: sa.Select[Any]
) -> dict[str, QuotaSpec]:
    """Run a query for whole rows of ``quotas``; return them by project."""
    return {
        row.project_id: _from_row(row) for row in connection.execute(query)
    }


def _from_row(row: sa.Row[Any]) -> QuotaSpec:
    counts = {"channels": row.channels, "bindings": row.bindings}
    try:
        return QuotaSpec(**counts, backend_cidrs=json.loads(row.backend_cidrs))
    except ValueError:
        return UnreadableQuota.model_construct(**counts)


def get_many(
    connection: sa.Connection, project_ids: Iterable[str]
) -> dict[str, QuotaSpec]:
    """Return the quotas of those of the projects that have their own."""
    rows = batched.execute(
        connection, quotas.select(), quotas.c.project_id, project_ids
    )
    return {row.project_id: _from_row(row) for row in rows}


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
