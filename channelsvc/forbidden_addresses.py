"""Addresses that a delegated channel's backend may never have.

Each reaches the host itself or its neighbours, whatever the routes are.
"""

import ipaddress

NETWORKS = tuple(
    ipaddress.ip_network(cidr)
    for cidr in (
        "0.0.0.0/8",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "224.0.0.0/3",
        "::/96",
        "::ffff:0:0/96",
        "fe80::/10",
        "ff00::/8",
    )
)


def contains(address: object) -> bool:
    """Tell whether an address, as text or an object, is forbidden."""
    parsed = ipaddress.ip_address(str(address))
    return any(parsed in network for network in NETWORKS)
