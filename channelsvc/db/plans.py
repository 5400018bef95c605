"""What hosts must serve, read in a fixed number of statements."""

import collections
from collections.abc import Iterable, Iterator, Sequence

import pydantic_core
import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db.intent import bindings, channels
from channelsvc.db.keys import Keys
from channelsvc.db.observed import networks as network_queries
from channelsvc.db.observed import placements
from channelsvc.db.tables import intent, observed
from channelsvc.db.tables.observed import network_anchors, networks
from channelsvc.model.intent.binding import BindingSettings
from channelsvc.model.intent.channel import (
    SETTINGS_FIELDS,
    Channel,
)
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire.plan import ChannelPlan, PlanRequest

#: A model as JSON values, without the fields that have their default.
_Fields = dict[str, object]

_SETTINGS = set(BindingSettings.model_fields)
# The columns that neither admit a binding nor hold one of its settings.
_INCIDENTAL = {
    "id",
    "scope_id",
    "network_id",
    "project_id",
    "rule_id",
    "revision",
    "created_at",
    "updated_at",
}
_KIND = [each for each in intent.bindings.c if each.name not in _INCIDENTAL]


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
) -> tuple[list[str], list[ChannelPlan]]:
    """Return one host's plans of some networks, and their channels.

    Each plan is the JSON of a ``NetworkPlan``. All in it was validated before
    it was stored, and making models again for each host triples the cost.

    :param wanted: the networks' revisions, from the same snapshot.
    """
    plans: list[str] = []
    used: dict[str, Channel] = {}
    for batch in batches(wanted):
        served = _served(connection, keys, host, batch, used)
        anchors = network_queries.anchors(connection, batch)
        stored = _stored_plans(connection, served)
        for key in batch:
            plan: _Fields = {"id": key, "revision": wanted[key]}
            if anchors[key]:
                plan["anchors"] = sorted(anchors[key])
            if key in served:
                plan["bindings"] = served[key]
            plans.append(_dump(plan, stored.get(key)))
    cidrs = channels.allowed_cidrs(connection, used.values())
    return plans, [
        ChannelPlan(
            id=channel.id,
            revision=channel.revision,
            allowed_cidrs=cidrs.get(channel.id),
            **{
                name: value
                for name, value in channel
                if name in SETTINGS_FIELDS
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
) -> dict[str, list[_Fields]]:
    """Return a host's bindings by network; add their channels to ``used``."""
    ports = {
        key: placement.port
        for key, placement in placements.on_host(connection, host).items()
    }
    here = []
    for network_id, like, fields in _admitted(connection, network_ids):
        if port := ports.get(str(fields["id"])):
            fields["port"] = port.model_dump(exclude_defaults=True)
        if port or like.mode != "port":
            here.append((network_id, like.channel_id, fields))
    found = channels.get_many(
        connection, keys, (channel_id for _, channel_id, _ in here)
    )
    served = collections.defaultdict(list)
    for network_id, channel_id, fields in here:
        channel = found[channel_id]
        if channel.enabled:
            used[channel.id] = channel
            served[network_id].append(fields)
    return served


def _admitted(
    connection: sa.Connection, network_ids: Sequence[str]
) -> Iterator[tuple[str, BindingSettings, _Fields]]:
    """Yield each admitted binding's network, settings and plan, oldest first.

    A channel's bindings are mostly alike, so only one of each kind is read
    whole, and stands for the rest.
    """
    columns = intent.bindings.c
    rows = connection.execute(
        sa.select(columns.id, columns.revision, columns.scope_id, *_KIND)
        .where(columns.scope_id.in_(network_ids))
        .order_by(columns.created_at, columns.id)
    ).all()
    example_ids = {row[3:]: row[0] for row in rows}
    examples = {
        binding.id: (
            binding,
            binding.model_dump(
                mode="json", include=_SETTINGS, exclude_defaults=True
            ),
        )
        for batch in batches(example_ids.values())
        for binding in bindings.where(connection, columns.id.in_(batch))
        if binding.admitted
    }
    for binding_id, revision, network_id, *kind in rows:
        if example := examples.get(example_ids[tuple(kind)]):
            like, settings = example
            own = {"id": binding_id, "revision": revision}
            yield network_id, like, settings | own


def _dump(plan: _Fields, stored: str | None) -> str:
    """Return the JSON of a stored plan with some fields replaced or added.

    Callers are most of a plan, so their text is passed on without parsing.
    """
    head = f'{{"id":"{plan["id"]}","revision":0,'
    if stored and stored.startswith(head):
        own = pydantic_core.to_json(plan).decode()
        return f"{own[:-1]},{stored.removeprefix(head)}"
    fields = pydantic_core.from_json(stored or "{}") | plan
    return pydantic_core.to_json(fields).decode()


def _stored_plans(
    connection: sa.Connection, network_ids: Iterable[str]
) -> dict[str, str]:
    documents = observed.network_documents.c
    return {
        row.network_id: row.plan
        for row in connection.execute(
            sa.select(documents.network_id, documents.plan).where(
                documents.network_id.in_(list(network_ids))
            )
        )
    }
