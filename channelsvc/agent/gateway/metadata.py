"""Plugs OVN's metadata ports, in place of Neutron's metadata agent."""

from oslo_config import cfg

from channelsvc.agent.gateway.port_namespace import PortConfig
from channelsvc.agent.gateway.service import Gateway
from channelsvc.agent.sites import site
from channelsvc.model.observed.metadata_port import MetadataPort, host_anchor
from channelsvc.model.observed.network import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.wire.plan import NetworkPlan, PortPlan

_NEUTRONS = "ovnmeta-"


class MetadataPorts(Gateway):
    """Gives a site to each bound network that has a guest on this host.

    Its ports are keyed by network. One host must not plug a port twice, so a
    network is left to Neutron for as long as Neutron has a namespace for it.
    """

    NAMESPACE_PREFIX = site.METADATA_PREFIX
    KEY = "network"
    # ovn-controller claims no local port, and so never marks one.
    AWAITS_WIRING = False

    @staticmethod
    def _settings(conf: cfg.ConfigOpts) -> tuple[bool, str]:
        return conf.agent.serve_metadata, host_anchor(conf.host)

    def anchors(self) -> set[str]:
        """Return the anchors by which to ask for the networks to plug."""
        return {self._identity} if self._enabled else set()

    def follow(self, network_id: str, plan: NetworkPlan | None) -> None:
        """Plug or unplug a network's port, as its plan requires."""
        config = None
        if plan and self._enabled and self._identity in plan.anchors:
            config = _config(plan)
        self.want(network_id, {network_id: config} if config else {})

    def namespace_changed(self, name: str) -> None:
        super().namespace_changed(name)
        if name.startswith(_NEUTRONS):
            self.task.trigger()

    def _is_neutrons(self, key: str) -> bool:
        return self._namespace(_NEUTRONS + key) is not None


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
