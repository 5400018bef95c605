"""What hosts must serve, read in a fixed number of statements."""

import collections
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db import bindings, channels, placements
from channelsvc.db import networks as network_queries
from channelsvc.db.keys import Keys
from channelsvc.db.tables import intent, observed
from channelsvc.db.tables.observed import network_anchors, networks
from channelsvc.model.binding import Binding, BindingSettings
from channelsvc.model.channel import Channel, ChannelSettings
from channelsvc.model.network import gateway_anchor
from channelsvc.model.plan import (
    BindingPlan,
    ChannelPlan,
    NetworkPlan,
    PlanRequest,
    PortPlan,
)


def revisions(
    connection: sa.Connection, request: PlanRequest
) -> dict[str, int]:
    """Return the revision of each network that a request is about.

    Those are the ones it knows, and the bound ones behind its anchors.
    """
    columns = sa.select(networks.c.id, networks.c.revision)
    is_bound = sa.exists().where(intent.bindings.c.scope_id == networks.c.id)
    queries = [
        columns.where(networks.c.id.in_(batch))
        for batch in batches(request.known)
    ]
    queries += [
        columns.join(network_anchors).where(
            network_anchors.c.anchor.in_(batch), is_bound
        )
        for batch in batches(request.anchors)
    ]
    if gateway_anchor(request.host) in request.anchors:
        placed = observed.placements
        queries.append(
            columns.join(placed, placed.c.network_id == networks.c.id).where(
                placed.c.host == request.host
            )
        )
    return {
        row.id: row.revision
        for query in queries
        for row in connection.execute(query)
    }


def read(
    connection: sa.Connection, keys: Keys, host: str, wanted: dict[str, int]
) -> tuple[list[NetworkPlan], list[ChannelPlan]]:
    """Return one host's plans of some networks, and their channels.

    :param wanted: the networks' revisions, from the same snapshot.
    """
    plans: list[NetworkPlan] = []
    used: dict[str, Channel] = {}
    for batch in batches(wanted):
        served = _served(connection, keys, host, batch, used)
        anchors = network_queries.anchors(connection, batch)
        stored = _stored_plans(connection, served)
        plans += [
            stored.get(key, NetworkPlan(id=key, revision=0)).model_copy(
                update={
                    "revision": wanted[key],
                    "anchors": sorted(anchors[key]),
                    "bindings": served.get(key, []),
                }
            )
            for key in batch
        ]
    cidrs = channels.allowed_cidrs(connection, used.values())
    return plans, [
        ChannelPlan(
            id=channel.id,
            revision=channel.revision,
            allowed_cidrs=cidrs.get(channel.id),
            **{
                name: getattr(channel, name)
                for name in ChannelSettings.model_fields
            },
        )
        for channel in used.values()
    ]


def _served(
    connection: sa.Connection,
    keys: Keys,
    host: str,
    network_ids: Sequence[str],
    used: dict[str, Channel],
) -> dict[str, list[BindingPlan]]:
    """Return a host's bindings by network; add their channels to ``used``."""
    admitted = [
        binding
        for binding in bindings.on_networks(connection, network_ids)
        if binding.admitted
    ]
    ports = {
        key: placement.port
        for key, placement in placements.on_host(connection, host).items()
    }
    here = [
        binding
        for binding in admitted
        if binding.mode != "port" or ports.get(binding.id)
    ]
    found = channels.get_many(
        connection, keys, (binding.channel_id for binding in here)
    )
    served = collections.defaultdict(list)
    for binding in here:
        channel = found[binding.channel_id]
        if channel.enabled:
            used[channel.id] = channel
            served[binding.scope_id].append(
                _binding_plan(binding, ports.get(binding.id))
            )
    return served


def _binding_plan(binding: Binding, port: PortPlan | None) -> BindingPlan:
    return BindingPlan(
        id=binding.id,
        revision=binding.revision,
        port=port,
        **{
            name: getattr(binding, name)
            for name in BindingSettings.model_fields
        },
    )


def _stored_plans(
    connection: sa.Connection, network_ids: Iterable[str]
) -> dict[str, NetworkPlan]:
    documents = observed.network_documents.c
    return {
        row.network_id: NetworkPlan.model_validate_json(row.plan)
        for row in connection.execute(
            sa.select(documents.network_id, documents.plan).where(
                documents.network_id.in_(list(network_ids))
            )
        )
    }
