"""Removing all trace of a project that Keystone has deleted."""

import sqlalchemy as sa

from channelsvc.db.intent import bindings, channels, rules, sharing
from channelsvc.db.tables import intent, observed
from channelsvc.db.unit_of_work import Change
from channelsvc.model.intent import history
from channelsvc.model.intent.quota import QuotaSpec


def purge(change: Change, project_id: str) -> None:
    """Delete its channels, bindings, shares and quota; drop it from rules.

    Rules that match by tag, or match all, bind its networks for as long as
    Neutron has them.
    """
    connection = change.connection
    for channel in channels.of_project(connection, project_id):
        change.delete_channel(channel)
    _leave_rules(change, project_id)
    shares = intent.channel_projects.c
    shared = connection.scalars(
        sa.select(shares.channel_id).where(shares.project_id == project_id)
    )
    for channel in channels.get_many(connection, None, shared).values():
        sharing.remove(connection, channel.id, project_id)
        change.record("channel", "unshare", channel, project_id=project_id)
    own = intent.bindings.c
    change.delete_bindings(
        bindings.where(
            connection, own.project_id == project_id, own.rule_id.is_(None)
        )
    )
    change.set_quota(project_id, QuotaSpec())
    networks = observed.networks.c
    change.settle(
        connection.scalars(
            sa.select(networks.id).where(networks.project_id == project_id)
        ).all()
    )


def _leave_rules(change: Change, project_id: str) -> None:
    for rule in rules.where(change.connection):
        if project_id not in rule.project_ids:
            continue
        others = [each for each in rule.project_ids if each != project_id]
        if not (others or rule.network_ids):
            rules.delete(change.connection, rule.id)
            change.record("rule", "delete", rule)
            continue
        changes = {"project_ids": others}
        if not others:
            # With no project left to narrow them, tags would match in all.
            changes["network_tags"] = []
        rule = rule.model_copy(
            update=changes | history.next_revision(rule.revision)
        )
        rules.update(change.connection, rule)
        change.record("rule", "update", rule, changed=sorted(changes))
