"""Gives each binding its status, and tracks how long it has been waiting."""

from collections.abc import Callable

from channelsvc.agent.reconcile import outcomes
from channelsvc.agent.reconcile.outcomes import Faults
from channelsvc.agent.reconcile.planner import DesiredBinding, DesiredNetwork
from channelsvc.agent.sites import site
from channelsvc.agent.status import SERVING, Outcome, Status, too_old, worst
from channelsvc.background import Clock
from channelsvc.host import heap
from channelsvc.model.observed.traits import Traits
from channelsvc.model.wire.plan import NetworkPlan

#: Seconds for which an absent relay counts as starting.
RELAY_GRACE = 15

_UNREADABLE = too_old("agent", "agent_too_old")
_SILENT = Outcome(
    "failed", "the relay is not answering on a host", "relay_down"
)


class StatusTracker:
    """Works out statuses. ``upstream`` covers HAProxy, bridge and backends."""

    def __init__(
        self, upstream: Callable[[DesiredBinding], list[Outcome]], clock: Clock
    ) -> None:
        #: The networks that time, or another try, could change. Any other
        #: fault ends with an event, and costs nothing meanwhile.
        self.needs_retry: set[str] = set()
        self._upstream = upstream
        self._clock = clock
        # By network, then by binding.
        self._waiting_since: dict[str, dict[str, float]] = {}

    def statuses(
        self,
        desired: DesiredNetwork,
        plan: NetworkPlan | None,
        faults: Faults | None,
        silent: bool = False,
    ) -> list[Status]:
        """Return a network's statuses.

        ``faults`` is None with no relay, or with one that is ``silent``.
        """
        self.needs_retry.discard(desired.network_id)
        before = self._waiting_since.pop(desired.network_id, {})
        if plan is None:
            return []
        now = self._clock()
        statuses = [
            Status(x.id, "", x.revision, x.channel_revision, _UNREADABLE)
            for x in plan.unreadable
        ]
        for wanted in desired.bindings:
            if not wanted.sites:
                continue
            binding = wanted.binding
            outcome = self._outcome(wanted, plan, faults, 0)
            if outcome.state == "waiting":
                since = before.get(binding.id, now)
                self._waiting_since.setdefault(plan.id, {})[binding.id] = since
                outcome = self._outcome(wanted, plan, faults, now - since)
            if silent:
                outcome = _SILENT
            if outcome.state == "waiting" or _failed(wanted, plan, faults):
                self.needs_retry.add(plan.id)
            statuses.append(
                Status(
                    binding.id,
                    wanted.channel.id,
                    binding.revision,
                    wanted.channel.revision,
                    outcome,
                    heap.shared(outcomes.addresses(wanted)),
                )
            )
        return statuses

    def _outcome(
        self,
        wanted: DesiredBinding,
        plan: NetworkPlan,
        faults: Faults | None,
        waited: float,
    ) -> Outcome:
        if faults is None:
            return Outcome(
                "waiting" if waited < RELAY_GRACE else "failed",
                "the relay is not running on a host",
                "relay_down",
            )
        if refusal := _relay_fault(wanted, plan, faults):
            return refusal
        routed = any(map(site.is_router_anchor, plan.anchors))
        here = outcomes.of_sites(wanted, faults, routed, waited)
        if routed and here == SERVING:
            cidr = Traits.from_anchors(plan.anchors).isolated_subnet
            if cidr:
                here = outcomes.of_isolated_subnet(wanted, cidr, waited)
        return worst([here, *self._upstream(wanted)])


def _relay_fault(
    wanted: DesiredBinding, plan: NetworkPlan, faults: Faults
) -> Outcome | None:
    subjects = wanted.channel.id, plan.id, wanted.relay_id
    return next((faults[each] for each in subjects if each in faults), None)


def _failed(
    wanted: DesiredBinding, plan: NetworkPlan, faults: Faults | None
) -> bool:
    """Tell whether any action for a binding failed."""
    return faults is not None and (
        _relay_fault(wanted, plan, faults) is not None
        or any(outcomes.of_listeners(wanted, x, faults) for x in wanted.sites)
    )
