"""Finds and deletes everything of a project that Keystone has deleted."""

import collections
from collections.abc import Iterator
import dataclasses

import sqlalchemy as sa

from channelsvc.db.intent import bindings, channels, rules
from channelsvc.db.tables import intent, observed
from channelsvc.db.unit_of_work import UnitOfWork
from channelsvc.model.intent.quota import QuotaSpec


@dataclasses.dataclass
class Holdings:
    """What :func:`purge` would take from one project."""

    channels: int = 0
    #: Those that no rule made.
    bindings: int = 0
    shares: int = 0
    #: The rules that name it.
    rules: int = 0
    quota: bool = False
    #: The other projects that a purge would cut off; see :func:`users`.
    used_by: set[str] = dataclasses.field(default_factory=set)


def holdings(connection: sa.Connection) -> dict[str, Holdings]:
    """Return what each project has, if it has anything."""
    found = collections.defaultdict[str, Holdings](Holdings)

    def counts(
        table: sa.Table, *conditions: sa.ColumnElement[bool]
    ) -> list[tuple[Holdings, int]]:
        query = sa.select(table.c.project_id, sa.func.count())
        query = query.where(*conditions).group_by(table.c.project_id)
        return [(found[key], n) for key, n in connection.execute(query)]

    for each, count in counts(intent.channels):
        each.channels = count
    by_hand = intent.bindings.c.rule_id.is_(None)
    for each, count in counts(intent.bindings, by_hand):
        each.bindings = count
    for each, count in counts(intent.channel_projects):
        each.shares = count
    for each, _ in counts(intent.quotas):
        each.quota = True
    for rule in rules.where(connection):
        for project_id in () if rule.unreadable else rule.project_ids:
            found[project_id].rules += 1
    for owner_id, user_id in _owners_and_users(connection):
        found[owner_id].used_by.add(user_id)
    return dict(found)


def users(connection: sa.Connection, project_id: str) -> set[str]:
    """Return the other projects that a project's purge would cut off.

    They have bound its channels, or have guests on a network that would lose
    a binding.
    """
    return {user for _, user in _owners_and_users(connection, project_id)}


def _owners_and_users(
    connection: sa.Connection, only_owner: str | None = None
) -> Iterator[tuple[str, str]]:
    channel, binding = intent.channels.c, intent.bindings.c
    guest = observed.guest_ports.c
    bound = intent.channels.join(intent.bindings)
    with_guests = bound.join(
        observed.guest_ports, guest.network_id == binding.network_id
    )
    for owner, user, tables, condition in (
        (channel.project_id, binding.project_id, bound, sa.true()),
        (channel.project_id, guest.project_id, with_guests, sa.true()),
        (
            binding.project_id,
            guest.project_id,
            with_guests,
            binding.rule_id.is_(None),
        ),
    ):
        query = sa.select(owner, user).select_from(tables).distinct()
        query = query.where(condition, owner != user)
        if only_owner is not None:
            query = query.where(owner == only_owner)
        yield from connection.execute(query).tuples().all()


def network_owners(connection: sa.Connection) -> list[str]:
    """Return the projects that have a network in the inventory."""
    query = sa.select(observed.networks.c.project_id).distinct()
    return list(connection.scalars(query))


def purge(uow: UnitOfWork, project_id: str) -> None:
    """Delete its channels, bindings, shares and quota; drop it from rules.

    Rules that match by tag, or match all, bind its networks for as long as
    Neutron has them. Usage stays, since it may not have been billed yet.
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
