"""Applying rules and port claims to the bindings of some networks."""

import collections
from collections.abc import Iterable

import sqlalchemy as sa

from channelsvc.db.engine import lock_intent
from channelsvc.db.intent import (
    bindings,
    channels,
    claims,
    opt_outs,
    rules,
    sharing,
)
from channelsvc.db.observed import networks
from channelsvc.db.tables import observed
from channelsvc.model.intent import binding_resolution


def matched_networks(connection: sa.Connection, channel_id: str) -> list[str]:
    """Return the networks that any rule of a channel matches."""
    some = rules.where(connection, channel_id=channel_id)
    if not some:
        return []
    every = networks.summaries(connection, observed.networks.select())
    return [n.id for n in every if any(rule.matches(n) for rule in some)]


def resolve(
    connection: sa.Connection, network_ids: Iterable[str]
) -> binding_resolution.BindingChanges:
    """Create, update and delete bindings as rules and port claims require.

    The caller bumps the networks. To keep locks in order, take the intent
    lock before any other in the transaction.
    """
    lock_intent(connection)
    chosen = networks.summaries_of(connection, network_ids)
    ids = [network.id for network in chosen]
    enabled = rules.where(connection, enabled=True)
    bound = collections.defaultdict(list)
    channel_ids = {rule.channel_id for rule in enabled}
    shares = sharing.of_channels(connection, channel_ids)
    for binding in bindings.on_networks(connection, ids):
        bound[binding.scope_id].append(binding)
        channel_ids.add(binding.channel_id)
    offered = channels.get_many(connection, channel_ids)
    opted_out = opt_outs.of_networks(connection, ids)
    held = claims.of_networks(connection, ids)

    changes = binding_resolution.BindingChanges()
    new_claims = {}
    for network in chosen:
        usable = []
        for rule in enabled:
            channel = offered[rule.channel_id]
            if sharing.may_use(
                channel, shares[channel.id], network.project_id
            ):
                usable.append(rule)
            elif why := channel.unreadable:
                # Who may use it is unknown, so the rule's bindings are kept.
                usable.append(rule.model_copy(update={"unreadable": why}))
        new_claims[network.id] = binding_resolution.resolve(
            network,
            bound[network.id],
            usable,
            opted_out[network.id],
            offered,
            held[network.id],
            changes,
        )
    bindings.delete(connection, (binding.id for binding in changes.deleted))
    bindings.update(connection, changes.updated)
    bindings.insert(connection, changes.created)
    claims.replace(connection, held, new_claims)
    return changes
