"""Holding the Neutron ports of ``port`` mode bindings, in a thread."""

from collections.abc import Callable, Mapping
import contextlib
import dataclasses
import functools
import hashlib
import logging
import os
import threading
import time

from oslo_config import cfg

from channelsvc.agent.gateway import port_namespace
from channelsvc.agent.gateway.ovs import Plug, Switch
from channelsvc.agent.gateway.port_namespace import Outlet, Wiring
from channelsvc.agent.sites import site
from channelsvc.agent.status import Outcome
from channelsvc.background import Task, TryAgain
from channelsvc.host import netns

LOG = logging.getLogger(__name__)

CHECK_INTERVAL = 5
# Neutron wires a port in about a second: look often for a while.
_WIRING_POLL, _WIRING_PATIENCE = 0.2, 30
# Neutron's flows follow its mark, so one announcement could be lost.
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

    configured: Wiring | None = None
    plugged_at: float | None = None
    announcements: int = 0
    fault: Outcome | None = _NOT_PLUGGED


class Gateway:
    """Makes the host's outlets match the plan.

    ``on_change`` gets the networks whose sites changed.
    """

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        namespace: Callable[[str], site.Namespace | None],
        on_change: Callable[[set[str]], None],
    ) -> None:
        self._enabled = conf.agent.gateway
        # Several agents may share a machine: each touches only its own.
        self._owner = hashlib.sha256(conf.host.encode()).hexdigest()[:8]
        self._prefix = Outlet(self._owner, "").namespace
        self._switch = Switch(
            conf.agent.integration_bridge, conf.agent.ovsdb_connection
        )
        self._namespace = namespace
        self._on_change = on_change
        self._lock = threading.Lock()
        self._wanted: dict[str, Mapping[str, Wiring]] = {}
        self._homes: dict[str, str] = {}
        self._fresh = False
        self._progress: dict[str, _Progress] = {}
        self.task = Task("Plugging ports", self._sync, CHECK_INTERVAL)

    def want(self, network_id: str, wirings: Mapping[str, Wiring]) -> None:
        """Say which ports of a network this host should hold, by binding."""
        with self._lock:
            if wirings == self._wanted.get(network_id, {}):
                return
            for binding_id in self._wanted.pop(network_id, {}):
                del self._homes[binding_id]
            if wirings:
                self._wanted[network_id] = wirings
                self._homes.update(dict.fromkeys(wirings, network_id))
        self.task.trigger()

    def mark_fresh(self) -> None:
        """Say that all wanted ports are known, so that others can go."""
        if not self._fresh:
            self._fresh = True
            self.task.trigger()

    def notice(self, name: str) -> None:
        """Hear that a namespace changed."""
        if name.startswith(self._prefix):
            self.task.trigger(_WIRING_POLL)
            self._changed(name.removeprefix(self._prefix))

    def site(self, binding_id: str, wiring: Wiring) -> site.Site:
        namespace = self._namespace(self._prefix + binding_id)
        progress = self._progress.get(binding_id, _Progress())
        if namespace is None or namespace.fault:
            return site.Site("port", lacks=_NOT_PLUGGED)
        fault = (
            progress.fault if progress.configured == wiring else _NOT_PLUGGED
        )
        endpoints = tuple(
            site.Endpoint(namespace.name, namespace.inode, 0, address)
            for address in wiring.addresses
        )
        return site.Site("port", endpoints, fault)

    def _sync(self) -> None:
        with self._lock:
            fresh = self._fresh
            wanted = {
                binding_id: wiring
                for wirings in self._wanted.values()
                for binding_id, wiring in wirings.items()
            }
        strays = self._present() - wanted.keys() if fresh else set()
        if not (self._enabled or wanted or strays):
            return
        try:
            plugs = self._switch.plugs()
        except OSError as error:
            raise TryAgain(error) from None
        errors: list[str] = []
        for binding_id, wiring in wanted.items():
            progress = self._progress.setdefault(binding_id, _Progress())
            try:
                fault = self._plug(binding_id, wiring, plugs, fresh)
            except (OSError, ValueError) as error:
                errors.append(f"binding {binding_id}: {error}")
                fault = _NOT_PLUGGED
            if fault != progress.fault or fault is _NOT_PLUGGED:
                progress.fault = fault
                self._changed(binding_id)
        if fresh:
            self._progress = {key: self._progress[key] for key in wanted}
            errors += self._remove_others(set(wanted), plugs)
        if errors:
            raise TryAgain("; ".join(errors))

    def _present(self) -> set[str]:
        with contextlib.suppress(FileNotFoundError):
            return {
                name.removeprefix(self._prefix)
                for name in os.listdir(netns.DIRECTORY)
                if name.startswith(self._prefix)
            }
        return set()

    def _plug(
        self,
        binding_id: str,
        wiring: Wiring,
        plugs: dict[str, Plug],
        fresh: bool,
    ) -> Outcome | None:
        """Take whichever steps are missing; return what is still lacking."""
        ours = Outlet(self._owner, binding_id)
        progress, plug = self._progress[binding_id], plugs.get(ours.veth)
        if not (
            progress.configured == wiring
            and port_namespace.is_configured(
                self._namespace(ours.namespace), wiring
            )
        ):
            progress.configured, progress.fault = None, _NOT_PLUGGED
            if not ours.exists():
                self._switch.remove(ours.veth)
                plug = None
                ours.create()
            ours.configure(wiring, self._switch.is_userspace())
            progress.configured = wiring
        if plug is None or plug.port_id != wiring.port.id:
            # A dead gateway that shares this switch leaves its port behind.
            rivals = {
                name for name in plugs if plugs[name].port_id == wiring.port.id
            }
            if rivals - {ours.veth} and not fresh:
                return _NOT_PLUGGED
            for name in rivals | {ours.veth}:
                self._switch.remove(name)
            self._switch.add(ours.veth, self._owner, wiring.port)
            LOG.info("Plugged port %s as %s", wiring.port.id, ours.veth)
            progress.plugged_at, progress.announcements = None, 0
        elif plug.wired:
            if progress.announcements < _ANNOUNCEMENTS:
                ours.announce(wiring)
                progress.announcements += 1
            return None
        progress.plugged_at = progress.plugged_at or time.monotonic()
        if time.monotonic() - progress.plugged_at < _WIRING_PATIENCE:
            self.task.trigger(_WIRING_POLL)
        return _NOT_WIRED

    def _changed(self, binding_id: str) -> None:
        if network_id := self._homes.get(binding_id):
            self._on_change({network_id})

    def _remove_others(
        self, wanted: set[str], plugs: dict[str, Plug]
    ) -> list[str]:
        """Remove what is ours and not wanted; return what went wrong."""
        kept = {Outlet(self._owner, each).veth for each in wanted}
        # Listed apart: the switch's database outlives a reboot.
        removals: list[Callable[[], None]] = [
            functools.partial(self._switch.remove, name)
            for name, plug in plugs.items()
            if plug.owner == self._owner and name not in kept
        ]
        for binding_id in self._present() - wanted:
            removals.append(Outlet(self._owner, binding_id).delete)
        errors = []
        for remove in removals:
            try:
                remove()
            except OSError as error:
                errors.append(str(error))
        return errors
