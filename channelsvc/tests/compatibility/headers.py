"""The PROXY v2 headers that the relay writes."""

import ipaddress

from channelsvc.tests.compatibility import internals

CHANNEL = "00000000-0000-4000-8000-00000000000c"
NETWORK = "00000000-0000-4000-8000-00000000000e"
#: Project, port and instance.
CALLER = (
    "alice",
    "00000000-0000-4000-8000-00000000000a",
    "00000000-0000-4000-8000-00000000000b",
)
#: The key of the one that the bridge gets.
FOR_BRIDGE = "tcp from 10.0.0.10 as instance"

_ADDRESSES = {
    "10.0.0.10": "169.254.169.254",
    "fe80::10": "fe80::a9fe:a9fe",
    "fd00::10": "169.254.169.254",
}


def written():
    """Return each in hex, by its reader, source and level of identity."""
    return {
        f"{reader} from {source} as {level}": internals.write_proxy_header(
            reader,
            (ipaddress.ip_address(source).packed, 40000),
            (ipaddress.ip_address(destination).packed, 8082),
            CHANNEL,
            NETWORK,
            CALLER[:known],
        ).hex()
        for reader in ("tcp", "udp", "haproxy")
        for source, destination in _ADDRESSES.items()
        for level, known in {"network": 0, "project": 1, "instance": 3}.items()
    }
