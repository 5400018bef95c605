"""Keeps the status of each binding of an rpc channel."""

from collections.abc import Collection, Mapping

from channelsvc.agent.guest_rpc import outcomes
from channelsvc.agent.guest_rpc.desired import RpcBinding
from channelsvc.agent.status import Outcome, Status
from channelsvc.background import Clock
from channelsvc.bridge import protocol
from channelsvc.model.wire.operation import Presence
from channelsvc.model.wire.plan import BindingPlan, ChannelPlan, NetworkPlan

#: Seconds for which a binding may be waiting before it counts as failed.
GRACE = 15.0


class RpcStatusTracker:
    """One thread updates it, and any may read it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._statuses: dict[str, list[Status]] = {}
        self._by_binding: dict[str, Status] = {}
        self._waiting_since: dict[str, float] = {}
        #: Some binding is still being set up.
        self.waiting = False
        #: By binding; empty while there is no bridge.
        self.presence: dict[str, Presence] = {}

    def linked(self, plan: NetworkPlan) -> list[Status]:
        """Return the statuses of bindings that use a link, not a network."""
        statuses = self._by_binding
        return [
            statuses[each.id]
            for each in plan.bindings
            if each.link and each.id in statuses
        ]

    def outcome(self, binding: BindingPlan, channel: ChannelPlan) -> Outcome:
        """Return the bridge's part of the outcome of a network's binding."""
        status = self._by_binding.get(binding.id)
        if status and (status.revision, status.channel_revision) == (
            binding.revision,
            channel.revision,
        ):
            return status.outcome
        return outcomes.STARTING

    def update(
        self,
        bindings: Mapping[str, list[RpcBinding]],
        servers: Collection[str],
        state: protocol.State | None,
        link_faults: Mapping[str, Outcome],
    ) -> set[str]:
        """Recompute all; return the networks and servers that changed."""
        before, self._waiting_since = self._waiting_since, {}
        self.waiting = False
        new: dict[str, list[Status]] = {scope: [] for scope in bindings}
        for scope, in_scope in bindings.items():
            for each in in_scope:
                if each.binding.link is None or scope in servers:
                    outcome = outcomes.of_binding(each, state, link_faults)
                    new[scope].append(self._status(each, outcome, before))
        self.presence = {
            each.binding.id: outcomes.presence(each, state)
            for in_scope in bindings.values()
            for each in in_scope
            if state
        }
        old, self._statuses = self._statuses, new
        self._by_binding = {x.id: x for each in new.values() for x in each}
        return {each for each in old | new if old.get(each) != new.get(each)}

    def _status(
        self, wanted: RpcBinding, outcome: Outcome, before: Mapping[str, float]
    ) -> Status:
        binding = wanted.binding
        if outcome.state == "waiting":
            now = self._clock()
            since = before.get(binding.id, now)
            self._waiting_since[binding.id] = since
            if now - since < GRACE:
                self.waiting = True
            else:
                outcome = outcome._replace(state="failed")
        return Status(
            binding.id,
            binding.channel_id,
            binding.revision,
            wanted.channel_revision,
            outcome,
        )
