"""The loop that brings the data plane into line with the plan.

Other threads only mark what has changed. A pass plans the marked networks,
carries the actions out, and hands each binding's status to the reporter.
"""

import dataclasses
import itertools
import logging
import queue
import time

from channelsvc.agent.backends import addresses
from channelsvc.agent.backends.addresses import Resolved
from channelsvc.agent.backends.resolver import Resolver
from channelsvc.agent.gateway.port_namespace import Wiring
from channelsvc.agent.gateway.service import Gateway
from channelsvc.agent.guest_rpc.status_tracker import Standing
from channelsvc.agent.haproxy.service import HttpFront
from channelsvc.agent.reconcile import outcomes, planner
from channelsvc.agent.reconcile.namespace_setup import Fittings
from channelsvc.agent.reconcile.outcomes import Faults
from channelsvc.agent.reconcile.planner import Desired, Observed, Wanted
from channelsvc.agent.reconcile.relay_connection import RelayLink
from channelsvc.agent.reconcile.relay_driver import Ledger
from channelsvc.agent.reconcile.status_tracker import Judge
from channelsvc.agent.sites.watcher import Watcher
from channelsvc.agent.status import Outcome
from channelsvc.agent.sync.plan_store import Store, StoredNetwork
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.background import Clock, DirtySet, Task, TryAgain
from channelsvc.relay.api import messages
from channelsvc.relay.api.client import RelayGone

LOG = logging.getLogger(__name__)

#: Networks in one change, which bounds how long the relay is kept busy.
BATCH = 50
#: Seconds until a network with a fault, or one that is waiting, is retried.
RETRY = 2.0


@dataclasses.dataclass(frozen=True)
class Parts:
    """What a pass reads and drives."""

    store: Store
    watcher: Watcher
    resolver: Resolver
    relay: RelayLink
    front: HttpFront
    gateway: Gateway
    reporter: Reporter
    guests: Standing


class Inbox:
    """What needs a pass. Any thread may add to it, and then triggers one."""

    def __init__(self) -> None:
        self.networks = DirtySet()
        self.channels = DirtySet()
        self.anchors = DirtySet()
        #: Requests for news whose answers are in the store.
        self.news: queue.SimpleQueue[messages.RefreshRequest] = (
            queue.SimpleQueue()
        )


class Reconciler:
    """Owns everything here but ``inbox``, and ``channels`` for reading."""

    def __init__(self, parts: Parts, clock: Clock = time.monotonic) -> None:
        self.inbox = Inbox()
        self.channels: dict[str, Resolved] = {}
        self.task = Task("Reconciling", self._pass, clock=clock)
        self._parts = parts
        self._clock = clock
        self._fittings = Fittings(parts.store, parts.watcher)
        self._judge = Judge(self._behind, clock)
        self._ledger: Ledger | None = None
        self._fresh = False
        self._start_over = True
        # Work that was taken from the inbox and is not done yet.
        self._networks: set[str] = set()
        self._channels: set[str] = set()
        self._unused_channels: set[str] = set()
        self._narrowed_channels: set[str] = set()
        self._news: list[messages.RefreshRequest] = []
        self._retry_at = 0.0
        self._channel_faults: Faults = {}

    def _pass(self) -> None:
        try:
            self._connect()
            self._step()
            while self._networks:
                self._step()
            self._finish()
        except Exception as error:
            # What was half done is unknown: ask the relay what it has.
            self._ledger, self._start_over = None, True
            if isinstance(error, RelayGone):
                raise TryAgain(error) from None
            raise

    def _connect(self) -> None:
        client = self._parts.relay.client
        if client is not (self._ledger and self._ledger.client):
            self._ledger = Ledger(client) if client else None
            self._start_over = True

    def _step(self) -> None:
        """Deal with the marked channels, and with a batch of networks."""
        store, ledger = self._parts.store, self._ledger
        with store.lock:
            self._collect()
            channels = self._resolve_channels()
            batch = list(itertools.islice(self._networks, BATCH))
            self._networks.difference_update(batch)
            stored = {each: store.networks.get(each) for each in batch}
            desired = [self._desire(*each) for each in stored.items()]
        for each in filter(None, stored.values()):
            self._fittings.mark(each.plan.anchors)
        faults = self._fittings.mend(self._fresh)
        if ledger:
            if self._fresh:
                ledger.remove_foreign_listeners()
                self._reset_narrowed(ledger)
            actions = [
                planner.plan(each, self._observe(ledger, each.network_id))
                for each in desired
            ]
            faults |= ledger.apply(channels, actions)
            self._channel_faults |= {
                each: faults[each] for each in channels if each in faults
            }
        faults |= self._channel_faults
        for network, its in zip(desired, stored.values(), strict=True):
            statuses = self._judge.statuses(
                network, its.plan if its else None, faults if ledger else None
            )
            if its:
                statuses += self._parts.guests.without_network(its.plan)
            self._parts.reporter.update(network.network_id, statuses)

    def _collect(self) -> None:
        store, ledger = self._parts.store, self._ledger
        while not self.inbox.news.empty():
            self._news.append(self.inbox.news.get())
        anchors = self.inbox.anchors.take()
        self._fittings.mark(anchors)
        self._channels |= self.inbox.channels.take()
        self._networks |= self.inbox.networks.take() | store.behind(anchors)
        if self._clock() >= self._retry_at:
            self._retry_at = self._clock() + RETRY
            self._networks |= self._judge.troubled
            self._channels |= set(map(str, self._channel_faults))
        if self._start_over or self._fresh != store.fresh:
            self._start_over, self._fresh = False, store.fresh
            self._fittings.mark(self._parts.watcher.anchors())
            self._channels.update(store.channels, self.channels)
            self._networks.update(
                store.networks, self._parts.reporter.networks()
            )
            if ledger:
                self._channels.update(ledger.channels)
                self._networks.update(ledger.networks)
        elif ledger and anchors and not self._fresh:
            # No plan says which of these was in the namespace that changed.
            self._networks |= ledger.networks.keys() - store.networks.keys()

    def _resolve_channels(self) -> dict[str, messages.Channel]:
        """Bring ``channels`` up to date; return those to send the relay."""
        parts, ledger = self._parts, self._ledger
        changes: dict[str, Resolved | None] = {}
        sending = {}
        for channel_id in self._channels:
            plan = parts.store.channels.get(channel_id)
            parts.resolver.want(
                channel_id, addresses.names(plan) if plan else ()
            )
            self._channel_faults.pop(channel_id, None)
            if plan is None:
                self.channels.pop(channel_id, None)
                self._unused_channels.add(channel_id)
                changes[channel_id] = None
                continue
            previous = self.channels.get(channel_id)
            if previous and addresses.narrowed(
                previous.plan.allowed_cidrs, plan.allowed_cidrs
            ):
                self._narrowed_channels.add(channel_id)
            channel = addresses.resolve(plan, parts.resolver.answer, previous)
            self.channels[channel_id] = changes[channel_id] = channel
            self._unused_channels.discard(channel_id)
            message = addresses.for_relay(channel)
            if ledger and ledger.lacks(
                message, self._fresh and channel.settled
            ):
                sending[channel_id] = message
        parts.front.want(changes, self._fresh)
        self._networks |= parts.store.bound_to(self._channels)
        self._channels = set()
        return sending

    def _reset_narrowed(self, ledger: Ledger) -> None:
        """End the connections of channels whose delegation has shrunk.

        Any of them may lead outside it, even to a backend that the channel
        no longer lists. Planning then opens the bindings again.
        """
        for channel_id in list(self._narrowed_channels):
            channel = self.channels.get(channel_id)
            # Until HAProxy has reloaded, a guest could just connect again.
            if channel and (
                self._parts.front.outcome(channel).state == "waiting"
            ):
                continue
            self._networks |= ledger.close_bindings(channel_id)
            self._narrowed_channels.remove(channel_id)

    def _desire(
        self, network_id: str, stored: StoredNetwork | None
    ) -> Desired:
        parts = self._parts
        if stored is None:
            parts.gateway.want(network_id, {})
            return Desired(network_id, self._fresh)
        cidrs = tuple(stored.plan.cidrs)
        link_local = parts.watcher.sites(stored.plan.anchors)
        wanted, wirings = [], {}
        for binding in stored.plan.bindings:
            if binding.link:  # It needs no site, and no relay.
                continue
            sites = link_local if binding.mode == "link_local" else []
            if binding.port:
                wirings[binding.id] = Wiring(binding.port, cidrs)
                sites = [parts.gateway.site(binding.id, wirings[binding.id])]
            channel = self.channels[binding.channel_id]
            may_open = channel.settled and parts.front.serves(channel)
            wanted.append(Wanted(binding, channel.plan, sites, may_open))
        parts.gateway.want(network_id, wirings)
        return Desired(network_id, self._fresh, wanted, stored.callers, cidrs)

    def _observe(self, ledger: Ledger, network_id: str) -> Observed:
        held = ledger.networks.get(network_id)
        namespace = self._parts.watcher.namespace
        deaf = frozenset(
            each
            for each in (held.listeners if held else ())
            if not each.endpoint.exists_in(namespace(each.endpoint.namespace))
        )
        return Observed(held, deaf)

    def _behind(self, wanted: Wanted) -> list[Outcome]:
        """Return how what lies behind a binding's listeners fares."""
        if wanted.channel.protocol == "rpc":
            return [self._parts.guests.behind(wanted.binding, wanted.channel)]
        channel = self.channels[wanted.channel.id]
        return [
            outcomes.of_backends(channel),
            self._parts.front.outcome(channel),
        ]

    def _finish(self) -> None:
        """Do what must wait until every marked network is up to date."""
        news, self._news = self._news, []
        if self._judge.troubled or self._fittings.unfinished:
            self.task.trigger(self._retry_at - self._clock())
        if not self._fresh:
            return
        if ledger := self._ledger:
            ledger.remove_channels(self._unused_channels)
            for request in news:
                stored = self._parts.store.networks.get(request.network_id)
                held = ledger.networks.get(request.network_id)
                if stored and held and held.callers == stored.callers:
                    ledger.client.confirm_refresh(request)
        self._unused_channels = set()
        self._parts.gateway.mark_fresh()
        self._parts.reporter.begin()
