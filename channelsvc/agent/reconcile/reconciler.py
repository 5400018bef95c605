"""The loop that brings the data plane into line with the plan.

Other threads only mark what has changed. A pass plans the marked networks,
carries the actions out, and hands each binding's status to the reporter.
"""

from collections.abc import Iterable
import dataclasses
import itertools
import time

from channelsvc.agent.backends import addresses
from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.backends.resolver import Resolver
from channelsvc.agent.gateway.port_namespace import PortConfig
from channelsvc.agent.gateway.service import Gateway
from channelsvc.agent.guest_rpc.status_tracker import RpcStatusTracker
from channelsvc.agent.haproxy.service import HAProxyService
from channelsvc.agent.reconcile import outcomes, planner
from channelsvc.agent.reconcile.namespace_setup import NamespaceSetup
from channelsvc.agent.reconcile.outcomes import Faults
from channelsvc.agent.reconcile.planner import DesiredBinding, DesiredNetwork
from channelsvc.agent.reconcile.relay_connection import RelayConnection
from channelsvc.agent.reconcile.relay_driver import RelayDriver
from channelsvc.agent.reconcile.status_tracker import StatusTracker
from channelsvc.agent.sites.watcher import NamespaceWatcher
from channelsvc.agent.status import Outcome
from channelsvc.agent.sync.plan_store import PlanStore, StoredNetwork
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.background import DirtySet, Task
from channelsvc.relay.api import messages
from channelsvc.relay.api.client import RelayGone

#: Networks in one update, which bounds how long the relay is kept busy.
#: Parsing a thousand at once also left its heap twice the size.
BATCH = 50
#: Seconds until a network with a fault, or one that is waiting, is retried.
RETRY = 2.0
#: Seconds over one batch after which the reconciler counts as hung.
HUNG = 120.0


@dataclasses.dataclass(frozen=True)
class Components:
    """The parts of the agent that the reconciler reads and drives."""

    store: PlanStore
    watcher: NamespaceWatcher
    resolver: Resolver
    relay: RelayConnection
    http: HAProxyService
    gateway: Gateway
    reporter: Reporter
    guests: RpcStatusTracker


class Reconciler:
    """Runs in one thread. Others only mark, and read ``channels``."""

    def __init__(self, parts: Components) -> None:
        self.channels: dict[str, ResolvedChannel] = {}
        self.task = Task("Reconciling", self._reconcile, expected=(RelayGone,))
        self._parts = parts
        self._namespace_setup = NamespaceSetup(parts.store, parts.watcher)
        self._tracker = StatusTracker(self._upstream_outcomes, time.monotonic)
        self._driver: RelayDriver | None = None
        self._fresh = self._silent = False
        self._working_since: float | None = None
        self._full_resync = True
        self._last_driver: RelayDriver | None = None
        # ``backend_cidrs`` by binding, for a relay too old to keep them.
        self._assumed_cidrs: dict[str, tuple[str, ...]] = {}
        # The bindings of a relay that outlived the last agent. It knows
        # better than the saved plan what has been closed.
        self._inherited: dict[str, planner.HeldBinding] | None = None
        self._dirty_networks = DirtySet[str]()
        self._dirty_channels = DirtySet[str]()
        self._dirty_anchors = DirtySet[str]()
        self._answered = DirtySet[messages.RefreshRequest]()
        # Work that was taken from those, and is not done yet.
        self._networks: set[str] = set()
        self._channels: set[str] = set()
        self._unused_channels: set[str] = set()
        self._refresh_requests: list[messages.RefreshRequest] = []
        self._retry_at = 0.0
        self._channel_faults: Faults = {}

    def mark(
        self,
        networks: Iterable[str] = (),
        channels: Iterable[str] = (),
        anchors: Iterable[str] = (),
        refreshed: Iterable[messages.RefreshRequest] = (),
    ) -> None:
        """Ask for a pass over what has changed."""
        self._dirty_networks.add(networks)
        self._dirty_channels.add(channels)
        self._dirty_anchors.add(anchors)
        self._answered.add(refreshed)
        self.task.trigger()

    def is_hung(self) -> bool:
        """Tell whether a pass is stuck, so that no status can be trusted."""
        since = self._working_since
        return since is not None and time.monotonic() - since > HUNG

    def _reconcile(self) -> None:
        try:
            self._working_since = time.monotonic()
            self._connect()
            self._reconcile_batch()
            while self._networks:
                self._working_since = time.monotonic()
                self._reconcile_batch()
            self._finish()
        except Exception:
            # What was half done is unknown: ask the relay what it has.
            self._driver, self._full_resync = None, True
            raise
        finally:
            self._working_since = None

    def _connect(self) -> None:
        silent = self._parts.relay.silent
        client = None if silent else self._parts.relay.client
        self._full_resync |= silent != self._silent
        self._silent = silent
        if client is not (self._driver and self._driver.client):
            self._driver = RelayDriver(client) if client else None
            self._full_resync = True
        if self._driver and self._driver is not self._last_driver:
            self._adopt(self._driver)

    def _adopt(self, driver: RelayDriver) -> None:
        held, last = driver.bindings(), self._last_driver
        self._last_driver = driver
        if last is None:
            known = self._parts.store.saved_cidrs
            if held or driver.had_bindings:
                self._inherited = planner.held(driver.networks.values())
        else:
            known = self._assumed_cidrs | {
                each.id: each.backend_cidrs
                for each in last.bindings().values()
                if each.backend_cidrs is not None
            }
        self._assumed_cidrs = {x: known[x] for x in known if x in held}

    def _reconcile_batch(self) -> None:
        """Deal with the marked channels, and with a batch of networks."""
        store, driver = self._parts.store, self._driver
        with store.lock:
            self._take_marks()
            channels = self._resolve_channels()
            batch = list(itertools.islice(self._networks, BATCH))
            self._networks.difference_update(batch)
            stored = {each: store.networks.get(each) for each in batch}
            desired = [self._desired_state(*each) for each in stored.items()]
        plans = {key: each.plan for key, each in stored.items() if each}
        for kept in plans.values():
            self._namespace_setup.pending.update(kept.anchors)
        faults = self._namespace_setup.apply(self._fresh)
        if driver:
            if self._fresh:
                driver.remove_unknown_listeners()
            actions = [self._plan(driver, each) for each in desired]
            faults |= driver.apply(channels, actions)
            self._channel_faults |= {
                each: faults[each] for each in channels if each in faults
            }
        faults |= self._channel_faults
        for network in desired:
            plan = plans.get(network.network_id)
            statuses = self._tracker.statuses(
                network, plan, faults if driver else None, self._silent
            )
            if plan:
                statuses += self._parts.guests.linked(plan)
            self._parts.reporter.update(network.network_id, statuses)

    def _take_marks(self) -> None:
        store, driver = self._parts.store, self._driver
        self._refresh_requests += self._answered.take()
        anchors = self._dirty_anchors.take()
        self._namespace_setup.pending |= anchors
        self._channels |= self._dirty_channels.take()
        self._networks |= self._dirty_networks.take()
        self._networks |= store.networks_at(anchors)
        if time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + RETRY
            self._networks |= self._tracker.needs_retry
            self._channels |= set(map(str, self._channel_faults))
        if self._full_resync or self._fresh != store.fresh:
            self._full_resync, self._fresh = False, store.fresh
            self._namespace_setup.pending |= self._parts.watcher.anchors()
            self._channels.update(store.channels, self.channels)
            self._networks.update(store.networks)
            self._networks |= self._parts.reporter.networks()
            if driver:
                self._channels.update(driver.channels)
                self._networks.update(driver.networks)
        elif driver and anchors and not self._fresh:
            # No plan says which of these was in the namespace that changed.
            self._networks |= driver.networks.keys() - store.networks.keys()

    def _resolve_channels(self) -> dict[str, messages.Channel]:
        """Bring ``channels`` up to date; return those to send the relay."""
        parts, driver = self._parts, self._driver
        changes: dict[str, ResolvedChannel | None] = {}
        sending = {}
        for channel_id in self._channels:
            plan = parts.store.channels.get(channel_id)
            names = addresses.host_names(plan) if plan else ()
            parts.resolver.want(channel_id, names)
            self._channel_faults.pop(channel_id, None)
            if plan is None:
                self.channels.pop(channel_id, None)
                self._unused_channels.add(channel_id)
                changes[channel_id] = None
                continue
            previous = self.channels.get(channel_id)
            channel = addresses.resolve(plan, parts.resolver.answer, previous)
            self.channels[channel_id] = changes[channel_id] = channel
            self._unused_channels.discard(channel_id)
            message = addresses.for_relay(channel)
            if driver and driver.needs_channel(
                message, self._fresh and channel.settled
            ):
                sending[channel_id] = message
        parts.http.want(changes, self._fresh)
        self._networks |= parts.store.bound_to(self._channels)
        self._channels = set()
        return sending

    def _desired_state(
        self, network_id: str, stored: StoredNetwork | None
    ) -> DesiredNetwork:
        parts = self._parts
        if stored is None:
            parts.gateway.want(network_id, {})
            return DesiredNetwork(network_id, self._fresh)
        cidrs = tuple(stored.plan.cidrs)
        link_local = parts.watcher.sites(stored.plan.anchors)
        wanted, configs = [], {}
        for binding in stored.plan.bindings:
            if binding.link:  # It needs no site, and no relay.
                continue
            sites = link_local if binding.mode == "link_local" else []
            if binding.port:
                configs[binding.id] = PortConfig(binding.port, cidrs)
                sites = [parts.gateway.site(binding.id, configs[binding.id])]
            channel = self.channels[binding.channel_id]
            may_open = channel.settled and parts.http.serves(channel)
            wanted.append(
                DesiredBinding(
                    binding,
                    channel.plan,
                    sites,
                    may_open,
                    closed=parts.http.must_close(channel),
                    loading=parts.http.is_loading(channel),
                    assumed_cidrs=self._assumed_cidrs.get(binding.id),
                )
            )
        parts.gateway.want(
            network_id, {x: configs[x] for x in configs if self._may_plug(x)}
        )
        return DesiredNetwork(
            network_id, self._fresh, wanted, stored.callers, cidrs
        )

    def _may_plug(self, binding_id: str) -> bool:
        """Keep a saved plan from plugging the port of a closed binding."""
        if self._fresh:
            return True
        if self._last_driver is None:  # No relay has said what it holds.
            return False
        return self._inherited is None or binding_id in self._inherited

    def _plan(
        self, driver: RelayDriver, network: DesiredNetwork
    ) -> planner.Actions:
        if self._inherited is not None and not network.fresh:
            network = planner.still_open(network, self._inherited)
        applied = driver.networks.get(network.network_id)
        namespace = self._parts.watcher.namespace
        orphaned = [
            each
            for each in (applied.listeners if applied else ())
            if not each.endpoint.exists_in(namespace(each.endpoint.namespace))
        ]
        return planner.plan(network, applied, orphaned)

    def _upstream_outcomes(self, wanted: DesiredBinding) -> list[Outcome]:
        """Return the outcomes of the hops after a binding's listeners."""
        if wanted.channel.protocol == "rpc":
            return [self._parts.guests.outcome(wanted.binding, wanted.channel)]
        channel, http = self.channels[wanted.channel.id], self._parts.http
        return [outcomes.of_backends(channel), http.outcome(channel)]

    def _finish(self) -> None:
        """Do what must wait until every marked network is up to date."""
        refresh_requests, self._refresh_requests = self._refresh_requests, []
        if self._tracker.needs_retry or self._namespace_setup.pending:
            self.task.trigger(self._retry_at - time.monotonic())
        if not self._fresh:
            return
        self._inherited = None
        if driver := self._driver:
            driver.remove_channels(self._unused_channels)
            for request in refresh_requests:
                stored = self._parts.store.networks.get(request.network_id)
                applied = driver.networks.get(request.network_id)
                if stored and applied and applied.callers == stored.callers:
                    driver.client.confirm_refresh(request)
        self._unused_channels = set()
        self._parts.gateway.mark_fresh()
        self._parts.reporter.begin()
