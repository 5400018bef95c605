"""Reads a host's plan from SQL, in a fixed number of statements."""

import collections
from collections.abc import Sequence
from typing import Any

import pydantic_core
import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db import batched, tunnel_plans
from channelsvc.db.intent import bindings, channels
from channelsvc.db.keys import Keys
from channelsvc.db.observed import inventory, placements
from channelsvc.db.observed import networks as network_queries
from channelsvc.db.tables import intent, observed
from channelsvc.db.tables.observed import network_anchors, networks
from channelsvc.model.intent.binding import BindingSettings
from channelsvc.model.intent.channel import SETTINGS_FIELDS, Channel
from channelsvc.model.observed import identity
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire.plan import (
    FIRST_FORMAT,
    FORMAT,
    ChannelPlan,
    Listing,
    PlanRequest,
)

#: A model as JSON values, without the fields that have their default.
Fields = dict[str, Any]

_SETTINGS = set(BindingSettings.model_fields)
_STORED_PLAN_FIELDS = {"id", "revision", "cidrs", "callers"}


def revisions(
    connection: sa.Connection, request: PlanRequest
) -> dict[str, int]:
    """Return the revision of each network that a request is about.

    Those are the ones that the host has, and the served ones that match its
    anchors.
    """
    columns = sa.select(networks.c.id, networks.c.revision)
    rows = batched.execute(connection, columns, networks.c.id, request.known)
    anchored = columns.join(network_anchors).where(inventory.IS_SERVED)
    rows += batched.execute(
        connection, anchored, network_anchors.c.anchor, request.anchors
    )
    if gateway_anchor(request.host) in request.anchors:
        placed = observed.placements
        query = columns.join(placed, placed.c.network_id == networks.c.id)
        rows += connection.execute(query.where(placed.c.host == request.host))
    return {row.id: row.revision for row in rows}


def read(
    connection: sa.Connection,
    keys: Keys,
    host: str,
    wanted: dict[str, int],
    plan_format: int = FORMAT,
) -> tuple[list[Fields], list[ChannelPlan]]:
    """Return one host's plans of some networks, and their channels.

    :param wanted: the networks' revisions, from the same snapshot.
    """
    used: dict[str, Channel] = {}
    plans, _ = read_networks(connection, keys, host, wanted, plan_format, used)
    return plans, read_channels(connection, keys, used, plan_format)


def read_networks(
    connection: sa.Connection,
    keys: Keys,
    host: str,
    wanted: dict[str, int],
    plan_format: int,
    used: dict[str, Channel],
    all_anchors: bool = False,
) -> tuple[list[Fields], set[str]]:
    """Return a host's plans of networks; add their channels to ``used``.

    Each plan has the fields of a ``NetworkPlan``. They were validated before
    they were stored, and making models again for each host triples the cost.
    Also return the networks whose plans hold only for this host, or only now.

    :param all_anchors: include the anchor that each other host has there.
    """
    plans, particular = [], set()
    for batch in batches(wanted):
        served, incomplete, by_port = _served(
            connection, keys, host, batch, used
        )
        anchors = network_queries.anchors(
            connection, batch, None if all_anchors else host
        )
        added = {}
        if plan_format > FIRST_FORMAT:
            added = _second_format(connection, batch, served, used)
        column = observed.network_documents.c.plan
        stored = network_queries.documents(connection, served, column)
        holders = {}
        if plan_format >= 3:
            holders = _holders(connection, served, used)
        for key in batch:
            plan = _parse(stored.get(key, "{}"))
            if plan is None:
                plan = {}
                incomplete.add(key)
            elif key in served:
                plan["bindings"] = served[key]
                if holders.get(key):
                    plan["callers"] = plan.get("callers", []) + holders[key]
            plan |= added.get(key, {})
            if anchors[key]:
                plan["anchors"] = sorted(anchors[key])
            # One revision behind, the host asks again at each resync, and so
            # gets what is left out as soon as a conductor can read it.
            revision = wanted[key] - (key in incomplete)
            plans.append(plan | {"id": key, "revision": revision})
        particular |= incomplete | by_port
    return plans, particular


def read_channels(
    connection: sa.Connection,
    keys: Keys,
    used: dict[str, Channel],
    plan_format: int,
) -> list[ChannelPlan]:
    cidrs = channels.allowed_cidrs(connection, used.values())
    routes = {}
    if plan_format > FIRST_FORMAT:
        routes = tunnel_plans.port_routes(connection, keys, used)
    return [
        ChannelPlan(
            id=channel.id,
            revision=channel.revision,
            allowed_cidrs=cidrs.get(channel.id),
            port_routes=routes.get(channel.id, {}),
            listing=Listing(name=channel.name, description=channel.description)
            if plan_format >= 3 and channel.direction == "outbound"
            else None,
            **_settings(channel, plan_format),
        )
        for channel in used.values()
    ]


def _settings(channel: Channel, plan_format: int) -> Fields:
    """Leave drained backends out for an agent that does not know of them.

    It refuses a channel with no backends, so one whose backends are all
    drained is left as it is, for that agent to close.
    """
    settings = {n: value for n, value in channel if n in SETTINGS_FIELDS}
    if plan_format < 3 and channel.undrained_backends:
        settings["backends"] = channel.undrained_backends
    return settings


def _served(
    connection: sa.Connection,
    keys: Keys,
    host: str,
    network_ids: Sequence[str],
    used: dict[str, Channel],
) -> tuple[dict[str, list[Fields]], set[str], set[str]]:
    """Return a host's bindings by network; add their channels to ``used``.

    Also return the networks where a binding was left out as unreadable, and
    those with a ``port`` mode binding, which only its gateway is sent.
    """
    placed = placements.find(connection, host=host)
    rows = bindings.by_example(
        connection, intent.bindings.c.scope_id.in_(network_ids)
    )
    examples = {example.id: example for *_, example in rows}
    settings = {
        key: each.model_dump(
            mode="json", include=_SETTINGS, exclude_defaults=True
        )
        for key, each in examples.items()
        if each.admitted
    }
    incomplete, here = set(), []
    for binding_id, revision, network_id, example in rows:
        port = placed[binding_id].port if binding_id in placed else None
        if example.unreadable:
            incomplete.add(network_id)
        elif example.id in settings and (port or example.mode != "port"):
            fields = settings[example.id] | {
                "id": binding_id,
                "revision": revision,
            }
            if port and example.mode == "port":
                fields["port"] = port.model_dump(exclude_defaults=True)
            here.append((network_id, example.channel_id, fields))
    found = channels.get_many(connection, (each[1] for each in here), keys)
    served = collections.defaultdict(list)
    for network_id, channel_id, fields in here:
        channel = found[channel_id]
        if channel.served:
            used[channel.id] = channel
            served[network_id].append(fields)
        elif channel.unreadable:
            incomplete.add(network_id)
    by_port = {
        key
        for _, _, key, example in rows
        if not example.unreadable and example.mode == "port"
    }
    return served, incomplete, by_port


def _second_format(
    connection: sa.Connection,
    network_ids: Sequence[str],
    served: dict[str, list[Fields]],
    used: dict[str, Channel],
) -> dict[str, Fields]:
    """Return the fields that format 2 adds to networks' plans."""
    inbound = {
        network_id: some
        for network_id, every in served.items()
        if (
            some := [
                each
                for each in every
                if used[each["channel_id"]].direction == "inbound"
            ]
        )
    }
    added = tunnel_plans.of_networks(connection, network_ids, inbound)
    owners = sa.select(networks.c.id, networks.c.project_id)
    for key, project_id in batched.execute(
        connection, owners, networks.c.id, {*served, *added}
    ):
        added.setdefault(key, {})["project_id"] = project_id
    return added


def _holders(
    connection: sa.Connection,
    served: dict[str, list[Fields]],
    used: dict[str, Channel],
) -> dict[str, list[Fields]]:
    """Return the holders of the networks where a channel needs them.

    They are not stored, since an older conductor would pass them on to
    agents that cannot read them.
    """
    wanted = [
        key
        for key, every in served.items()
        if any(used[x["channel_id"]].identity == "holder" for x in every)
    ]
    networks = network_queries.get_many(connection, wanted)
    return {
        key: [
            each.model_dump(exclude_defaults=True)
            for each in identity.holders(network)
        ]
        for key, network in networks.items()
    }


def _parse(document: str) -> Fields | None:
    """Return the stored part of a network's plan; None if it is unreadable."""
    try:
        fields: Fields = pydantic_core.from_json(document)
        return fields if fields.keys() <= _STORED_PLAN_FIELDS else None
    except (ValueError, AttributeError):
        return None
