"""Plugs OVN's metadata ports, in place of Neutron's metadata agent."""

from collections.abc import Mapping, Set
import logging

from oslo_config import cfg

from channelsvc.agent.gateway.port_namespace import PortConfig
from channelsvc.agent.gateway.service import Gateway
from channelsvc.agent.sites import site
from channelsvc.model.observed.metadata_port import (
    SERVING_ANCHOR,
    MetadataPort,
    host_anchor,
    host_anchors,
)
from channelsvc.model.observed.network import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.wire.plan import NetworkPlan, PortPlan

LOG = logging.getLogger(__name__)

_NEUTRONS = "ovnmeta-"


class MetadataPorts(Gateway):
    """Gives a site to each bound network that has a guest on this host.

    Its ports are keyed by network. One host must not plug a port twice, so a
    network is left to Neutron for as long as Neutron has a namespace for it,
    or has its port on the switch. Neutron does not look before it plugs, but
    it makes the namespace first, which is the signal to give way.
    """

    NAMESPACE_PREFIX = site.METADATA_PREFIX
    KEY = "network"
    # ovn-controller claims no local port, and so never marks one.
    AWAITS_WIRING = False

    _nameless: Set[str] = frozenset()

    @staticmethod
    def _settings(conf: cfg.ConfigOpts) -> tuple[bool, str]:
        return conf.agent.serve_metadata, f"metadata:{conf.host}"

    def anchors(self) -> set[str]:
        """Return the anchors by which to ask for the networks to plug."""
        return host_anchors(self._host) if self._enabled else set()

    def reported_anchors(self) -> set[str]:
        """Return the anchor that tells the conductors that it is on."""
        return {SERVING_ANCHOR} if self._enabled else set()

    def follow(self, network_id: str, plan: NetworkPlan | None) -> None:
        """Plug or unplug a network's port, as its plan requires."""
        config = None
        if (
            plan
            and self._enabled
            and host_anchor(self._host, network_id) in plan.anchors
        ):
            config = _config(plan)
        self.want(network_id, {network_id: config} if config else {})

    def namespace_changed(self, name: str) -> None:
        super().namespace_changed(name)
        if not name.startswith(_NEUTRONS):
            return
        key = name.removeprefix(_NEUTRONS)
        if key in self._network_of and key not in self._neutrons:
            # A pass over many new networks is too long to wait for.
            self._interrupted = True
        self.task.trigger()

    def counts(self) -> dict[str, int]:
        """Count the networks to plug by their state; none if it is off."""
        if not self._enabled:
            return {}
        counts = dict.fromkeys(("plugged", "unplugged", "left_to_neutron"), 0)
        with self._lock:
            keys = list(self._wanted)
        for key in keys:
            if key in self._neutrons:
                counts["left_to_neutron"] += 1
            elif (progress := self._progress.get(key)) and not progress.fault:
                counts["plugged"] += 1
            else:
                counts["unplugged"] += 1
        return counts

    def _held_by_neutron(self, port_ids: Mapping[str, str]) -> set[str]:
        held = {key for key in port_ids if self._namespace(_NEUTRONS + key)}
        rest = port_ids.keys() - held
        plugged = self._bridge.plugged_by_others() if rest else set()
        # A process keeps a namespace and its veth alive after its name goes.
        nameless = {key for key in rest if port_ids[key] in plugged}
        for key in nameless - self._nameless:
            LOG.warning(
                "Network %s is left to Neutron, which has no namespace for it "
                "but still has port %s on the switch. Remove that OVS port.",
                key,
                port_ids[key],
            )
        self._nameless = nameless
        return held | nameless


def _config(plan: NetworkPlan) -> PortConfig | None:
    port = MetadataPort.from_anchors(plan.anchors)
    needed = plan.published or any(
        each.mode == "link_local" for each in plan.bindings
    )
    if not (port and needed):
        return None
    addresses = list(port.addresses)
    if any("." in each for each in port.addresses):
        addresses.append(f"{LINK_LOCAL_IPV4}/32")
    if any(":" in each for each in plan.cidrs):
        addresses.append(f"{LINK_LOCAL_IPV6}/64")
    plugged = PortPlan(
        id=port.id,
        mac_address=port.mac_address,
        addresses=addresses,
        mtu=port.mtu,
    )
    return PortConfig(plugged, tuple(plan.cidrs))
