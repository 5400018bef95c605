"""Quotas, and how much of them projects use."""

from collections.abc import Iterable
import json

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db.tables.intent import bindings, channels, quotas
from channelsvc.model.quota import QuotaSpec


def get_many(
    connection: sa.Connection, project_ids: Iterable[str]
) -> dict[str, QuotaSpec]:
    """Return the quotas of those of the projects that have their own."""
    return {
        row.project_id: QuotaSpec(
            channels=row.channels,
            bindings=row.bindings,
            backend_cidrs=json.loads(row.backend_cidrs),
        )
        for batch in batches(project_ids)
        for row in connection.execute(
            quotas.select().where(quotas.c.project_id.in_(batch))
        )
    }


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


def usage(connection: sa.Connection, project_id: str) -> dict[str, int]:
    """Count what a project holds. Counters would drift; rows cannot."""
    count = sa.select(sa.func.count())
    queries = {
        "channels": count.where(channels.c.project_id == project_id),
        "bindings": count.where(
            bindings.c.project_id == project_id, bindings.c.rule_id.is_(None)
        ),
    }
    return {
        name: connection.execute(query).scalar_one()
        for name, query in queries.items()
    }
