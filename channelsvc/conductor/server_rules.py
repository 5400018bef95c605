"""Binds the servers that rules name, as the inventory comes to have them."""

from collections.abc import Collection, Mapping
import dataclasses
import functools
import logging

import pydantic
import sqlalchemy as sa

from channelsvc.audit import Audit
from channelsvc.background import first_line
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db import unit_of_work
from channelsvc.db.engine import Database
from channelsvc.db.intent import bindings, channels, rules, sharing, uniqueness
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


@dataclasses.dataclass(frozen=True)
class _Server:
    id: str
    project_id: str
    metadata: Mapping[str, str]


@dataclasses.dataclass
class _Changes:
    """What a rule needs done."""

    new: list[Binding] = dataclasses.field(default_factory=list)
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
                servers, fault = self._servers(rule), ""
            except InventoryError as error:
                servers = []
                fault = f"servers cannot be listed: {first_line(error)}"
            more |= self._apply(rule, servers, fault)
        return more

    def _servers(self, rule: Rule) -> list[_Server]:
        found = [
            _Server(server_id, project, metadata)
            for project in rule.project_ids
            for server_id, metadata in self.source.servers_of(project).items()
        ]
        if rule.link == "network":
            # A network with no binding is seldom read.
            with self.database.reading() as connection:
                placed = networks.of_servers(connection, (x.id for x in found))
            unread = {
                network_id
                for each in found
                if each.id not in placed
                for network_id in self.source.networks_of(each.id)
            }
            if unread:
                self.sync.copy_each(sorted(unread))
        return found

    def _apply(self, rule: Rule, servers: list[_Server], fault: str) -> bool:
        """Take the intent lock only if there is something to change."""

        def review(connection: sa.Connection) -> tuple[_Changes, str]:
            channel = channels.get_many(connection, [rule.channel_id]).get(
                rule.channel_id
            )
            if not channel or rules.where(connection, id=rule.id) != [rule]:
                return _Changes(), ""  # The next step takes up the edit.
            if why := (
                fault
                or channel.unreadable
                or server_rule.fault(rule, channel, self.trusted_projects)
            ):
                return _Changes(), why[:_LONGEST_DETAIL]
            changes = _compare(connection, rule, channel, servers)
            return changes, changes.detail[:_LONGEST_DETAIL]

        def work(uow: unit_of_work.UnitOfWork) -> None:
            changes, detail = review(uow.connection)
            uow.delete_bindings(changes.left)
            for binding in changes.new:
                _add(uow, binding)
            uow.resolve(uow.changed_scopes.copy())
            marks.UNBOUND.remove(uow.connection, [rule.id])
            if detail:
                marks.UNBOUND.put(uow.connection, {rule.id: detail})

        with self.database.reading() as connection:
            changes, detail = review(connection)
            said = marks.UNBOUND.get(connection, [rule.id]).get(rule.id, "")
        if changes.new or changes.left or detail != said:
            unit_of_work.commit(self.database, self.agents, self.audit, work)
        if detail and detail != said:
            LOG.warning("Rule %s: %s", rule.id, detail)
        return len(changes.new) == BATCH


def _add(uow: unit_of_work.UnitOfWork, binding: Binding) -> None:
    try:
        uniqueness.check(uow.connection, binding)
    except errors.Conflict:
        return  # It clashes with another new one, as the next step will say.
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
    bound = {
        each.server_id: each
        for each in bindings.where(connection, channel_id=channel.id)
    }
    placed = {}
    if rule.link == "network":
        placed = networks.of_servers(connection, (x.id for x in servers))
    changes = _Changes()
    for server in servers:
        if len(changes.new) == BATCH:
            break
        on = placed.get(server.id, set())
        if old := bound.get(server.id):
            if old.rule_id == rule.id and on and old.network_id not in on:
                changes.left.append(old)
            continue
        usable = [
            (each.id, each.project_id)
            for each in networks.summaries_of(connection, on)
            if may_use(each.project_id)
        ]
        why = ""
        if not may_use(server.project_id):
            why = "its project may not use the channel"
        elif rule.alias_key and rule.alias_key not in server.metadata:
            why = f"its metadata has no {rule.alias_key}"
        elif rule.link == "network" and not usable:
            why = "it has no port on a network that may use the channel"
        else:
            place = min(usable, default=(None, server.project_id))
            try:
                binding = _binding(rule, server, *place)
                uniqueness.check(connection, binding)
            except pydantic.ValidationError:
                why = f"its {rule.alias_key} is not a valid alias"
            except errors.Conflict as error:
                why = str(error)
            else:
                changes.new.append(binding)
        if why:
            changes.unbound[server.id] = why
    return changes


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
