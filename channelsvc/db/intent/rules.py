"""Auto-bind rules, and bringing networks into line with them."""

import collections
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db import documents
from channelsvc.db.engine import lock_intent
from channelsvc.db.intent import bindings, channels, claims, opt_outs, sharing
from channelsvc.db.observed import networks
from channelsvc.db.tables import observed
from channelsvc.db.tables.intent import rules
from channelsvc.model.intent import binding_resolution
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.binding_resolution import BindingChanges
from channelsvc.model.intent.rule import Rule


def find(connection: sa.Connection, query: sa.Select[Any]) -> list[Rule]:
    """Run ``rules.select()``, however narrowed."""
    return [
        Rule.model_validate(documents.fields(row))
        for row in connection.execute(query)
    ]


def where(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> list[Rule]:
    """Return the rules that meet all the conditions, oldest first."""
    query = rules.select().where(*conditions)
    return find(connection, query.order_by(rules.c.created_at, rules.c.id))


def of_channel(connection: sa.Connection, channel_id: str) -> list[Rule]:
    return where(connection, rules.c.channel_id == channel_id)


def insert(connection: sa.Connection, rule: Rule) -> None:
    connection.execute(rules.insert().values(documents.to_row(rules, rule)))


def update(connection: sa.Connection, rule: Rule) -> None:
    connection.execute(
        rules.update()
        .where(rules.c.id == rule.id)
        .values(documents.to_row(rules, rule))
    )


def delete(connection: sa.Connection, rule_id: str) -> None:
    connection.execute(rules.delete().where(rules.c.id == rule_id))


def matched_networks(connection: sa.Connection, channel_id: str) -> list[str]:
    """Return the networks that any rule of a channel matches."""
    some = of_channel(connection, channel_id)
    if not some:
        return []
    return [
        network.id
        for network in networks.summaries(
            connection, observed.networks.select()
        )
        if any(rule.matches(network) for rule in some)
    ]


def apply(
    connection: sa.Connection, network_ids: Iterable[str]
) -> BindingChanges:
    """Settle some networks: their rules' bindings, and their port claims.

    The caller bumps the networks. To keep locks in order, run this within
    ``Database.change``.
    """
    lock_intent(connection)
    chosen = [
        network
        for batch in batches(network_ids)
        for network in networks.summaries(
            connection,
            observed.networks.select().where(
                observed.networks.c.id.in_(batch)
            ),
        )
    ]
    ids = [network.id for network in chosen]
    enabled = where(connection, rules.c.enabled)
    bound = collections.defaultdict(list)
    channel_ids = {rule.channel_id for rule in enabled}
    shares = sharing.projects(connection, channel_ids)
    for binding in bindings.on_networks(connection, ids):
        bound[binding.scope_id].append(binding)
        channel_ids.add(binding.channel_id)
    offered = channels.get_many(connection, None, channel_ids)
    opted_out = opt_outs.of_networks(connection, ids)
    held = claims.of_networks(connection, ids)

    changes = BindingChanges()
    new_claims = {}
    for network in chosen:
        usable = [
            rule
            for rule in enabled
            if sharing.may_use(
                offered[rule.channel_id],
                shares[rule.channel_id],
                network.project_id,
            )
        ]
        resolved = binding_resolution.resolve(
            network,
            bound[network.id],
            usable,
            opted_out[network.id],
            offered,
            held[network.id],
        )
        _compare(bound[network.id], resolved, changes)
        if resolved.claims != held[network.id]:
            new_claims[network.id] = resolved.claims

    bindings.delete(connection, (binding.id for binding in changes.deleted))
    bindings.update(connection, changes.updated)
    bindings.insert(connection, changes.created)
    claims.replace(connection, held, new_claims)
    return changes


def _compare(
    before: list[Binding],
    resolved: binding_resolution.Resolution,
    changes: BindingChanges,
) -> None:
    left = {binding.id: binding for binding in before}
    for binding in resolved.bindings:
        old = left.pop(binding.id, None)
        if old is None:
            changes.created.append(binding)
        elif old.revision != binding.revision:
            changes.updated.append(binding)
    changes.deleted += left.values()
    changes.conflicts |= resolved.conflicts
