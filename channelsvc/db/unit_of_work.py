"""A transaction that changes intent, with the hint and events to send."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

from channelsvc import audit
from channelsvc.db.engine import Database
from channelsvc.db.intent import (
    bindings,
    channels,
    port_backends,
    quotas,
    resolution,
    rules,
    sharing,
)
from channelsvc.db.keys import Keys
from channelsvc.db.locks import Extent, Held
from channelsvc.db.observed import agents, marks, networks
from channelsvc.model.base import Model
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.binding_resolution import BindingChanges
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.model.intent.rule import Rule
from channelsvc.model.wire.hint import Hint

Result = TypeVar("Result")


class UnitOfWork:
    """Makes changes, and collects the networks to bump and audit events."""

    def __init__(
        self, connection: sa.Connection, keys: Keys, held: Held | None = None
    ) -> None:
        """:param held: what is locked; changes are checked against it."""
        self._held = held
        self._needed: Extent | None = Extent()
        self.connection = connection
        self.keys = keys
        self.events: list[audit.Event] = []
        #: The networks and servers whose plans have changed.
        self.changed_scopes: set[str] = set()

    @property
    def extent(self) -> Extent | None:
        """What it has said that it stays within; None for no limit."""
        needed = self._needed
        return needed if needed and needed.names else None

    def stay_within(self, extent: Extent | None) -> None:
        """Add to what the change needs locked; None is everything."""
        self._require(extent)
        self._needed = extent and self._needed and self._needed | extent

    def bump(self) -> Hint:
        """Mark the changed networks' plans, as the change's last step."""
        self._require(Extent.of(network_ids=self.changed_scopes))
        return networks.bump(self.connection, self.changed_scopes)

    def _require(self, extent: Extent | None) -> None:
        if self._held:
            self._held.require(extent)

    def record(
        self, resource: str, action: str, subject: Model, **more: Any
    ) -> None:
        self.events.append(audit.event(resource, action, subject, **more))

    def resolve(self, network_ids: Iterable[str]) -> BindingChanges:
        """Apply rules and port claims after a change to some networks."""
        ids = frozenset(network_ids)
        self._require(Extent(network_ids=ids))
        changes = resolution.resolve(self.connection, ids)
        self.events += audit.events_of(changes)
        for some in changes.created, changes.updated, changes.deleted:
            self.changed_scopes.update(binding.scope_id for binding in some)
        return changes

    def add_binding(self, binding: Binding) -> None:
        bindings.insert(self.connection, [binding])
        self._record_bindings("create", [binding])

    def edit_bindings(
        self, action: str, some: Iterable[Binding], **fields: Any
    ) -> None:
        edited = [binding.revised(**fields) for binding in some]
        bindings.update(self.connection, edited)
        self._record_bindings(action, edited)

    def delete_bindings(self, some: list[Binding]) -> None:
        bindings.delete(self.connection, (binding.id for binding in some))
        self._record_bindings("delete", some)

    def drop_bindings(self, some: list[Binding]) -> None:
        """Delete bindings, and pass their ports to those that wait."""
        if some:
            self.delete_bindings(some)
            self.resolve({binding.scope_id for binding in some})

    def delete_channel(self, channel: Channel) -> None:
        """Delete a channel with its rules and bindings."""
        for rule in rules.where(self.connection, channel_id=channel.id):
            self.record("rule", "delete", rule)
        bound = bindings.where(self.connection, channel_id=channel.id)
        self._record_bindings("delete", bound)
        self.renew_backends(channel.id)
        channels.delete(self.connection, channel.id)
        self.record("channel", "delete", channel)
        self.resolve(binding.scope_id for binding in bound)

    def renew_backends(self, channel_id: str) -> None:
        """Tell the hosts of a channel's port backends that it changes.

        Call it before and after a change of the backends themselves.
        """
        self.changed_scopes |= port_backends.networks_of(
            self.connection, [channel_id]
        )

    def renew_routes(self, channel_ids: Iterable[str]) -> None:
        """Tell callers' hosts that the way to channels' backends changes."""
        self.changed_scopes |= port_backends.callers_of(
            self.connection, channel_ids
        )

    def delete_agent(self, host: str) -> None:
        """Forget a host, with its reports and its tunnel listener."""
        self.renew_routes(port_backends.through_host(self.connection, host))
        agents.delete(self.connection, host)

    def set_quota(self, project_id: str, quota: QuotaSpec) -> None:
        before = quotas.get(self.connection, project_id)
        if quota == before:
            return
        quotas.save(self.connection, project_id, quota)
        self.record("quota", "update", quota, project_id=project_id)
        if (
            quota.backend_cidrs != before.backend_cidrs
            or quota.port_backends != before.port_backends
        ):
            # These are part of what hosts are told about these channels.
            for channel in channels.of_project(self.connection, project_id):
                if channel.delegated:
                    channels.touch(self.connection, channel)
                    self.renew_backends(channel.id)
                    self.changed_scopes.update(
                        bindings.scopes_of(self.connection, channel.id)
                    )

    def unshare(self, channel: Channel, project_id: str) -> None:
        sharing.remove(self.connection, channel.id, project_id)
        self.record("channel", "unshare", channel, project_id=project_id)

    def update_access(
        self, channel: Channel, could_use: Callable[[str], bool]
    ) -> None:
        """Withdraw or restore bindings as a channel's sharing now requires.

        A binding that loses access is kept, so that a mistake can be undone.
        One that an admin made for a project that never had access is left
        alone.

        :param could_use: tells whether a project had access before.
        """
        shares = sharing.of_channel(self.connection, channel.id)
        lost, regained, unwanted = [], [], []
        for binding in bindings.where(self.connection, channel_id=channel.id):
            if sharing.may_use(channel, shares, binding.project_id):
                if binding.withdrawn:
                    regained.append(binding)
            elif binding.by_server_rule:
                unwanted.append(binding)
            elif could_use(binding.project_id) and not binding.rule_id:
                lost.append(binding)
        self.edit_bindings("withdraw", lost, withdrawn=True)
        self.edit_bindings("restore", regained, withdrawn=False)
        self.drop_bindings(unwanted)
        self.apply_rules(channel.id)

    def apply_rules(self, channel_id: str) -> None:
        """Resolve the networks that have a channel, or match its rules."""
        some = rules.where(self.connection, channel_id=channel_id)
        self.resolve(
            bindings.scopes_of(self.connection, channel_id)
            + resolution.matched_networks(self.connection, some)
        )

    def apply_rule(self, rule: Rule, *earlier: Rule) -> None:
        """Resolve only the networks that a change to one rule can affect.

        :param earlier: the rule as it was, if it has been edited.
        """
        if rule.unreadable:
            return self.apply_rules(rule.channel_id)
        self.resolve(
            bindings.scopes_made_by(self.connection, rule.id)
            + resolution.matched_networks(self.connection, [rule, *earlier])
        )

    def apply_server_rule(self, before: Rule, after: Rule | None) -> None:
        """Delete the servers' bindings that an edited rule no longer wants.

        A conductor makes the new ones, since that takes Nova.

        :param after: None if the rule is deleted.
        """
        made = bindings.where(self.connection, rule_id=before.id)
        made = [each for each in made if each.by_server_rule]
        marks.UNBOUND.remove(self.connection, [before.id])
        if not (
            after
            and after.enabled
            and after.binding_link == before.binding_link
            and after.alias_key == before.alias_key
        ):
            return self.drop_bindings(made)
        if after.mandatory != before.mandatory:
            self.edit_bindings("update", made, mandatory=after.mandatory)
            self.resolve({binding.scope_id for binding in made})
        if set(before.project_ids) - set(after.project_ids):
            self.drop_bindings(
                [
                    each
                    for each in made
                    if self._server_project(each) not in after.project_ids
                ]
            )

    def _server_project(self, binding: Binding) -> str | None:
        if binding.link:
            return binding.project_id
        server_id = binding.server_id or ""
        return networks.server_project(self.connection, server_id)

    def _record_bindings(self, action: str, some: list[Binding]) -> None:
        for binding in some:
            self.record("binding", action, binding)
            self.changed_scopes.add(binding.scope_id)


class Agents(Protocol):
    def notify(self, hint: Hint) -> None: ...


def commit(
    database: Database,
    hosts: Agents,
    trail: audit.Audit,
    work: Callable[[UnitOfWork], Result],
    extent: Extent | None = None,
) -> Result:
    """Commit ``work`` under the intent lock, then send its hint and events.

    :param extent: lock only this, unless the work turns out to need more.
    """

    def attempt(
        connection: sa.Connection, held: Held
    ) -> tuple[Result, Hint, UnitOfWork]:
        uow = UnitOfWork(connection, database.keys, held)
        return work(uow), uow.bump(), uow

    result, hint, uow = database.change_within(extent, attempt)
    hosts.notify(hint)
    trail.send(uow.events)
    return result
