"""The faults that a diagnosis must recognise, to offer the right remedy."""

from typing import Literal

#: An agent's code for the fault that its report's ``detail`` describes. The
#: words may change between releases; these may not. Most faults need none.
Cause = Literal[
    "",
    "agent_too_old",
    "backends",
    "bridge_down",
    "bridge_too_old",
    "cannot_write",
    "haproxy_down",
    "isolated_subnet",
    "metadata_in_dhcp",
    "metadata_not_moved",
    "needs_port_mode",
    "no_tunnel_listener",
    "port_in_use",
    "relay_down",
    "relay_too_old",
]

# Why a conductor cannot place a port mode binding. These four are stored in
# ``placements.fault`` and compared whole, so they must never be reworded.
NO_NEUTRON = "port mode needs Neutron, and this inventory is a static file"
NO_GATEWAY = (
    "no gateway agent is running; ask the operator to set [agent] gateway"
)
NO_GATEWAY_REACHES = (
    "Neutron cannot bind its port to any gateway agent's host; ask the "
    "operator for a gateway that can reach this network"
)
GATEWAYS_DRAINED = (
    "every gateway agent is drained; ask the operator to undrain one"
)

# These are only shown.
SUBNETS_HIDDEN = (
    "Neutron hides subnets from the service, as releases before 26.0.4 do by "
    "default; the operator must let the role 'service' pass its policy "
    "get_subnet"
)
PORT_LOST = (
    "someone deleted its Neutron port; to get a new one, unbind the channel "
    "and bind it again"
)
