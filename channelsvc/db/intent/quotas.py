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
    return {x.project_id: _from_row(x) for x in connection.execute(query)}


def _from_row(row: sa.Row[Any]) -> QuotaSpec:
    counts = {"channels": row.channels, "bindings": row.bindings}
    try:
        return QuotaSpec(
            **counts,
            backend_cidrs=json.loads(row.backend_cidrs),
            port_backends=bool(row.port_backends),
        )
    except ValueError:
        return UnreadableQuota.model_construct(**counts)


def get_many(
    connection: sa.Connection, project_ids: Iterable[str]
) -> dict[str, QuotaSpec]:
    """Return projects' quotas; all defaults for one that has none."""
    rows = batched.select(connection, quotas.c.project_id, project_ids)
    found = {row.project_id: _from_row(row) for row in rows}
    return collections.defaultdict(QuotaSpec, found)


def get(connection: sa.Connection, project_id: str) -> QuotaSpec:
    return get_many(connection, [project_id])[project_id]


def save(connection: sa.Connection, project_id: str, quota: QuotaSpec) -> None:
    """Store a quota. One that is all defaults takes no row."""
    batched.delete(connection, quotas.c.project_id, [project_id])
    if quota != QuotaSpec():
        row = dict(quota, backend_cidrs=json.dumps(quota.backend_cidrs))
        batched.insert(connection, quotas, [row | {"project_id": project_id}])


def usage(
    connection: sa.Connection, project_ids: Sequence[str]
) -> dict[str, collections.Counter[str]]:
    """Count projects' channels and bindings. Stored counters would drift."""
    by_hand = bindings.c.rule_id.is_(None)
    # The key is stored only when it is set, and then to the channel's project.
    moved = bindings.c.settings.contains(
        '"quota_project_id":', autoescape=True
    )
    of_channel = bindings.c.channel_id == channels.c.id
    return {
        "channels": batched.count(
            connection, channels.c.project_id, project_ids
        ),
        "bindings": batched.count(
            connection, bindings.c.project_id, project_ids, by_hand, ~moved
        )
        + batched.count(
            connection,
            channels.c.project_id,
            project_ids,
            of_channel,
            by_hand,
            moved,
        ),
    }
