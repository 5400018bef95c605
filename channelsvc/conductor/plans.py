"""Builds the plan that a host asks for."""

import logging

import pydantic_core

from channelsvc.db import plans
from channelsvc.db.engine import Database
from channelsvc.db.observed import networks
from channelsvc.model.wire.plan import (
    FIRST_FORMAT,
    FORMAT,
    HostPlan,
    PlanRequest,
)
from channelsvc.rpc import serialization

LOG = logging.getLogger(__name__)


def build(
    database: Database, request: PlanRequest, refreshed: list[str]
) -> str:
    """Return the wire form of a ``HostPlan``.

    It has the networks whose revision is not the one that the host has.
    """
    known = request.known
    written = max(FIRST_FORMAT, min(request.format, FORMAT))
    while True:
        with database.reading() as connection:
            current = plans.revisions(connection, request)
            behind = [
                key for key in current if current[key] < known.get(key, 0)
            ]
            if not behind:
                changed = {
                    key: revision
                    for key, revision in current.items()
                    if revision != known.get(key)
                }
                served, channels = plans.read(
                    connection, database.keys, request.host, changed, written
                )
                break
        _move_past(database, request, behind)
    served += [
        {"id": key, "revision": revision + 1}
        for key, revision in known.items()
        if key not in current
    ]
    plan = serialization.fields(
        HostPlan(format=written, channels=channels, refreshed=refreshed)
    )
    if served:
        plan["networks"] = served
    return pydantic_core.to_json(plan).decode()


def _move_past(
    database: Database, request: PlanRequest, network_ids: list[str]
) -> None:
    """Raise revisions above the host's, since it ignores any lower one."""
    LOG.warning(
        "Host %s is ahead of the database on %d networks, as after a restore "
        "from backup; giving them new revisions",
        request.host,
        len(network_ids),
    )
    at_least = max(request.known[key] for key in network_ids) + 1
    database.write(
        lambda connection: networks.bump(connection, network_ids, at_least)
    )
