"""Keeps the bridge's guests and links in line with the plan."""

from collections.abc import Callable, Iterable
import dataclasses
import itertools
import logging
import os
import time

from oslo_config import cfg

from channelsvc.agent.guest_rpc import bridge_process, desired
from channelsvc.agent.guest_rpc.servers import LocalServers
from channelsvc.agent.guest_rpc.status_tracker import RpcStatusTracker
from channelsvc.agent.spawn.supervisor import Supervisor
from channelsvc.agent.status import Outcome
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.background import Clock, DirtySet, Task
from channelsvc.bridge import protocol
from channelsvc.bridge.client import BridgeClient
from channelsvc.conf import bridge as options
from channelsvc.model.intent import rpc

LOG = logging.getLogger(__name__)

# Each pass asks the bridge how it is, and so finds the links that it lost.
_PERIOD = 1.0
_WHILE_WAITING = 0.1


@dataclasses.dataclass(eq=False, repr=False)
class GuestRpcService:
    """Works in threads of its own. No method blocks but ``stop``.

    ``on_anchors`` gets the anchors that have come or gone, and
    ``on_outcomes`` the networks and servers whose ``statuses`` has changed.
    """

    _conf: cfg.ConfigOpts
    _store: PlanStore
    _on_anchors: Callable[[set[str]], None]
    _on_outcomes: Callable[[set[str]], None]
    _clock: Clock = time.monotonic

    def __post_init__(self) -> None:
        #: The bridge's latest state; None while there is no bridge.
        self.state: protocol.State | None = None
        self.statuses = RpcStatusTracker(self._clock)
        self._marks = DirtySet[str]()
        self._task = Task("Serving guests", self._reconcile, _PERIOD)
        self._supervisor: Supervisor | None = None
        self._watchdog = bridge_process.watchdog(
            self._conf, self._silence_changed
        )
        self._holds_queues: bool | None = self._conf.guests.hold_queues
        self._has_bus = bool(options.bus_groups(self._conf))
        self._servers: LocalServers | None = None
        self._local_servers: frozenset[str] = frozenset()
        self._client: BridgeClient | None = None
        #: By the id of the network, or of the directly bound server.
        self._bindings: dict[str, list[desired.RpcBinding]] = {}
        self._wanted: dict[str, protocol.Guest] = {}
        self._sent: dict[str, protocol.Guest] = {}
        self._met_bridge = False
        # The guests of a bridge that outlived the last agent. It knows
        # better than the saved plan what has been closed.
        self._inherited: set[str] | None = None

    def start(self) -> None:
        self._watchdog.start()  # First, since what follows asks the bridge.
        if self._holds_queues is None:
            self._holds_queues = bridge_process.is_embedded(self._conf)
        self._supervisor = bridge_process.supervisor(self._conf)
        if self._supervisor is not None:
            self._supervisor.start()
        self._task.start()

    def stop(self) -> None:
        """The bridge and its links serve on."""
        self._watchdog.stop()
        if self._supervisor is not None:
            self._supervisor.stop()
        self._task.stop()
        if self._servers is not None:
            self._servers.stop()
        self._disconnect()

    def mark(self, networks: Iterable[str], channels: Iterable[str]) -> None:
        """Note what has changed in the store."""
        self._marks.add({*networks, *self._store.bound_to(channels)})
        self._task.trigger()

    def anchors(self) -> set[str]:
        return set(map(rpc.server_anchor, self._local_servers))

    def extra_anchors(self) -> set[str]:
        """Return anchors to fetch plans for, though the host lacks them."""
        return {rpc.EVERY_SERVER} if self._holds_queues else set()

    def reported_anchors(self) -> set[str]:
        """Return the anchor that has conductors hint at those plans."""
        return {rpc.HOLDS_QUEUES_ANCHOR} if self._holds_queues else set()

    def _silence_changed(self) -> None:
        if self._watchdog.silent and (client := self._client):
            client.interrupt()
        self._task.trigger()

    def _reconcile(self) -> None:
        fresh = self._read_store()
        self._read_bridge_state()
        if fresh:
            self._inherited = None
        elif self.state and not self._met_bridge:
            self._met_bridge = True
            if self.state.guests or self.state.had_guests:
                self._inherited = set(self.state.guests)
        link_faults: dict[str, Outcome] = {}
        # A host that takes no part in guest RPC leaves libvirt alone.
        if self._servers is None and (self._has_bus or self.state):
            self._servers = LocalServers(self._conf, self._task.trigger)
        if self._servers is not None:
            self._scan_servers(self._servers)
            self._select_guests(self._servers)
            try:
                link_faults = self._update_bridge(self._servers, fresh)
            except OSError as error:
                LOG.warning("Lost the bridge: %s", error)
                self._disconnect()
        if changed := self.statuses.update(
            self._bindings, self._local_servers, self.state, link_faults
        ):
            self._on_outcomes(changed)
        if self.statuses.waiting:
            self._task.trigger(_WHILE_WAITING)

    def _read_store(self) -> bool:
        """Reread the changed networks; say whether the plan is fresh."""
        store = self._store
        with store.lock:
            for network_id in self._marks.take():
                self._bindings.pop(network_id, None)
                bound = store.channels_of(network_id)
                if any(each.protocol == "rpc" for each in bound):
                    stored = store.networks[network_id]
                    found = desired.bindings(stored, store.channels)
                    self._bindings[network_id] = list(found)
            return store.fresh

    def _read_bridge_state(self) -> None:
        if self._watchdog.silent:
            self._disconnect()
            return
        try:
            if self._client is None:
                self._client = BridgeClient(self._conf.state_path)
                LOG.info("Connected to the bridge")
            self.state = self._client.state()
        except OSError as error:
            if self.state is not None:
                LOG.warning("Lost the bridge: %s", error)
            self._disconnect()

    def _disconnect(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = self.state = None
        self._sent = {}

    def _scan_servers(self, servers: LocalServers) -> None:
        before, self._local_servers = self._local_servers, servers.scan()
        if changed := before ^ self._local_servers:
            self._on_anchors(set(map(rpc.server_anchor, changed)))

    def _select_guests(self, servers: LocalServers) -> None:
        wanted = {}
        for rpc_binding in itertools.chain(*self._bindings.values()):
            for guest in rpc_binding.guests:
                if self.state and not self.state.can_enforce(guest):
                    continue
                guest = self.state.adapt(guest) if self.state else guest
                if servers.has(guest):
                    wanted[guest.key] = guest
                elif self._holds_queues:
                    absent = dataclasses.replace(guest, link=None)
                    wanted[absent.key] = absent
        if self._inherited is not None:
            wanted = {x: wanted[x] for x in wanted if x in self._inherited}
        for key in self._wanted.keys() - wanted.keys():
            servers.remove_link(self._wanted[key])
        self._wanted = wanted

    def _update_bridge(
        self, servers: LocalServers, fresh: bool
    ) -> dict[str, Outcome]:
        """Send guests and links, and return why any has no link.

        A saved plan may be older than what the bridge holds, so it only adds.
        """
        if self._client is None or self.state is None:
            return {}
        served = self.state.guests
        change = protocol.BridgeUpdate(
            tuple(
                guest
                for key, guest in self._wanted.items()
                if key not in served
                or (fresh and self._sent.get(key) != guest)
            ),
            tuple(served.keys() - self._wanted.keys()) if fresh else (),
        )
        if change.guests or change.removed:
            self._client.apply(change)
            self._sent |= {guest.key: guest for guest in change.guests}
            for key in change.removed:
                self._sent.pop(key, None)
            self.state = self._client.state()
        link_faults = {}
        for key, guest in self._wanted.items():
            state = self.state.guests[key]
            if state.queued and servers.needs_link(guest, state.attached):
                link = servers.make_link(guest)
                if isinstance(link, Outcome):
                    link_faults[key] = link
                    continue
                try:
                    self._client.attach(key, link)
                finally:
                    os.close(link)
        return link_faults
