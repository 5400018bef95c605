"""Facts about a Neutron network that limit which guests can be served.

They are stored and sent among the network's anchors, because the first
release refuses a network or a plan with a field that it does not know, but
ignores an anchor that no host has.
"""

from collections.abc import Iterable
import json
from typing import Self

import pydantic

from channelsvc.model.base import Model
from channelsvc.model.observed.network import Network

PREFIX = "trait:"


class Traits(Model):
    model_config = pydantic.ConfigDict(extra="ignore")

    #: It is a routed provider network: its segments share no wire.
    segmented: bool = False
    #: Neutron's policy keeps its subnets from the service.
    subnets_hidden: bool = False
    #: The CIDR of a subnet that the network's routers leave out, on ML2/OVS.
    #: Its guests can reach the link-local address only in a DHCP namespace.
    isolated_subnet: str = ""
    #: The CIDR of a subnet whose guests get no route to the link-local
    #: address, for lack of DHCP.
    static_subnet: str = ""
    #: Its guests can reach the link-local address only over IPv6.
    ipv6_only: bool = False

    def as_anchors(self, network_id: str) -> list[str]:
        # With the id in each, an agent does not take a change to one network
        # for a change to all that have the same trait.
        return [
            f"{PREFIX}{network_id}:{name}:{json.dumps(value)}"
            for name, value in self.model_dump(exclude_defaults=True).items()
        ]

    @classmethod
    def from_anchors(cls, anchors: Iterable[str]) -> Self:
        parts = (x.split(":", 3) for x in anchors if x.startswith(PREFIX))
        return cls(**{name: json.loads(value) for _, _, name, value in parts})


def stored_anchors(network: Network) -> set[str]:
    """Return its anchors, with the traits that follow from its subnets."""
    ipv4 = [each for each in network.subnets if ":" not in each.cidr]
    unreachable = not ipv4 or (
        bool(Traits.from_anchors(network.anchors).static_subnet)
        and not any(each.enable_dhcp for each in ipv4)
    )
    derived = Traits(ipv6_only=unreachable and ipv4 != network.subnets)
    return {*network.anchors, *derived.as_anchors(network.id)}
