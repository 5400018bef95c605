"""Agents' reports: storing them, and reading bindings' statuses from them."""

import collections
from collections.abc import Mapping, Sequence
import dataclasses
import functools
import time
from typing import Any

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.observed import agents as agent_queries
from channelsvc.db.observed import marks, summaries
from channelsvc.db.observed import placements as placement_queries
from channelsvc.db.tables.observed import (
    agent_anchors,
    agents,
    binding_reports,
    binding_summaries,
    network_anchors,
    network_hosts,
    networks,
)
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.observed.agent import MISSED_REPORTS, Agent
from channelsvc.model.observed.network import OVN_ANCHOR_PREFIX
from channelsvc.model.observed.traits import Traits
from channelsvc.model.status import (
    BindingStatus,
    HostState,
    derive,
    on_stale_copy,
    qualify,
)
from channelsvc.model.wire.report import (
    KEEPS_ANY_ANCHOR,
    SUMMARISED_FROM,
    SUMMARY_ANCHOR,
    BindingReport,
    Receipt,
    Report,
)

#: Seconds of silence after which a host no longer affects statuses.
RETIRED_AFTER = 24 * 3600
#: Seconds for which an agent that counts as gone may only be restarting.
AWAITED_FOR = 300


def store(
    connection: sa.Connection, report: Report, sequence: int, now: float
) -> Receipt:
    """Record a report, writing only the rows that it changes."""
    this_host = agents.c.host == report.host
    row = connection.execute(
        agents.select().where(this_host).with_for_update()
    ).first()
    had_summary = row is not None and row.summary_sequence is not None
    # An older conductor stores a report without updating the summary.
    complete = report.full or (
        row is not None
        and row.report_sequence == sequence - 1
        and row.summary_sequence in (None, sequence - 1)
    )
    summarised = had_summary
    if report.full:
        large = len(report.bindings) >= SUMMARISED_FROM
        summarised = large and SUMMARY_ANCHOR in report.anchors
    quiet = [
        x for x in report.bindings if summarised and summaries.is_quiet(x)
    ]
    if summarised and not report.full:
        named = [*(x.id for x in report.bindings), *report.dropped_bindings]
        complete &= summaries.update(connection, report.host, named, quiet)
    values = {
        "version": report.version,
        "gateway": report.gateway,
        "report_interval": report.interval,
        "reported_at": now,
        "report_sequence": sequence if complete else None,
        "summary_sequence": sequence if summarised else None,
    }
    if row is None or not agent_queries.from_row(row).on_time(now):
        values["steady_since"] = now
    if row is None:
        connection.execute(
            agents.insert().values(host=report.host, created_at=now, **values)
        )
    else:
        connection.execute(agents.update().where(this_host).values(**values))
    if report.full and (summarised or had_summary):
        summaries.replace(connection, report.host, quiet)
    _store_anchors(connection, report)
    _store_bindings(connection, report, {each.id for each in quiet})
    return Receipt(send_full=not complete)


def _store_anchors(connection: sa.Connection, report: Report) -> None:
    if not (report.full or report.anchors or report.lost_anchors):
        return
    column = agent_anchors.c.anchor
    query = sa.select(column).filter_by(host=report.host)
    stored = set(connection.scalars(query))
    lost = stored if report.full else stored.intersection(report.lost_anchors)
    wanted = (stored - lost).union(report.anchors)
    if stored - wanted and SUMMARY_ANCHOR not in wanted:
        wanted.add(KEEPS_ANY_ANCHOR)
    delete = agent_anchors.delete().filter_by(host=report.host)
    batched.execute(connection, delete, column, stored - wanted)
    added = sorted(wanted - stored)
    rows = ({"host": report.host, "anchor": anchor} for anchor in added)
    batched.insert(connection, agent_anchors, rows)


def _store_bindings(
    connection: sa.Connection, report: Report, summarised: set[str]
) -> None:
    if not (report.full or report.bindings or report.dropped_bindings):
        return
    table, column = binding_reports, binding_reports.c.binding_id
    wanted = {
        binding.id: binding.model_dump_json(exclude_defaults=True)
        for binding in report.bindings
        if binding.id not in summarised
    }
    query = sa.select(column, table.c.report).filter_by(host=report.host)
    named = [*wanted, *summarised, *report.dropped_bindings]
    if report.full:
        found: list[Any] = list(connection.execute(query))
    else:
        found = batched.execute(connection, query, column, named)
    stored = {row.binding_id: row.report for row in found}
    # Two statements replace any number of rows, on every database.
    stale = {key for key in stored if stored[key] != wanted.get(key)}
    delete = table.delete().filter_by(host=report.host)
    batched.execute(connection, delete, column, stale)
    rows = (
        {"host": report.host, "binding_id": key, "report": document}
        for key, document in wanted.items()
        if stored.get(key) != document
    )
    batched.insert(connection, table, rows)


def statuses(
    connection: sa.Connection,
    bindings: Sequence[Binding],
    channels: Mapping[str, Channel],
    show_hosts: bool = False,
    now: float | None = None,
) -> dict[str, BindingStatus]:
    """Return the status of a page of bindings, by id, in a few statements.

    :param channels: the bindings' channels, by id.
    :param show_hosts: the reader is an admin, and may see host names.
    """
    if not bindings:
        return {}
    hosts = Hosts(connection, bindings, time.time() if now is None else now)
    return {
        each.id: hosts.status(each, channels[each.channel_id], show_hosts)
        for each in bindings
    }


def is_reported(
    connection: sa.Connection, binding_id: str, now: float
) -> bool:
    """Tell whether a host that is not retired last said it has a binding."""
    current = sa.select(agents.c.host).where(_silent_for(now) < RETIRED_AFTER)
    return any(
        connection.scalar(current.join(table).where(has_it).limit(1))
        is not None
        for table, has_it in (
            (binding_reports, binding_reports.c.binding_id == binding_id),
            (binding_summaries, summaries.holds(sa.literal(binding_id))),
        )
    )


def _silent_for(now: float) -> sa.ColumnElement[float]:
    return now - agents.c.reported_at


def _all_reported(connection: sa.Connection, now: float) -> bool:
    """Tell whether SQL has the sites of every agent that may be running."""
    overdue = _silent_for(now) - MISSED_REPORTS * agents.c.report_interval
    known = sa.and_(overdue <= 0, agents.c.report_sequence.is_not(None))
    query = sa.select(sa.func.min(sa.case((known, 1), else_=0)))
    return bool(connection.scalar(query.where(overdue < AWAITED_FOR)))


class Hosts:
    """All that SQL knows about the hosts of some bindings.

    Use it only within the connection's transaction.
    """

    def __init__(
        self,
        connection: sa.Connection,
        bindings: Sequence[Binding],
        now: float,
    ) -> None:
        self._now = now
        # It reads every agent, and few statuses depend on it.
        self._all_reported = functools.cache(
            lambda: _all_reported(connection, now)
        )
        binding_ids = [binding.id for binding in bindings]
        network_ids = {binding.scope_id for binding in bindings}
        self._channel_ids = {each.id: each.channel_id for each in bindings}
        self._equivalent = marks.equivalent_revisions(
            connection, [*binding_ids, *self._channel_ids.values()]
        )
        #: Why a network's copy is out of date, by network.
        self.stale = marks.STALE.get(connection, network_ids)
        self._placements = placement_queries.find(connection, binding_ids)
        rows = batched.select(connection, networks.c.id, network_ids)
        self._network_faults = {row.id: row.obstacle for row in rows}
        self._expected: dict[str, dict[str, bool]]
        self._expected = collections.defaultdict(dict)
        key = network_hosts.c.network_id
        for row in batched.select(connection, key, network_ids):
            self._expected[row.network_id][row.host] = row.idle
        self._sites = collections.defaultdict(list)
        self._anchors: dict[str, set[str]] = collections.defaultdict(set)
        for network_id, anchor, host in connection.execute(
            sa.select(network_anchors, agent_anchors.c.host)
            .outerjoin(
                agent_anchors,
                agent_anchors.c.anchor == network_anchors.c.anchor,
            )
            .where(network_anchors.c.network_id.in_(network_ids))
        ):
            self._anchors[network_id].add(anchor)
            if host is not None:
                self._sites[network_id].append((host, anchor))
        key = binding_reports.c.binding_id
        rows = batched.select(connection, key, binding_ids)
        self._reports = {(x.host, x.binding_id): x.report for x in rows}
        names = {
            *(host for each in self._expected.values() for host in each),
            *(host for each in self._sites.values() for host, _ in each),
            *(each.host for each in self._placements.values() if each.host),
        }
        rows = batched.select(connection, agents.c.host, names)
        self._agents = {x.host: agent_queries.from_row(x) for x in rows}
        self._behind = {x.host for x in rows if x.report_sequence is None}
        if large := {x.host for x in rows if x.summary_sequence is not None}:
            hosts = {x.id: large & self._candidates(x) for x in bindings}
            self._reports = summaries.find(connection, hosts) | self._reports
        self._serving_metadata = set()
        if any(self._expected.values()):
            self._serving_metadata = agent_queries.serving_metadata(connection)

    def status(
        self, binding: Binding, channel: Channel, show_hosts: bool = False
    ) -> BindingStatus:
        derived = derive(binding, channel, *self.of(binding), show_hosts)
        placement = self._placements.get(binding.id)
        if placement and placement.port and binding.mode == "port":
            addresses = [x.partition("/")[0] for x in placement.port.addresses]
            derived = derived.model_copy(update={"addresses": addresses})
        traits = Traits.from_anchors(self._anchors[binding.scope_id])
        if traits.ipv6_only:
            derived = derived.model_copy(update={"ipv6_only": True})
        if derived.status == "IDLE" and self._awaits_agent(binding):
            derived = derived.model_copy(update={"awaits_agent": True})
        if reason := self.stale.get(binding.scope_id):
            derived = on_stale_copy(derived, reason)
        return qualify(derived, binding, traits)

    def of(self, binding: Binding) -> tuple[list[HostState], str]:
        """Return the hosts that should serve a binding, and why none could."""
        if binding.mode == "link_local":
            conductor_fault = self._network_faults.get(binding.scope_id, "")
            return self._link_local_hosts(binding), conductor_fault
        if (placement := self._placements.get(binding.id)) is None:
            return [], ""
        hosts = [placement.host] if placement.host else []
        return [self._state(x, binding.id) for x in hosts], placement.fault

    def _candidates(self, binding: Binding) -> set[str | None]:
        """Return the hosts whose reports may bear on a binding's status."""
        placement = self._placements.get(binding.id)
        return {
            placement.host if placement else None,
            *self._expected[binding.scope_id],
            *(host for host, _ in self._sites[binding.scope_id]),
        }

    def _awaits_agent(self, binding: Binding) -> bool:
        """Only agents tell where a network is, but on OVN Neutron does."""
        anchors = self._anchors[binding.scope_id]
        on_ovn = any(each.startswith(OVN_ANCHOR_PREFIX) for each in anchors)
        return not (on_ovn or self._all_reported())

    def port_lost(self, binding: Binding) -> bool:
        placement = self._placements.get(binding.id)
        return placement is not None and placement.lost

    def _link_local_hosts(self, binding: Binding) -> list[HostState]:
        sited = {
            host
            for host, anchor in self._sites[binding.scope_id]
            if self._counts(self._agents.get(host), anchor)
        }
        host_states = [self._state(host, binding.id) for host in sited]
        for host, idle in self._expected[binding.scope_id].items():
            if host in sited:
                continue
            host_state = self._state(host, binding.id)
            if host_state.agent != "alive":
                host_states.append(host_state)
            elif not idle:
                ours = host in self._serving_metadata
                host_states.append(
                    HostState(
                        host, "alive", has_site=False, serves_metadata=ours
                    )
                )
        return host_states

    def _counts(self, agent: Agent | None, anchor: str) -> bool:
        if agent is None:
            return False
        if anchor.startswith(OVN_ANCHOR_PREFIX):
            # Neutron says which silent hosts still have guests.
            return agent.alive(self._now)
        return self._now - agent.reported_at < RETIRED_AFTER

    def _state(self, host: str, binding_id: str) -> HostState:
        agent = self._agents.get(host)
        if agent is None:
            return HostState(host, "missing")
        alive = agent.alive(self._now)
        state = HostState(
            host,
            "alive" if alive else "silent",
            drain=agent.drain,
            behind=host in self._behind,
        )
        if (document := self._reports.get((host, binding_id))) is None:
            return state
        try:
            # A report grants no access, so unknown fields are safe to ignore.
            report = BindingReport.model_validate_json(
                document, extra="ignore"
            )
        except ValueError:
            return dataclasses.replace(state, unreadable=True)
        channel_id = self._channel_ids[binding_id]
        applied = {
            "revision": self._latest(binding_id, report.revision),
            "channel_revision": self._latest(
                channel_id, report.channel_revision
            ),
        }
        report = report.model_copy(update=applied)
        return dataclasses.replace(state, report=report)

    def _latest(self, object_id: str, revision: int) -> int:
        """Return the latest revision that hosts serve as they do this one."""
        alike = self._equivalent.get(object_id, range(0))
        return alike[-1] if revision in alike else revision
