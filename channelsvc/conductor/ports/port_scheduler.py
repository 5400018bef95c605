"""Gives each ``port`` mode binding one Neutron port, on one live gateway.

This decides which bindings need work, and records the outcome. Each piece of
work starts from what Neutron has, so any may be interrupted: the next adopts
the port, finishes the move or sweeps up.
"""

import collections
from collections.abc import Callable
from concurrent import futures
import contextvars
import dataclasses
import logging
import math
import time

from channelsvc.background import first_line
from channelsvc.conductor.ports import port_reconciler
from channelsvc.conductor.sync.inventory_sync import OUTAGES, retried
from channelsvc.db.engine import Database
from channelsvc.db.observed import agents, networks, placements
from channelsvc.db.observed.placements import Placement
from channelsvc.inventory.neutron_api import Refused
from channelsvc.model.observed.gateway_pool import GatewayPool
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire import causes
from channelsvc.model.wire.hint import Hint
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)

_AT_ONCE = 4
_FAILING = (
    "setting up its Neutron port keeps failing; the conductor's log says why"
)


@dataclasses.dataclass(eq=False, repr=False)
class PortScheduler:
    #: None where there is no Neutron.
    _reconciler: port_reconciler.PortReconciler | None
    _database: Database
    _hints: AgentClient
    _poll_interval: float
    _clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        #: Seconds between steps. Most cost a few queries and nothing else.
        self.interval = 0.5 if self._reconciler else 2.0
        self._audited_at: float | None = None
        # Bindings to compare with Neutron even if SQL looks right.
        self._suspect: set[str] = set()
        self._tried_at: dict[str, float] = {}
        # When the work on each binding began to fail.
        self._failing_since: dict[str, float] = {}

    def reset(self) -> None:
        """Assume nothing about Neutron: another conductor may write to it."""
        self._audited_at = None

    def step(self) -> bool:
        """Tend the bindings that have waited longest; tell if any had."""
        if self._reconciler and self._poll_is_due(self._audited_at):
            self._suspect |= self._reconciler.audit()
            self._audited_at = self._clock()
        with self._database.reading() as connection:
            wanted = placements.wanted(connection)
            placed = placements.find(connection)
            gateways = agents.gateways(connection) if wanted else {}
            relay_down = agents.relay_down(connection) if wanted else set()
        load = collections.Counter(each.host for each in placed.values())
        pool = GatewayPool(gateways, load, self._clock(), relay_down)
        due = [
            key
            for key in wanted.keys() | placed.keys()
            if key not in wanted
            or key not in placed
            or self._needs_work(placed[key], pool)
        ]
        for key in self._failing_since.keys() - wanted.keys() - placed.keys():
            del self._failing_since[key]
        due = [
            key
            for key in due
            if not self._fails_alone(key)
            or self._poll_is_due(self._tried_at.get(key))
        ]
        if not due:
            return False
        due.sort(key=lambda key: self._tried_at.get(key, 0))
        jobs = []
        with futures.ThreadPoolExecutor(_AT_ONCE, "ports") as executor:
            for key in due[:_AT_ONCE]:
                self._tried_at[key] = pool.now
                before = placed.get(key) or Placement(key, wanted[key])
                # So that their progress counts as this thread's.
                run = contextvars.copy_context().run
                jobs.append(
                    executor.submit(
                        run, self._tend, before, key in wanted, pool
                    )
                )
        for job in jobs:
            job.result()
        return True

    def _fails_alone(self, binding_id: str) -> bool:
        """Tell whether Neutron has passed an audit since this one failed."""
        since = self._failing_since.get(binding_id, math.inf)
        return self._audited_at is not None and since < self._audited_at

    def _tend(
        self, before: Placement, wanted: bool, pool: GatewayPool
    ) -> None:
        """Raise what may be an outage, and record a binding's own failure."""
        key = before.binding_id
        try:
            if wanted:
                self._settle(before, pool)
            else:
                self._retire(before)
        except Exception as error:
            if not self._fails_alone(key):
                self._failing_since.setdefault(key, pool.now)
                raise
            LOG.error(
                "The port of binding %s fails: %s",
                key,
                first_line(error),
                exc_info=not isinstance(error, OUTAGES),
            )
            # A port that has a gateway may well be serving.
            if wanted and not before.host and before.fault != _FAILING:
                after = dataclasses.replace(before, fault=_FAILING)
                self._hints.notify(retried(self._record)(before, after))
        else:
            self._failing_since.pop(key, None)

    def _poll_is_due(self, last: float | None) -> bool:
        return last is None or not (
            0 <= self._clock() - last < self._poll_interval
        )

    def _needs_work(self, placed: Placement, pool: GatewayPool) -> bool:
        if placed.lost:
            return False
        if placed.binding_id in self._suspect:
            return True
        waiting = placed.fault in (causes.NO_GATEWAY, causes.GATEWAYS_DRAINED)
        if waiting and pool.live():
            return True
        if placed.fault or self._reconciler is None:
            return self._poll_is_due(self._tried_at.get(placed.binding_id))
        return bool(self._reconciler.successors(placed, pool))

    def _settle(self, before: Placement, pool: GatewayPool) -> None:
        key = before.binding_id
        # If this fails half-way, SQL may look right while Neutron is not.
        self._suspect.add(key)
        if self._reconciler is None:
            after = Placement(key, before.network_id, fault=causes.NO_NEUTRON)
        else:
            try:
                after = self._reconciler.tend(before, pool)
            except Refused as error:
                after = dataclasses.replace(before, fault=str(error))
        if after != before:
            self._hints.notify(retried(self._record)(before, after))
        self._suspect.discard(key)

    def _retire(self, placed: Placement) -> None:
        if self._reconciler:
            self._reconciler.remove(placed.binding_id)
        self._hints.notify(retried(self._record)(placed, None))
        self._suspect.discard(placed.binding_id)
        del self._tried_at[placed.binding_id]

    def _record(self, before: Placement, after: Placement | None) -> Hint:
        with self._database.writing() as connection:
            networks.lock(connection, [before.network_id])
            key = before.binding_id
            blank = Placement(key, before.network_id)
            if placements.find(connection, [key]).get(key, blank) != before:
                # Another conductor took over meanwhile, and may have swept
                # away the port that this one made. Its audit mends the rest.
                return Hint()
            if after is None:
                placements.delete(connection, key)
            else:
                placements.save(connection, after)
            hint = networks.bump(connection, [before.network_id])
        left = [gateway_anchor(before.host)] if before.host else []
        return Hint(changes=[each.also_at(left) for each in hint.changes])
