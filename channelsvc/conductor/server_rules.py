"""Binds the servers that rules name, as the inventory comes to have them."""

import collections
from collections.abc import Collection, Mapping
import dataclasses
import functools
import logging

import pydantic
import sqlalchemy as sa

from channelsvc.audit import Audit
from channelsvc.background import first_line
from channelsvc.batches import isolate_failures
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db import unit_of_work
from channelsvc.db.engine import Database
from channelsvc.db.intent import bindings, channels, rules, sharing, uniqueness
from channelsvc.db.locks import Extent
from channelsvc.db.observed import marks, networks
from channelsvc.inventory.source import InventoryError, Source
from channelsvc.model import errors
from channelsvc.model.intent import history, server_rule
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.rule import Rule
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)

#: The most servers that one transaction binds, since it holds the intent lock.
BATCH = 100
_LONGEST_DETAIL = 300
_FAILED = "the rule cannot be applied; the conductor's log says why"
_UNASSERTED = (
    "its instance id cannot be asserted on any of its networks that may use "
    "the channel"
)


@dataclasses.dataclass(frozen=True)
class _Server:
    id: str
    project_id: str
    metadata: Mapping[str, str]


@dataclasses.dataclass
class _Listing:
    """A rule's servers, as far as the inventory has answered."""

    servers: list[_Server] = dataclasses.field(default_factory=list)
    #: What it could not say.
    faults: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Changes:
    """What a rule needs done."""

    #: Bindings to make, each with those that it replaces.
    new: list[tuple[Binding, list[Binding]]] = dataclasses.field(
        default_factory=list
    )
    #: Bindings on a network that their server has left for another.
    left: list[Binding] = dataclasses.field(default_factory=list)
    #: Why servers stay unbound, by their ids.
    unbound: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def detail(self) -> str:
        if not self.unbound:
            return ""
        first, others = min(self.unbound), len(self.unbound) - 1
        more = f" (and {others} more)" if others else ""
        return f"server {first}{more} is not bound: {self.unbound[first]}"


@dataclasses.dataclass
class ServerRules:
    """A listing can leave out a server that exists, so it unbinds none.

    ``DeletedServers`` does that. A server keeps the alias it was bound with.
    """

    source: Source
    database: Database
    sync: InventorySync
    agents: AgentClient
    audit: Audit
    trusted_projects: Collection[str]
    #: Seconds between steps.
    interval: float

    def reset(self) -> None:
        """Do nothing: each step starts from what SQL has."""

    def step(self) -> bool:
        """Return whether there may be more to bind at once."""
        more = False
        with self.database.reading() as connection:
            wanted = rules.for_servers(connection)
        for rule in wanted:
            try:
                more |= self._apply(rule, self._list(rule))
            except Exception as error:
                self.sync.raise_if_outage(error)
                self._mark_failed(rule, error)
        return more

    def _mark_failed(self, rule: Rule, error: Exception) -> None:
        with self.database.reading() as connection:
            said = marks.UNBOUND.get(connection, [rule.id]).get(rule.id)
        if said != _FAILED:
            LOG.error("Cannot apply rule %s", rule.id, exc_info=error)
            self.database.change(lambda x: _say(x, rule, _FAILED))

    def _list(self, rule: Rule) -> _Listing:
        listing = _Listing()
        for project in rule.project_ids:
            try:
                found = self.source.servers_of(project)
            except InventoryError as error:
                listing.faults.append(
                    f"servers of project {project} cannot be listed: "
                    f"{first_line(error)}"
                )
            else:
                listing.servers += (
                    _Server(key, project, found[key]) for key in found
                )
        if rule.link == "network":
            try:
                self._read_networks(listing)
            except InventoryError as error:
                listing.faults.append(
                    f"networks cannot be read: {first_line(error)}"
                )
        return listing

    def _read_networks(self, listing: _Listing) -> None:
        """Copy new servers' networks: one with no binding is seldom read."""
        ids = [each.id for each in listing.servers]
        with self.database.reading() as connection:
            placed = networks.of_servers(connection, ids)
        found: dict[str, set[str]] = {}

        def find(some: list[str]) -> None:
            for key in some:
                if key not in found:
                    found[key] = self.source.networks_of(key)

        try:
            failed = isolate_failures(
                (key for key in ids if key not in placed), find, lambda _: None
            )
        finally:
            if unread := {x for each in found.values() for x in each}:
                self.sync.copy_each(sorted(unread))
        listing.faults += (
            f"ports of server {key} cannot be read: {first_line(failed[key])}"
            for key in sorted(failed)
        )

    def _apply(self, rule: Rule, listing: _Listing) -> bool:
        """Take the intent lock only if there is something to change."""

        def review(connection: sa.Connection) -> tuple[_Changes, str]:
            channel = channels.get_many(connection, [rule.channel_id]).get(
                rule.channel_id
            )
            if not channel or rules.where(connection, id=rule.id) != [rule]:
                return _Changes(), ""  # The next step takes up the edit.
            if why := (
                channel.unreadable
                or server_rule.fault(rule, channel, self.trusted_projects)
            ):
                return _Changes(), why[:_LONGEST_DETAIL]
            changes = _compare(connection, rule, channel, listing.servers)
            detail = "; ".join(filter(None, [*listing.faults, changes.detail]))
            return changes, detail[:_LONGEST_DETAIL]

        def work(uow: unit_of_work.UnitOfWork) -> None:
            changes, detail = review(uow.connection)
            uow.stay_within(_extent(uow.connection, rule, changes))
            uow.delete_bindings(changes.left)
            for binding, replaced in changes.new:
                _add(uow, binding, replaced)
            uow.resolve(uow.changed_scopes.copy())
            _say(uow.connection, rule, detail)

        with self.database.reading() as connection:
            changes, detail = review(connection)
            said = marks.UNBOUND.get(connection, [rule.id]).get(rule.id, "")
            extent = _extent(connection, rule, changes)
        if changes.new or changes.left or detail != said:
            unit_of_work.commit(
                self.database, self.agents, self.audit, work, extent
            )
        if detail and detail != said:
            LOG.warning("Rule %s: %s", rule.id, detail)
        return len(changes.new) == BATCH


def _extent(
    connection: sa.Connection, rule: Rule, changes: _Changes
) -> Extent:
    """The channel's lock also guards the rule's mark."""
    touched = list(changes.left)
    for binding, replaced in changes.new:
        touched += binding, *replaced
    extent = uniqueness.extent_of(connection, touched)
    return extent | Extent.of(rule.channel_id)


def _say(connection: sa.Connection, rule: Rule, detail: str) -> None:
    marks.UNBOUND.remove(connection, [rule.id])
    if detail:
        marks.UNBOUND.put(connection, {rule.id: detail})


def _add(
    uow: unit_of_work.UnitOfWork, binding: Binding, replaced: list[Binding]
) -> None:
    try:
        uniqueness.check(uow.connection, binding, replaced)
    except errors.Conflict:
        return  # It clashes with another new one, as the next step will say.
    uow.delete_bindings(replaced)
    if binding.link:
        networks.add_server(
            uow.connection, binding.scope_id, binding.project_id
        )
    uow.add_binding(binding)


def _compare(
    connection: sa.Connection,
    rule: Rule,
    channel: Channel,
    servers: list[_Server],
) -> _Changes:
    shares = sharing.of_channel(connection, channel.id)
    may_use = functools.partial(sharing.may_use, channel, shares)
    bound = collections.defaultdict(list)
    for each in bindings.where(connection, channel_id=channel.id):
        bound[each.server_id].append(each)
    placed = {}
    if rule.link == "network":
        placed = networks.of_servers(connection, (x.id for x in servers))
    owners = {
        each.id: each.project_id
        for each in networks.summaries_of(
            connection, {x for on in placed.values() for x in on}
        )
        if may_use(each.project_id)
    }
    asserted = {x: networks.asserted_servers(connection, x) for x in owners}
    changes = _Changes()
    for server in servers:
        if len(changes.new) == BATCH:
            break
        on = placed.get(server.id, set())
        usable = {
            key: owners[key]
            for key in on
            if server.id in asserted.get(key, ())
        }
        old = bound[server.id]
        why = ""
        if own := next((x for x in old if x.rule_id == rule.id), None):
            if on and own.network_id not in usable:
                if usable or own.network_id not in on:
                    changes.left.append(own)
                else:
                    why = _UNASSERTED
        elif not may_use(server.project_id):
            why = "its project may not use the channel"
        elif rule.alias_key and rule.alias_key not in server.metadata:
            why = f"its metadata has no {rule.alias_key}"
        elif rule.link == "network" and on.isdisjoint(owners):
            why = "it has no port on a network that may use the channel"
        elif rule.link == "network" and not usable:
            why = _UNASSERTED
        else:
            why = _bind(connection, rule, server, usable, old, changes)
        if why:
            changes.unbound[server.id] = why
    return changes


def _bind(
    connection: sa.Connection,
    rule: Rule,
    server: _Server,
    usable: Mapping[str, str],
    old: list[Binding],
    changes: _Changes,
) -> str:
    """Add a server's binding to ``changes`` if it needs one, or say why not.

    :param usable: the networks that identify it, each with its project.
    :param old: its bindings, none of which this rule made.
    """
    place = min(
        usable.items(),
        key=lambda each: (each[1] != server.project_id, each[0]),
        default=(None, server.project_id),
    )
    try:
        binding = _binding(rule, server, *place)
    except pydantic.ValidationError:
        return f"its {rule.alias_key} is not a valid alias"
    if any(_serves_as(each, binding, usable) for each in old):
        return ""
    for each in old:
        if each.mandatory or each.unreadable or not rule.mandatory:
            return f"its binding {each.id} differs from what the rule wants"
    try:
        uniqueness.check(connection, binding, old)
    except errors.Conflict as error:
        return str(error)
    changes.new.append((binding, old))
    return ""


def _serves_as(old: Binding, wanted: Binding, usable: Collection[str]) -> bool:
    """Tell whether a binding gives its server all that a rule's would."""
    return (
        (old.link, old.alias) == (wanted.link, wanted.alias)
        and bool(old.link or (old.shares_network and old.network_id in usable))
        and old.decision == "approved"
        and not old.withdrawn
        # A mandatory binding would win the port.
        and not (old.conflict and wanted.mandatory and not old.mandatory)
    )


def _binding(
    rule: Rule, server: _Server, network_id: str | None, project_id: str
) -> Binding:
    return Binding(
        channel_id=rule.channel_id,
        server_id=server.id,
        alias=server.metadata[rule.alias_key] if rule.alias_key else None,
        link=rule.binding_link,
        network_id=network_id,
        project_id=project_id,
        decision="approved",
        rule_id=rule.id,
        mandatory=rule.mandatory,
        **history.new(),
    )
