"""Adds and removes the routes and offload settings in Neutron's namespaces."""

import contextlib
import logging

from channelsvc.agent.reconcile import outcomes, planner
from channelsvc.agent.sites import checksums, namespaces
from channelsvc.agent.sites.watcher import NamespaceWatcher
from channelsvc.agent.sync.plan_store import PlanStore

LOG = logging.getLogger(__name__)


class NamespaceSetup:
    """Sets up sites by anchor, so it also cleans those that no plan names."""

    def __init__(self, store: PlanStore, watcher: NamespaceWatcher) -> None:
        self._store = store
        self._watcher = watcher
        #: The anchors that the next ``apply`` looks at.
        self.pending: set[str] = set()
        self._without_offload: set[str] = set()

    def apply(self, fresh: bool) -> outcomes.Faults:
        anchors, self.pending = self.pending, set()
        faults: outcomes.Faults = {}
        for anchor in anchors:
            bound = self._is_bound(anchor)
            sites = self._watcher.sites([anchor])
            for site in sites:
                routes = planner.plan_routes(site, bound, fresh)
                for route, add in routes.items():
                    try:
                        namespaces.set_route(route, add)
                    except OSError as error:
                        LOG.debug("Cannot change route %s: %s", route, error)
                        faults[route] = outcomes.cannot_route(route, error)
                        self.pending.add(anchor)
                if site.kind == "ovnmeta" and site.endpoints:
                    name = site.endpoints[0].namespace
                    self._set_offload(anchor, name, bound)
            if not sites:
                self._without_offload.discard(anchor)
        return faults

    def _is_bound(self, anchor: str) -> bool:
        with self._store.lock:
            found = self._store.networks_at([anchor])
            return any(self._store.networks[x].uses_sites for x in found)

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
