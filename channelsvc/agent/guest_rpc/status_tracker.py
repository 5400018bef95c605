"""What the last pass made of each binding of an rpc channel."""

from collections.abc import Collection, Mapping

from channelsvc.agent.guest_rpc import outcomes
from channelsvc.agent.guest_rpc.desired import Entry
from channelsvc.agent.status import Outcome, Status
from channelsvc.background import Clock
from channelsvc.bridge import protocol
from channelsvc.model.wire.plan import BindingPlan, ChannelPlan, NetworkPlan

#: Seconds for which a passing trouble counts as still being set up.
PATIENCE = 15.0


class Standing:
    """One thread updates it, and any may read it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._statuses: dict[str, dict[str, Status]] = {}
        self._by_binding: dict[str, Status] = {}
        self._waiting_since: dict[str, float] = {}
        #: Some binding is still being set up.
        self.unsettled = False

    def without_network(self, plan: NetworkPlan) -> list[Status]:
        """Return the statuses of the bindings that have a link instead."""
        statuses = self._by_binding
        return [
            statuses[each.id]
            for each in plan.bindings
            if each.link and each.id in statuses
        ]

    def behind(self, binding: BindingPlan, channel: ChannelPlan) -> Outcome:
        """Say how what lies behind a binding's listeners fares."""
        status = self._by_binding.get(binding.id)
        if status and (status.revision, status.channel_revision) == (
            binding.revision,
            channel.revision,
        ):
            return status.outcome
        return outcomes.STARTING

    def update(
        self,
        entries: Mapping[str, list[Entry]],
        servers: Collection[str],
        state: protocol.State | None,
        link_troubles: Mapping[str, Outcome],
    ) -> set[str]:
        """Judge anew; return the networks and servers that have changed."""
        before, self._waiting_since = self._waiting_since, {}
        self.unsettled = False
        new = {
            scope: {
                entry.binding.id: self._status(
                    entry, outcomes.judge(entry, state, link_troubles), before
                )
                for entry in its
                if entry.binding.link is None or scope in servers
            }
            for scope, its in entries.items()
        }
        old, self._statuses = self._statuses, new
        self._by_binding = {
            key: status for its in new.values() for key, status in its.items()
        }
        return {each for each in old | new if old.get(each) != new.get(each)}

    def _status(
        self, entry: Entry, outcome: Outcome, before: Mapping[str, float]
    ) -> Status:
        binding = entry.binding
        if outcome.state == "waiting":
            now = self._clock()
            since = self._waiting_since[binding.id] = before.get(
                binding.id, now
            )
            if now - since < PATIENCE:
                self.unsettled = True
            else:
                outcome = outcome._replace(state="failed")
        return Status(
            binding.id,
            binding.channel_id,
            binding.revision,
            entry.channel_revision,
            outcome,
        )
