"""The loop that brings the data plane into line with the plan.

Other threads only mark what has changed. A pass plans the marked networks,
carries the actions out, and hands each binding's status to the reporter.
"""

from collections.abc import Iterable
import dataclasses
import itertools
import logging
import time

from channelsvc.agent.backends import addresses
from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.backends.resolver import Resolver
from channelsvc.agent.gateway.metadata import MetadataPorts
from channelsvc.agent.gateway.port_namespace import PortConfig
from channelsvc.agent.gateway.service import Gateway
from channelsvc.agent.guest_rpc.status_tracker import RpcStatusTracker
from channelsvc.agent.haproxy import backend_sockets
from channelsvc.agent.haproxy.service import HAProxyService
from channelsvc.agent.index import Index
from channelsvc.agent.reconcile import legs, outcomes, planner
from channelsvc.agent.reconcile.namespace_setup import NamespaceSetup
from channelsvc.agent.reconcile.outcomes import Faults
from channelsvc.agent.reconcile.planner import DesiredBinding, DesiredNetwork
from channelsvc.agent.reconcile.relay_connection import RelayConnection
from channelsvc.agent.reconcile.relay_driver import RelayDriver
from channelsvc.agent.reconcile.status_tracker import StatusTracker
from channelsvc.agent.reconcile.tunnel_listener import TunnelListener
from channelsvc.agent.sites.watcher import NamespaceWatcher
from channelsvc.agent.status import Outcome
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.background import DirtySet, Task
from channelsvc.host import heap
from channelsvc.model.wire.plan import NetworkPlan
from channelsvc.relay.api import catalogue, messages
from channelsvc.relay.api.client import RelayGone

LOG = logging.getLogger(__name__)

#: Networks in one update, which bounds how long the relay is kept busy.
#: Each of its processes also keeps the memory that parsing one takes.
BATCH = 12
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
    tunnels: TunnelListener
    metadata: MetadataPorts
    #: Serve the catalogue to guests.
    catalogue: bool = True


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
        # HAProxy's legs by their networks' ids, and those ids by channel.
        self._haproxy_legs: dict[str, legs.Leg] = {}
        self._legs_of = Index()
        self._sockets_changed = True
        # By network, and then by the channel whose backends the leg serves.
        self._leg_faults: dict[str, dict[str, Outcome]] = {}
        self._tunnels_seen = parts.tunnels.outcome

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
            directory = self._parts.http.haproxy.directory
            self._driver = RelayDriver(client, directory) if client else None
            self._full_resync = True
        tunnels = self._parts.tunnels
        retry = tunnels.needs_retry and time.monotonic() >= self._retry_at
        if client and (self._full_resync or retry):
            tunnels.apply(client)
        if self._driver and self._driver is not self._last_driver:
            self._adopt(self._driver)

    def _adopt(self, driver: RelayDriver) -> None:
        held, last = driver.bindings(), self._last_driver
        self._last_driver = driver
        if last is None:
            known = self._parts.store.saved_cidrs
            if held or driver.had_bindings:
                self._inherited = planner.held(
                    each for _, each in driver.networks.scan()
                )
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
            stored = {
                x: store.networks[x] for x in batch if x in store.networks
            }
            plans = {key: each.plan for key, each in stored.items()}
            desired = [
                self._desired_state(
                    key, plans[key], stored[key].packed_callers
                )
                if key in stored
                else self._unplanned(key)
                for key in batch
            ]
        for kept in plans.values():
            self._namespace_setup.pending.update(kept.anchors)
        faults = self._namespace_setup.apply(self._fresh)
        if driver:
            if self._fresh:
                driver.remove_unknown_listeners()
            allowed = [self._still_open(each) for each in desired]
            actions = [self._plan(driver, each) for each in allowed]
            of_legs = {
                leg.channel.id: leg.channel
                for network in allowed
                for leg in network.legs
                if driver.needs_channel(leg.channel, self._fresh)
            }
            faults |= driver.apply(channels | of_legs, actions)
            self._channel_faults |= {
                each: faults[each] for each in channels if each in faults
            }
        faults |= self._channel_faults
        for network in desired:
            self._note_leg_faults(network, faults)
            plan = plans.get(network.network_id)
            statuses = self._tracker.statuses(
                network, plan, faults if driver else None, self._silent
            )
            if plan:
                statuses += self._parts.guests.linked(plan)
            self._parts.reporter.update(network.network_id, statuses)

    def _note_leg_faults(
        self, network: DesiredNetwork, faults: Faults
    ) -> None:
        before = self._leg_faults.pop(network.network_id, {})
        found = {
            leg.channel.backend_of or leg.channel.id: fault
            for leg in network.legs
            if (fault := outcomes.of_leg(leg, faults))
        }
        if found:
            self._leg_faults[network.network_id] = found
        for channel_id, fault in found.items() - before.items():
            subject = f"A backend of channel {channel_id}"
            if channel_id == catalogue.CHANNEL.id:
                subject = f"The catalogue of network {network.network_id}"
            LOG.warning("%s: %s", subject, fault.detail)
        if found != before:
            self._networks |= self._parts.store.bound_to({*found, *before})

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
            self._networks.update(self._tracker.needs_retry, self._leg_faults)
            self._channels |= set(map(str, self._channel_faults))
        if (outcome := self._parts.tunnels.outcome) != self._tunnels_seen:
            self._tunnels_seen = outcome
            self._networks |= store.bound_to(
                each.id
                for each in store.channels.values()
                if each.direction == "inbound"
            )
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
        for channel_id, changed in changes.items():
            self._want_legs(channel_id, changed)
        parts.http.want(changes, self._fresh)
        self._networks |= parts.store.bound_to(self._channels)
        self._channels = set()
        return sending

    def _want_legs(
        self, channel_id: str, channel: ResolvedChannel | None
    ) -> None:
        """Mark the networks that lead HAProxy to a channel's port backends."""
        wanted = legs.for_haproxy(channel) if channel else {}
        for network_id in self._legs_of.replace(channel_id, wanted):
            del self._haproxy_legs[network_id]
            self._networks.add(network_id)
            self._sockets_changed = True
        self._haproxy_legs |= wanted
        self._networks.update(wanted)

    def _unplanned(self, network_id: str) -> DesiredNetwork:
        self._parts.metadata.follow(network_id, None)
        self._parts.gateway.want(network_id, {})
        if (leg := self._haproxy_legs.get(network_id)) is None:
            return DesiredNetwork(network_id, self._fresh)
        return DesiredNetwork(
            network_id, self._fresh, legs=[leg], project_id=leg.project_id
        )

    def _desired_state(
        self, network_id: str, plan: NetworkPlan, callers: bytes
    ) -> DesiredNetwork:
        parts = self._parts
        parts.metadata.follow(network_id, plan)
        cidrs = tuple(plan.cidrs)
        link_local = parts.watcher.sites(plan.anchors)
        wanted, configs = [], {}
        # Servers that share listeners keep those that the relay has, so that
        # none is cut off when the first to be bound is deleted.
        applied = self._driver and self._driver.networks.get(network_id)
        own = {x.id for x in plan.bindings if not x.shares_network}
        shared = {
            each.channel_id: each.id
            for each in (applied.bindings.values() if applied else ())
            if each.id not in own
        }
        for binding in plan.bindings:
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
                    targets=legs.targets(plan, binding)
                    if channel.plan.direction == "inbound"
                    else None,
                    shared_id=shared.setdefault(binding.channel_id, binding.id)
                    if binding.shares_network
                    else None,
                )
            )
        parts.gateway.want(
            network_id, {x: configs[x] for x in configs if self._may_plug(x)}
        )
        own_legs = legs.at_guests(plan, link_local)
        driver = self._driver
        if parts.catalogue and driver and driver.client.serves_catalogue:
            bound = [
                x.channel for x in wanted if x.binding.mode == "link_local"
            ]
            own_legs += legs.for_catalogue(network_id, bound, link_local)
        return DesiredNetwork(
            network_id,
            self._fresh,
            wanted,
            callers,
            cidrs,
            own_legs,
            heap.shared(plan.project_id),
        )

    def _may_plug(self, binding_id: str) -> bool:
        """Keep a saved plan from plugging the port of a closed binding."""
        if self._fresh:
            return True
        if self._last_driver is None:  # No relay has said what it holds.
            return False
        return self._inherited is None or binding_id in self._inherited

    def _still_open(self, network: DesiredNetwork) -> DesiredNetwork:
        if self._inherited is None or network.fresh:
            return network
        return planner.still_open(network, self._inherited)

    def _plan(
        self, driver: RelayDriver, network: DesiredNetwork
    ) -> planner.Actions:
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
        if wanted.channel.direction == "inbound":
            return [self._tunnels_seen]
        channel, http = self.channels[wanted.channel.id], self._parts.http
        of_legs = [
            found[channel.plan.id]
            for network_id, found in self._leg_faults.items()
            if network_id in self._haproxy_legs and channel.plan.id in found
        ]
        return [outcomes.of_backends(channel), http.outcome(channel), *of_legs]

    def _finish(self) -> None:
        """Do what must wait until every marked network is up to date."""
        refresh_requests, self._refresh_requests = self._refresh_requests, []
        if (
            self._tracker.needs_retry
            or self._namespace_setup.pending
            or self._leg_faults
            or (self._driver and self._parts.tunnels.needs_retry)
        ):
            self.task.trigger(self._retry_at - time.monotonic())
        if not self._fresh:
            return
        self._inherited = None
        if driver := self._driver:
            driver.remove_channels(self._unused_channels)
            for request in refresh_requests:
                stored = self._parts.store.networks.get(request.network_id)
                applied = driver.networks.get(request.network_id)
                if (
                    stored
                    and applied
                    and applied.callers == stored.packed_callers
                ):
                    driver.client.confirm_refresh(request)
            driver.networks.pack()
        self._unused_channels = set()
        if self._sockets_changed:
            self._sockets_changed = False
            backend_sockets.prune(
                self._parts.http.haproxy.directory,
                {
                    each.endpoint.address
                    for leg in self._haproxy_legs.values()
                    for each in leg.listeners
                },
            )
        self._parts.gateway.mark_fresh()
        self._parts.metadata.mark_fresh()
        self._parts.reporter.begin()
