"""Deletes everything of a project that Keystone has deleted."""

import sqlalchemy as sa

from channelsvc.db.intent import bindings, channels, rules
from channelsvc.db.tables import intent, observed
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model.intent.quota import QuotaSpec


def purge(uow: UnitOfWork, project_id: str) -> None:
    """Delete its channels, bindings, shares and quota; drop it from rules.

    Rules that match by tag, or match all, bind its networks for as long as
    Neutron has them.
    """
    connection = uow.connection
    for channel in channels.of_project(connection, project_id):
        uow.delete_channel(channel)
    _remove_from_rules(uow, project_id)
    query = sa.select(intent.channel_projects.c.channel_id)
    shared = connection.scalars(query.filter_by(project_id=project_id))
    for channel in channels.get_many(connection, shared).values():
        uow.unshare(channel, project_id)
    own = bindings.where(connection, project_id=project_id, rule_id=None)
    uow.delete_bindings(own)
    uow.set_quota(project_id, QuotaSpec())
    uow.resolve(_network_ids(uow, project_id))


def _network_ids(uow: UnitOfWork, project_id: str) -> list[str]:
    """Return the project's networks that the inventory still has."""
    query = sa.select(observed.networks.c.id).filter_by(project_id=project_id)
    return list(uow.connection.scalars(query))


def _remove_from_rules(uow: UnitOfWork, project_id: str) -> None:
    for rule in rules.where(uow.connection):
        if rule.unreadable or project_id not in rule.project_ids:
            continue
        others = [each for each in rule.project_ids if each != project_id]
        if not (others or rule.network_ids):
            rules.delete(uow.connection, [rule.id])
            uow.record("rule", "delete", rule)
            continue
        changes = {"project_ids": others}
        if not others:
            # With no project left, the tags would match in every project.
            changes["network_tags"] = []
        rule = rule.revised(**changes)
        rules.update(uow.connection, [rule])
        uow.record("rule", "update", rule, changed=sorted(changes))
