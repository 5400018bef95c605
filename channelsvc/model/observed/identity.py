"""Who is calling: what can be asserted about each source address.

A tenant can make several ports able to send from one address, so a field is
asserted only when all of those ports agree on it.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping
import ipaddress
from typing import NamedTuple, Self

from channelsvc.model.base import Model
from channelsvc.model.observed.network import Network, Port

Prefix = ipaddress.IPv4Network | ipaddress.IPv6Network

#: The most MACs that an entry repeats from the wider pairs that cover it.
#: Without a limit, a plan would grow with the square of the number of ports.
MAX_INHERITED_MACS = 16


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
    #: Only channels with ``identity: holder`` use it, in place of any other
    #: entry for the same prefix.
    holder: bool = False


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
    holders: dict[Prefix, list[Port]] = collections.defaultdict(list)
    for port in network.ports:
        for prefix in set(_prefixes(port)):
            holders[prefix].append(port)
    anywhere = [_Agreed.of(x) for x in network.ports if not x.filtered]
    anywhere = [_Agreed.among(anywhere)] if anywhere else []

    found = []
    # In this order, each prefix follows those that cover it.
    covering: list[_Entry] = []
    for prefix in sorted(holders, key=lambda key: (key.version, key)):
        while covering and prefix.network_address not in covering[-1].prefix:
            covering.pop()
        wider = covering[-1] if covering else None
        ports = holders[prefix]
        inherited = [wider.agreed] if wider else anywhere
        agreed = _Agreed.among([*map(_Agreed.of, ports), *inherited])
        # Only the MACs of ports that own the address are listed. Any other
        # port that borrows the address is simply an unknown caller.
        macs: set[str] = set()
        if all(x.mac_address for x in ports) and (not wider or wider.macs):
            macs = macs.union(*map(_macs, ports))
        if macs and wider:
            if len(wider.macs) <= MAX_INHERITED_MACS:
                macs |= wider.macs
            elif agreed == wider.agreed and macs <= wider.macs:
                continue  # The wider entry says the same of these addresses.
        covering.append(_Entry(prefix, agreed, macs))
        found.append(_caller(network, covering[-1]))
    return found


def holders(network: Network) -> list[Caller]:
    """Return the entries that ``identity: holder`` adds to ``callers``.

    An address's holder is the one port that has it as a fixed address, or
    derives it from its own MAC. What other ports could send does not count.
    """
    strict = {each.prefix: each for each in callers(network)}
    held: dict[str, list[Port]] = collections.defaultdict(list)
    for port in network.ports:
        addresses = list(port.fixed_ips)
        if port.mac_address:
            addresses.append(str(link_local_address(port.mac_address)))
        for prefix in {str(ipaddress.ip_network(x)) for x in addresses}:
            held[prefix].append(port)
    found = []
    for prefix, (port, *others) in sorted(held.items()):
        if others or port.project_id is None:
            continue
        caller = Caller(
            prefix=prefix,
            macs=sorted(_macs(port)) if port.mac_address else [],
            **_Agreed.of(port)._asdict(),
        )
        if caller != strict.get(prefix):
            found.append(caller.model_copy(update={"holder": True}))
    return found


def longest_match(by_prefix: Mapping[str, Caller], address: str) -> Caller:
    """Return the caller at an address; one with no ids if none covers it."""
    prefix = ipaddress.ip_network(address)
    while str(prefix) not in by_prefix and prefix.prefixlen:
        prefix = prefix.supernet()
    return by_prefix.get(str(prefix)) or Caller(prefix="")


class _Agreed(NamedTuple):
    """The ids on which some ports all agree; None where they do not."""

    project_id: str | None
    port_id: str | None
    instance_id: str | None
    provisional: bool

    @classmethod
    def of(cls, port: Port) -> Self:
        return cls(
            port.project_id, port.id, port.instance_id, port.instance_pending
        )

    @classmethod
    def among(cls, some: list[Self]) -> Self:
        return cls(
            _if_all_equal(each.project_id for each in some),
            _if_all_equal(each.port_id for each in some),
            _if_all_equal(each.instance_id for each in some),
            any(each.provisional for each in some),
        )


class _Entry(NamedTuple):
    prefix: Prefix
    agreed: _Agreed
    #: Empty when one of them is not known.
    macs: set[str]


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


def _caller(network: Network, entry: _Entry) -> Caller:
    prefix, macs = str(entry.prefix), sorted(entry.macs)
    project_id = entry.agreed.project_id
    # A network's owner can disguise a port as Neutron's and pose as anyone
    # on it, so only an operator's network can name another project.
    if project_id is None or not (
        network.trusted or project_id == network.project_id
    ):
        return Caller(prefix=prefix, macs=macs)
    return Caller(prefix=prefix, macs=macs, **entry.agreed._asdict())


def _if_all_equal(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
