"""The URLs that guests dial, and the addresses that dial guests."""

from collections.abc import Sequence

from channelsvc.model.intent import rpc
from channelsvc.model.intent.binding import (
    LINK_LOCAL_IPV4,
    LINK_LOCAL_IPV6,
    Binding,
)
from channelsvc.model.intent.channel import Channel


def endpoints(
    binding: Binding,
    channel: Channel,
    addresses: Sequence[str],
    ipv6_only: bool = False,
) -> list[str]:
    """Return a binding's URLs.

    :param addresses: those that hosts or Neutron have reported for it.
    :param ipv6_only: no guest can reach the IPv4 link-local address.
    """
    if binding.withdrawn or channel.unreadable:
        return []
    if binding.link:
        return [rpc.link_url(channel.id, binding.link)]
    if binding.mode == "link_local" and ipv6_only:
        addresses = [x for x in addresses or [LINK_LOCAL_IPV6] if ":" in x]
    elif binding.mode == "link_local" and not addresses:
        addresses = [LINK_LOCAL_IPV4]
    scheme = channel.scheme
    return [
        f"{scheme or transport}://{host}:{port}{'/' if scheme else ''}"
        for host in (
            f"[{each}]" if ":" in each else each for each in addresses
        )
        for port in channel.ports
        for transport in channel.kind.transports
    ]


def sources(
    binding: Binding, channel: Channel, addresses: Sequence[str]
) -> list[str]:
    """Return the addresses that a binding's inbound connections come from."""
    if channel.direction != "inbound" or binding.withdrawn:
        return []
    return list(addresses) if binding.mode == "port" else [LINK_LOCAL_IPV4]
