"""The local routes by which Neutron's routers deliver guests to us."""

from collections.abc import Iterable
import logging

from channelsvc.agent import planning, verdict
from channelsvc.agent.sites import inside, site
from channelsvc.agent.sites.watcher import Watcher
from channelsvc.agent.store import Store
from channelsvc.agent.verdict import Faults

LOG = logging.getLogger(__name__)


class Routes:
    """Works by anchor, so it also clears a router that no plan mentions."""

    def __init__(self, store: Store, watcher: Watcher) -> None:
        self._store = store
        self._watcher = watcher
        #: The anchors that the next ``mend`` looks at.
        self.unfinished: set[str] = set()

    def mark(self, anchors: Iterable[str]) -> None:
        self.unfinished.update(filter(site.is_router_anchor, anchors))

    def mend(self, fresh: bool) -> Faults:
        anchors, self.unfinished = self.unfinished, set()
        faults: Faults = {}
        for anchor in anchors:
            bound = self._is_bound(anchor)
            for each in self._watcher.sites([anchor]):
                changes = planning.plan_routes(each, bound, fresh)
                for route, add in changes.items():
                    change = inside.add_route if add else inside.remove_route
                    try:
                        change(route)
                    except OSError as error:
                        LOG.debug("Cannot change route %s: %s", route, error)
                        faults[route] = verdict.cannot_route(route, error)
                        self.unfinished.add(anchor)
        return faults

    def _is_bound(self, anchor: str) -> bool:
        with self._store.lock:
            return any(
                binding.mode == "link_local"
                for network_id in self._store.behind([anchor])
                for binding in self._store.networks[network_id].plan.bindings
            )
