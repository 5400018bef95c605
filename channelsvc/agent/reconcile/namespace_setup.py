"""Adds and removes the routes and offload settings in Neutron's namespaces."""

from collections.abc import Iterable
import contextlib
import logging

from channelsvc.agent.reconcile import outcomes, planner
from channelsvc.agent.sites import checksums, namespaces
from channelsvc.agent.sites.site import Site
from channelsvc.agent.sites.watcher import NamespaceWatcher
from channelsvc.agent.sync.plan_store import PlanStore

LOG = logging.getLogger(__name__)


class NamespaceSetup:
    """Works by anchor, so it also cleans up a router that no plan mentions."""

    def __init__(self, store: PlanStore, watcher: NamespaceWatcher) -> None:
        self._store = store
        self._watcher = watcher
        #: The anchors that the next ``apply`` looks at.
        self.pending: set[str] = set()
        self._without_offload: set[str] = set()

    def mark(self, anchors: Iterable[str]) -> None:
        self.pending.update(anchors)

    def apply(self, fresh: bool) -> outcomes.Faults:
        anchors, self.pending = self.pending, set()
        faults: outcomes.Faults = {}
        for anchor in anchors:
            bound = self._is_bound(anchor)
            sites = self._watcher.sites([anchor])
            for site in sites:
                if failed := _apply_routes(site, bound, fresh):
                    faults |= failed
                    self.pending.add(anchor)
                if site.kind == "ovnmeta" and site.endpoints:
                    self._set_offload(
                        anchor, site.endpoints[0].namespace, bound
                    )
            if not sites:
                self._without_offload.discard(anchor)
        return faults

    def _is_bound(self, anchor: str) -> bool:
        with self._store.lock:
            return any(
                binding.mode == "link_local"
                for network_id in self._store.networks_at([anchor])
                for binding in self._store.networks[network_id].plan.bindings
            )

    def _set_offload(self, anchor: str, name: str, bound: bool) -> None:
        """Turn offload off: Neutron fixes checksums only for TCP over IPv4."""
        if bound and checksums.host_is_userspace():
            self._without_offload.add(anchor)
        elif anchor in self._without_offload:
            self._without_offload.remove(anchor)
        else:
            return
        namespace = self._watcher.namespace(name)
        for device in namespace.devices if namespace else ():
            if device.name.startswith("tap"):
                # It can only have gone meanwhile, and an event follows that.
                with contextlib.suppress(OSError):
                    checksums.offload(name, device.name, on=not bound)


def _apply_routes(site: Site, bound: bool, fresh: bool) -> outcomes.Faults:
    faults: outcomes.Faults = {}
    for route, add in planner.plan_routes(site, bound, fresh).items():
        try:
            (namespaces.add_route if add else namespaces.remove_route)(route)
        except OSError as error:
            LOG.debug("Cannot change route %s: %s", route, error)
            faults[route] = outcomes.cannot_route(route, error)
    return faults
