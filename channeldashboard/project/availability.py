"""Where a channel can be bound, so that forms offer nothing else."""

import collections
from collections.abc import Iterable, Mapping
import urllib.parse

from django.utils.translation import gettext as _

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
    """Tells which channels can still be bound to some networks, and how.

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

    def fits(self, channel: Channel, network: Network) -> bool:
        """Tell whether it can be bound there, in port mode at least."""
        return (
            channel.id not in network.channels
            and on_offer(channel, network.project_id)
            and (self._dhcp is None or network.id in self._dhcp)
        )

    def route_obstacle(self, network_id: str) -> str:
        """Say why guests have no route to the link-local address, if so."""
        if self._dhcp is None or self._dhcp.get(network_id):
            return ""
        return str(_("The network has no DHCP to lead guests there."))

    def link_local_obstacle(self, channel: Channel, network: Network) -> str:
        """Say why the link-local address cannot work, if it cannot."""
        if obstacle := self.route_obstacle(network.id):
            return obstacle
        if channel.direction == "inbound":
            return ""  # Its ports are the guests' own.
        if channel.http and channel.http.nova_metadata:
            return ""  # Port 80 is kept for it.
        if channel.hostnames and _METADATA[1] not in channel.ports:
            return ""  # It may share a port, which only the API can tell.
        for transport in _TRANSPORTS.get(channel.protocol, ["tcp"]):
            for port in channel.ports:
                if (transport, port) in self._taken[network.id]:
                    return str(_("Port %d is taken on that address.") % port)
        return ""
