"""Who is calling: what can be asserted about each source address.

A tenant can make several ports able to send from one address, so a field is
asserted only when all of those ports agree on it.
"""

import collections
from collections.abc import Iterable, Iterator
import ipaddress

from channelsvc.model.base import Model
from channelsvc.model.observed.network import Network, Port

Prefix = ipaddress.IPv4Network | ipaddress.IPv6Network


class Caller(Model):
    """The identity of the addresses whose longest match is ``prefix``."""

    prefix: str
    project_id: str | None = None
    port_id: str | None = None
    instance_id: str | None = None
    #: The MACs that may send from it; empty when one of them is not known.
    macs: list[str] = []
    #: Nova has not answered yet, so an instance id may still be added.
    provisional: bool = False


def link_local_address(mac: str) -> ipaddress.IPv6Address:
    """Return the EUI-64 address that a guest dials IPv6 link-local from."""
    octets = bytearray.fromhex(mac.replace(":", ""))
    octets[0] ^= 0x02
    octets[3:3] = b"\xff\xfe"
    return ipaddress.IPv6Address(b"\xfe\x80" + bytes(6) + octets)


def callers(network: Network) -> list[Caller]:
    """Return a network's callers, in a stable order.

    An address that no entry covers asserts only the network.
    """
    holders: dict[Prefix, dict[str, Port]] = collections.defaultdict(dict)
    for port in network.ports:
        for prefix in _prefixes(port):
            holders[prefix][port.id] = port
    unfiltered = {port.id: port for port in network.ports if not port.filtered}
    lengths = {(prefix.version, prefix.prefixlen) for prefix in holders}

    found = []
    for prefix in sorted(holders, key=lambda key: (key.version, key)):
        covering: dict[str, Port] = {}
        for version, length in lengths:
            if version == prefix.version and length <= prefix.prefixlen:
                wider = prefix.supernet(new_prefix=length)
                covering.update(holders.get(wider, {}))
        found.append(_common_identity(network, prefix, covering, unfiltered))
    return found


def _prefixes(port: Port) -> Iterator[Prefix]:
    for address in port.fixed_ips:
        yield ipaddress.ip_network(address)
    for pair in port.address_pairs:
        yield ipaddress.ip_network(pair.cidr)
    for mac in _macs(port):
        yield ipaddress.ip_network(link_local_address(mac))


def _macs(port: Port) -> set[str]:
    paired = (pair.mac_address for pair in port.address_pairs)
    return {mac for mac in (port.mac_address, *paired) if mac}


def _common_identity(
    network: Network,
    prefix: Prefix,
    holders: dict[str, Port],
    unfiltered: dict[str, Port],
) -> Caller:
    senders = (holders | unfiltered).values()
    # Only the MACs of ports that own the address are listed. An unfiltered
    # port that borrows the address under another MAC is simply an unknown
    # caller.
    macs: list[str] = []
    if all(port.mac_address for port in holders.values()):
        macs = sorted(set().union(*map(_macs, holders.values())))
    project_id = _if_all_equal(port.project_id for port in senders)
    # A network's owner can disguise a port as Neutron's and pose as anyone
    # on it, so only an operator's network can name another project.
    if project_id is None or not (
        network.trusted or project_id == network.project_id
    ):
        return Caller(prefix=str(prefix), macs=macs)
    return Caller(
        prefix=str(prefix),
        project_id=project_id,
        port_id=_if_all_equal(port.id for port in senders),
        instance_id=_if_all_equal(port.instance_id for port in senders),
        macs=macs,
        provisional=any(port.instance_pending for port in senders),
    )


def _if_all_equal(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
