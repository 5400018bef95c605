"""Where a channel can be bound, so that forms offer nothing else."""

import collections
from collections.abc import Iterable, Mapping
import urllib.parse

from channelclient.resources import Binding, Channel, Network

Claim = tuple[str, int | None]

#: Neutron's metadata service holds this on the link-local address.
_METADATA = ("tcp", 80)
_TRANSPORTS = {"udp": ["udp"], "tcp_udp": ["tcp", "udp"]}


def on_offer(channel: Channel, project_id: str) -> bool:
    """Tell whether a project's networks can have a channel at all."""
    # Admins are listed every channel; others, only those that they may use.
    shared = channel.shared_with is None or project_id in channel.shared_with
    usable = (
        channel.visibility == "public"
        or channel.project_id == project_id
        or (channel.visibility == "shared" and shared)
    )
    # An rpc channel with no port is bound to servers.
    return usable and channel.enabled and bool(channel.ports)


class Availability:
    """Tells which channels can still be bound to some networks, in each mode.

    :param dhcp: for each network with a subnet, whether any has DHCP. None
        if that is not known.
    """

    def __init__(
        self, bindings: Iterable[Binding], dhcp: Mapping[str, bool] | None
    ) -> None:
        self._dhcp = dhcp
        self._taken: dict[str | None, set[Claim]] = collections.defaultdict(
            lambda: {_METADATA}
        )
        for binding in bindings:
            if binding.mode == "link_local" and binding.decision != "rejected":
                self._taken[binding.network_id].update(
                    ("udp" if url.scheme == "udp" else "tcp", url.port)
                    for url in map(urllib.parse.urlsplit, binding.endpoints)
                )

    def fits(self, channel: Channel, network: Network, mode: str) -> bool:
        if channel.id in network.channels:
            return False
        if not on_offer(channel, network.project_id):
            return False
        if mode == "port":
            return self._dhcp is None or network.id in self._dhcp
        # Guests learn their route to the link-local address from DHCP.
        if self._dhcp is not None and not self._dhcp.get(network.id):
            return False
        return self._taken[network.id].isdisjoint(
            (transport, port)
            for transport in _TRANSPORTS.get(channel.protocol, ["tcp"])
            for port in channel.ports
        )
