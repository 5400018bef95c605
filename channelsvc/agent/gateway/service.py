"""Plugs and unplugs the ports of ``port`` mode bindings, in a thread."""

from collections.abc import Callable, Mapping
import dataclasses
import functools
import hashlib
import logging
import math
import threading
import time

from oslo_config import cfg

from channelsvc.agent.gateway.ovs import IntegrationBridge, OvsPort
from channelsvc.agent.gateway.port_namespace import (
    DEVICE,
    PortConfig,
    PortNamespace,
)
from channelsvc.agent.sites import namespaces, site
from channelsvc.agent.status import Outcome
from channelsvc.background import Task, TryAgain

LOG = logging.getLogger(__name__)

CHECK_INTERVAL = 5
# Neutron wires a port in about a second: look often for a while.
_WIRING_POLL, _WIRING_TIMEOUT = 0.2, 30
# Neutron adds its flows after it marks a port as wired, so a single
# announcement could be lost.
_ANNOUNCEMENTS = 3

_NOT_PLUGGED = Outcome(
    "failed",
    "a gateway cannot plug the binding's port; its agent's log has the cause",
)
_NOT_WIRED = Outcome(
    "failed",
    "Neutron has not connected the binding's port on its gateway; check "
    "Neutron's agent there, and that both agents use the same host name",
)


@dataclasses.dataclass
class _Progress:
    """How far one binding's port has got."""

    configured: PortConfig | None = None
    plugged_at: float | None = None
    announcements: int = 0
    fault: Outcome | None = _NOT_PLUGGED


class Gateway:
    """Makes the host's port namespaces and OVS ports match the plan.

    ``on_change`` gets the networks whose sites changed.
    """

    NAMESPACE_PREFIX = site.OWN_PREFIX
    #: What the ids that tell its ports apart are the ids of.
    KEY = "binding"
    AWAITS_WIRING = True

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        namespace: Callable[[str], site.Namespace | None],
        on_change: Callable[[set[str]], None],
    ) -> None:
        self._host = conf.host
        self._enabled, identity = self._settings(conf)
        # Several agents may share a machine: each touches only its own.
        self._owner = hashlib.sha256(identity.encode()).hexdigest()[:8]
        self._prefix = self._own("").namespace
        self._bridge = IntegrationBridge(
            conf.agent.integration_bridge, conf.agent.ovsdb_connection
        )
        self._namespace = namespace
        self._on_change = on_change
        self._lock = threading.Lock()
        self._wanted: dict[str, Mapping[str, PortConfig]] = {}
        self._network_of: dict[str, str] = {}
        self._fresh = False
        self._progress: dict[str, _Progress] = {}
        # The keys that the last pass left to Neutron.
        self._neutrons: set[str] = set()
        # Neutron has come for a port since this pass began.
        self._interrupted = False
        self.task = Task(
            "Plugging ports", self._sync, CHECK_INTERVAL, expected=(OSError,)
        )

    def want(self, network_id: str, configs: Mapping[str, PortConfig]) -> None:
        """Set a network's ports that this host should plug, by binding."""
        with self._lock:
            if configs == self._wanted.get(network_id, {}):
                return
            for binding_id in self._wanted.pop(network_id, {}):
                del self._network_of[binding_id]
            if configs:
                self._wanted[network_id] = configs
                self._network_of.update(dict.fromkeys(configs, network_id))
        self.task.trigger()

    def mark_fresh(self) -> None:
        """Say that all wanted ports are known, so that others can go."""
        if not self._fresh:
            self._fresh = True
            self.task.trigger()

    def namespace_changed(self, name: str) -> None:
        """Check a namespace again, if it is one of this gateway's."""
        if name.startswith(self._prefix):
            self.task.trigger(_WIRING_POLL)
            self._changed(name.removeprefix(self._prefix))

    def site(self, binding_id: str, config: PortConfig) -> site.Site:
        namespace = self._namespace(self._prefix + binding_id)
        progress = self._progress.get(binding_id, _Progress())
        if namespace is None or namespace.fault:
            return site.Site("port", not_ready=_NOT_PLUGGED)
        fault = (
            progress.fault if progress.configured == config else _NOT_PLUGGED
        )
        endpoints = tuple(
            site.Endpoint(namespace.name, namespace.inode, 0, address)
            for address in config.addresses
        )
        by_family = {":" in each.address: each for each in reversed(endpoints)}
        sources = tuple(
            each._replace(device=device.index)
            for device in namespace.devices
            if device.name == DEVICE
            for each in by_family.values()
        )
        return site.Site("port", endpoints, fault, sources=sources)

    def everything(self) -> dict[str, Callable[[], None]]:
        """Return all that this gateway has made, and how to remove each."""
        if not (self._enabled or self._present()):
            return {}
        return self._removals(set(), self._bridge.ovs_ports())

    @staticmethod
    def _settings(conf: cfg.ConfigOpts) -> tuple[bool, str]:
        """Return whether it is on, and the name that marks what it owns."""
        return conf.agent.gateway, conf.host

    def _held_by_neutron(self, port_ids: Mapping[str, str]) -> set[str]:
        """Return the keys of those ports that Neutron plugs here itself."""
        return set()

    def _own(self, key: str) -> PortNamespace:
        return PortNamespace(self._owner, key, self.NAMESPACE_PREFIX)

    def _sync(self) -> None:
        self._interrupted = False
        with self._lock:
            fresh = self._fresh
            wanted = {
                key: config
                for configs in self._wanted.values()
                for key, config in configs.items()
            }
        present = self._present()
        needed = self._enabled or wanted or present
        # Otherwise ``want`` or ``namespace_changed`` will start the next pass.
        self.task.period = CHECK_INTERVAL if needed else math.inf
        if not needed:
            return
        ovs_ports = self._bridge.ovs_ports()
        port_ids = {
            key: ovs_port.port_id
            if (ovs_port := ovs_ports.get(self._own(key).veth))
            else ""
            for key in present - wanted.keys()
        } | {key: config.port.id for key, config in wanted.items()}
        self._neutrons = neutrons = self._held_by_neutron(port_ids)
        errors: list[str] = []
        # Giving way to Neutron cannot wait for a conductor.
        if fresh or neutrons:
            kept = (wanted.keys() if fresh else port_ids.keys()) - neutrons
            self._progress = {
                key: each
                for key, each in self._progress.items()
                if key in kept
            }
            for remove in self._removals(kept, ovs_ports).values():
                try:
                    remove()
                except OSError as error:
                    errors.append(str(error))
        for key, config in wanted.items():
            if key in neutrons or self._interrupted:
                continue
            progress = self._progress.setdefault(key, _Progress())
            try:
                fault = self._plug(key, config, ovs_ports, fresh)
            except (OSError, ValueError) as error:
                errors.append(f"{self.KEY} {key}: {error}")
                fault = _NOT_PLUGGED
            if fault != progress.fault or fault is _NOT_PLUGGED:
                progress.fault = fault
                self._changed(key)
        if errors:
            raise TryAgain("; ".join(errors))

    def _present(self) -> set[str]:
        return {
            name.removeprefix(self._prefix)
            for name in namespaces.names()
            if name.startswith(self._prefix)
        }

    def _plug(
        self,
        binding_id: str,
        config: PortConfig,
        ovs_ports: dict[str, OvsPort],
        fresh: bool,
    ) -> Outcome | None:
        """Take whichever steps are missing; return why it is not ready."""
        own = self._own(binding_id)
        progress = self._progress[binding_id]
        ovs_port = ovs_ports.get(own.veth)
        namespace = self._namespace(own.namespace)
        if not (progress.configured == config and config.matches(namespace)):
            progress.configured, progress.fault = None, _NOT_PLUGGED
            if not own.exists():
                self._bridge.remove(own.veth)
                ovs_port = None
                own.create()
            own.configure(config, self._bridge.is_userspace())
            progress.configured = config
        if ovs_port is None or ovs_port.port_id != config.port.id:
            # A dead gateway that shares this switch leaves its port behind.
            duplicates = {
                name
                for name in ovs_ports
                if ovs_ports[name].port_id == config.port.id
            }
            if self._interrupted or (duplicates - {own.veth} and not fresh):
                return _NOT_PLUGGED
            for name in duplicates | {own.veth}:
                self._bridge.remove(name)
            self._bridge.add(
                own.veth, self._owner, config.port, self.AWAITS_WIRING
            )
            LOG.info("Plugged port %s as %s", config.port.id, own.veth)
            progress.plugged_at, progress.announcements = None, 0
        elif ovs_port.wired:
            if progress.announcements < _ANNOUNCEMENTS:
                own.announce(config)
                progress.announcements += 1
            return None
        if not self.AWAITS_WIRING:
            return None
        progress.plugged_at = progress.plugged_at or time.monotonic()
        if time.monotonic() - progress.plugged_at < _WIRING_TIMEOUT:
            self.task.trigger(_WIRING_POLL)
        return _NOT_WIRED

    def _changed(self, binding_id: str) -> None:
        if network_id := self._network_of.get(binding_id):
            self._on_change({network_id})

    def _removals(
        self, wanted: set[str], ovs_ports: dict[str, OvsPort]
    ) -> dict[str, Callable[[], None]]:
        """Return what is ours and not wanted, and how to remove each."""
        kept = {self._own(each).veth for each in wanted}
        # Listed apart: the switch's database outlives a reboot.
        removals: dict[str, Callable[[], None]] = {
            f"OVS port {name}": functools.partial(self._bridge.remove, name)
            for name, ovs_port in ovs_ports.items()
            if ovs_port.owner == self._owner and name not in kept
        }
        for binding_id in self._present() - wanted:
            own = self._own(binding_id)
            removals[f"namespace {own.namespace}"] = own.delete
        return removals
