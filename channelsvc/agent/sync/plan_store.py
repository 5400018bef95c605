"""The host's plan in memory, merged from the conductors' answers."""

from collections.abc import Callable, Iterable
import dataclasses
import math
import threading
import time

from channelsvc.agent.index import Index
from channelsvc.agent.sync.stored_network import StoredNetwork
from channelsvc.background import Clock
from channelsvc.host import heap
from channelsvc.model.wire.plan import ChannelPlan, HostPlan, NetworkPlan

#: Seconds that a network's plan is kept after its last site went, in case
#: the site comes back while no conductor can be reached.
LINGER = 600


class PlanStore:
    """Networks that have bindings or backends, and the bound channels.

    Hold ``lock`` to read several things consistently. ``on_change`` is
    called under it, with the ids of networks and of channels, and anchors.
    """

    def __init__(
        self,
        on_change: Callable[[set[str], set[str], set[str]], None],
        clock: Clock = time.monotonic,
    ) -> None:
        self.lock = threading.RLock()
        self.networks: dict[str, StoredNetwork] = {}
        self.channels: dict[str, ChannelPlan] = {}
        #: A conductor has answered for the whole host since the start.
        self.fresh = False
        #: The saved plan's ``allowed_cidrs``, by binding.
        self.saved_cidrs: dict[str, tuple[str, ...]] = {}
        self._on_change = on_change
        self._clock = clock
        self._by_anchor, self._by_channel = Index(), Index()
        # The last revision of each emptied network, and when it came.
        self._emptied: dict[str, tuple[int, float]] = {}
        self._received_at: dict[str, float] = {}
        self._siteless_since: dict[str, float] = {}

    def networks_at(self, anchors: Iterable[str]) -> set[str]:
        """Return the networks that have any of these anchors."""
        with self.lock:
            return self._by_anchor.find(anchors)

    def networks_beyond(self, anchors: Iterable[str]) -> set[str]:
        """Return the networks that have none of these anchors."""
        with self.lock:
            return self.networks.keys() - self._by_anchor.find(anchors)

    def bound_to(self, channel_ids: Iterable[str]) -> set[str]:
        """Return the networks that are bound to any of these channels."""
        with self.lock:
            return self._by_channel.find(channel_ids)

    def channels_of(self, network_id: str) -> list[ChannelPlan]:
        """Return the channels that are bound to a network."""
        with self.lock:
            own = self._by_channel.keys_of(network_id)
            return [self.channels[each] for each in own]

    def holder_counts(self) -> dict[str, int]:
        """Count, by channel, the addresses that only ``holder`` names."""
        with self.lock:
            return {
                channel.id: sum(
                    self.networks[each].holders
                    for each in self._by_channel.find([channel.id])
                )
                for channel in self.channels.values()
                if channel.identity == "holder"
            }

    def revisions(self, network_ids: Iterable[str]) -> dict[str, int]:
        """Return the revisions to send as ``PlanRequest.known``."""
        with self.lock:
            return {
                each: self.networks[each].revision if self.fresh else 0
                for each in network_ids
                if each in self.networks
            }

    def accept(self, answer: HostPlan, asked_at: float = -math.inf) -> None:
        """Store what is newer in an answer that was requested at ``asked_at``.

        A lower revision is ignored, with two exceptions. The first answers
        replace a saved plan. And after the database is restored, networks
        are given new revisions but channels go back to old ones.
        """
        offered = {channel.id: channel for channel in answer.channels}
        with self.lock:
            taken = [
                plan
                for plan in answer.networks
                if self._should_accept(plan, asked_at)
            ]
            channels = set()
            needed = {each: offered[each] for each in _channel_ids(*taken)}
            for channel_id, new in needed.items():
                old = self.channels.get(channel_id)
                stale = (
                    old is not None
                    and new.revision < old.revision
                    and asked_at <= self._received_at[channel_id]
                )
                if new != old and not (self.fresh and stale):
                    self.channels[channel_id] = new
                    self._received_at[channel_id] = self._clock()
                    channels.add(channel_id)
            self._replace(taken, channels)

    def restore(self, saved: HostPlan, callers: dict[str, bytes]) -> None:
        """Load a saved plan, whose callers are given as JSON by network."""
        with self.lock:
            self.accept(saved)
            for plan in saved.networks:
                if plan.id not in self.networks:
                    continue
                self.networks[plan.id] = StoredNetwork.of(
                    plan, callers[plan.id]
                )
                for each in plan.bindings:
                    cidrs = self.channels[each.channel_id].allowed_cidrs
                    if cidrs is not None:
                        self.saved_cidrs[each.id] = tuple(cidrs)

    def mark_fresh(self) -> None:
        with self.lock:
            if not self.fresh:
                self.fresh = True
                self._on_change(set(), set(), set())

    def forget_siteless(self, anchors: set[str]) -> None:
        """Drop networks that have long had none of the host's anchors."""
        now = self._clock()
        with self.lock:
            siteless = self.networks_beyond(anchors)
            self._siteless_since = {
                each: self._siteless_since.get(each, now)
                for each in siteless
                if not any(x.port for x in self.networks[each].plan.bindings)
            }
            self._emptied = {
                network_id: (revision, when)
                for network_id, (revision, when) in self._emptied.items()
                if now - when < LINGER
            }
            expired = [
                NetworkPlan(id=network_id, revision=0)
                for network_id, since in self._siteless_since.items()
                if now - since >= LINGER
            ]
            self._replace(expired, set())

    def _should_accept(self, plan: NetworkPlan, asked_at: float) -> bool:
        if stored := self.networks.get(plan.id):
            return not self.fresh or plan.revision >= stored.revision
        # An answer that arrives late must not bring a network back, though one
        # that is created again may restart its revisions.
        revision, when = self._emptied.get(plan.id, (0, -math.inf))
        return asked_at > when or plan.revision >= revision

    def _replace(self, plans: list[NetworkPlan], channels: set[str]) -> None:
        networks, anchors, released = set(), set[str](), set()
        for plan in plans:
            old, new = self.networks.get(plan.id), _stored(plan)
            if new is None:
                self._emptied[plan.id] = plan.revision, self._clock()
            if new == old:
                continue
            networks.add(plan.id)
            anchors.update(self._by_anchor.keys_of(plan.id))
            if old:
                del self.networks[plan.id]
            if new:
                if old and old.packed_callers == new.packed_callers:
                    # The reconciler holds those, and would keep its copy.
                    kept = old.packed_callers
                    new = dataclasses.replace(new, packed_callers=kept)
                self.networks[plan.id] = new
                anchors.update(plan.anchors)
            self._by_anchor.replace(plan.id, plan.anchors if new else ())
            released |= self._by_channel.replace(plan.id, _channel_ids(plan))
        for channel_id in released:
            if channel_id not in self._by_channel:
                del self.channels[channel_id], self._received_at[channel_id]
                channels.add(channel_id)
        if networks or channels:
            self._on_change(networks, channels, anchors)


def _stored(plan: NetworkPlan) -> StoredNetwork | None:
    if not (plan.bindings or plan.published or plan.unreadable):
        return None
    return StoredNetwork.of(plan)


def _channel_ids(*plans: NetworkPlan) -> set[str]:
    return {heap.shared(x.channel_id) for plan in plans for x in plan.bindings}
