"""Builds the plan that a host asks for."""

import logging

import pydantic_core
import sqlalchemy as sa

from channelsvc.conductor.plan_cache import Entry, PlanCache
from channelsvc.db import plans
from channelsvc.db.engine import Database
from channelsvc.db.intent import channels as channel_queries
from channelsvc.db.keys import Keys
from channelsvc.db.observed import networks
from channelsvc.model.wire.plan import (
    FIRST_FORMAT,
    FORMAT,
    ChannelPlan,
    HostPlan,
    PlanRequest,
)
from channelsvc.rpc import serialization

LOG = logging.getLogger(__name__)

#: An answer with fewer networks is cheap, and is not worth keeping.
CACHED_FROM = 16


def build(
    database: Database,
    request: PlanRequest,
    refreshed: list[str],
    cache: PlanCache | None = None,
) -> str:
    """Return the wire form of a ``HostPlan``.

    It has the networks whose revision is not the one that the host has.
    """
    if cache:
        cache.expire()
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
                served, channels = _read(
                    connection,
                    database.keys,
                    request.host,
                    changed,
                    written,
                    cache,
                )
                break
        _move_past(database, request, behind)
    served += [
        pydantic_core.to_json({"id": key, "revision": revision + 1})
        for key, revision in known.items()
        if key not in current
    ]
    rest = serialization.dump(
        HostPlan(format=written, channels=channels, refreshed=refreshed)
    )
    if not served:
        return rest
    return f'{rest[:-1]},"networks":[{b",".join(served).decode()}]}}'


def _read(
    connection: sa.Connection,
    keys: Keys,
    host: str,
    wanted: dict[str, int],
    written: int,
    cache: PlanCache | None,
) -> tuple[list[bytes], list[ChannelPlan]]:
    """Return the wire forms of networks' plans, and their channels."""
    if cache is None or len(wanted) < CACHED_FROM:
        read, channels = plans.read(connection, keys, host, wanted, written)
        return [pydantic_core.to_json(each) for each in read], channels
    found = cache.find(wanted, written)
    named = (key for each in found for key in each.channel_ids)
    loaded = channel_queries.get_many(connection, named, keys)
    # A channel can become unreadable with no new revision of its networks.
    served = {key for key, channel in loaded.items() if channel.served}
    entries = {
        x.network_id: x for x in found if served.issuperset(x.channel_ids)
    }
    used = {
        key: loaded[key] for x in entries.values() for key in x.channel_ids
    }
    rest = {key: wanted[key] for key in wanted.keys() - entries.keys()}
    read, particular = plans.read_networks(
        connection, keys, host, rest, written, used, all_anchors=True
    )
    for plan in read:
        entry = entries[plan["id"]] = Entry.of(plan)
        if entry.network_id not in particular:
            cache.add(entry, written)
    return (
        [entries[key].for_host(host) for key in sorted(entries)],
        plans.read_channels(connection, keys, used, written),
    )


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
