"""Applying rules and port claims to the bindings of some networks."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.intent import (
    bindings,
    channels,
    claims,
    opt_outs,
    rules,
    sharing,
)
from channelsvc.db.observed import marks, networks
from channelsvc.db.tables import observed
from channelsvc.model.intent import binding_resolution
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.rule import ANY_NETWORK, Rule, RuleIndex


def matched_networks(
    connection: sa.Connection, some: Iterable[Rule]
) -> list[str]:
    """Return the networks that any of the rules matches."""
    usable = [rule for rule in some if rule.enabled and not rule.unreadable]
    selectors = {each for rule in usable for each in rule.selectors}
    table, tags = observed.networks.c, observed.network_tags.c
    if ANY_NETWORK in selectors:
        found = networks.summaries(connection, observed.networks.select())
    else:
        ids = []
        for kind, column, network_id in (
            ("network", table.id, table.id),
            ("project", table.project_id, table.id),
            ("tag", tags.tag, tags.network_id),
        ):
            values = (text for each, text in selectors if each == kind)
            query = sa.select(network_id)
            ids += batched.execute(connection, query, column, values)
        found = networks.summaries_of(connection, (row[0] for row in ids))
    index = RuleIndex(usable)
    return [
        network.id
        for network in found
        if any(rule.matches(network) for rule in index.candidates(network, ()))
    ]


def wanted_by_rules(
    connection: sa.Connection,
    some: Sequence[Binding],
    offered: Mapping[str, Channel],
) -> set[str]:
    """Return those of the bindings that a rule would make again, by id.

    :param offered: their channels, by id.
    """
    found = rules.where_in(connection, "channel_id", offered)
    index = RuleIndex([rule for rule in found if not rule.unreadable])
    shares = sharing.of_channels(connection, offered)
    scopes = networks.summaries_of(connection, {x.scope_id for x in some})
    matched = {
        (network.id, rule.channel_id)
        for network in scopes
        for rule in index.candidates(network, ())
        if rule.matches(network)
        and sharing.may_use(
            offered[rule.channel_id],
            shares[rule.channel_id],
            network.project_id,
        )
    }
    return {
        each.id
        for each in some
        if (each.rule_id and not each.by_server_rule)
        or (each.scope_id, each.channel_id) in matched
    }


def resolve(
    connection: sa.Connection, network_ids: Iterable[str]
) -> binding_resolution.BindingChanges:
    """Create, update and delete bindings as rules and port claims require.

    The caller holds the intent lock for the networks, and bumps them.
    """
    chosen = networks.summaries_of(connection, network_ids)
    ids = [network.id for network in chosen]
    existing = {x.id: x for x in bindings.on_networks(connection, ids)}
    rule_ids = {each.rule_id for each in existing.values() if each.rule_id}
    enabled = rules.enabled_for(connection, chosen, rule_ids)
    index = RuleIndex(enabled)
    bound = collections.defaultdict(list)
    channel_ids = {rule.channel_id for rule in enabled}
    shares = sharing.of_channels(connection, channel_ids)
    for binding in existing.values():
        bound[binding.scope_id].append(binding)
        channel_ids.add(binding.channel_id)
    offered = channels.get_many(connection, channel_ids)
    opted_out = opt_outs.of_networks(connection, ids)
    held = claims.of_networks(connection, ids)

    unreachable = set()
    if any(rule.mode == "auto" for rule in enabled):
        unreachable = networks.needing_port_mode(connection, ids)

    changes = binding_resolution.BindingChanges()
    new_claims = {}
    for network in chosen:
        usable = []
        makers = (each.rule_id for each in bound[network.id] if each.rule_id)
        for rule in index.candidates(network, makers):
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
            network.id in unreachable,
        )
    bindings.delete(connection, (binding.id for binding in changes.deleted))
    bindings.update(connection, changes.updated)
    bindings.insert(connection, changes.created)
    marks.keep_applied(
        connection,
        {
            x.id: x.revision
            for x in changes.updated
            if x.served_like(existing[x.id])
        },
    )
    claims.replace(connection, held, new_claims)
    return changes
