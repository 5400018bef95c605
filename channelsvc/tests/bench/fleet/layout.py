"""A made-up cloud: which guests are on which networks and hosts."""

import collections
from collections.abc import Iterable
import ipaddress
import random
from typing import NamedTuple
import uuid

PORTS_PER_NETWORK = 10
CIDR = "10.0.0.0/24"
METADATA_MAC = "fa:16:3e:ff:ff:ff"


class Guest(NamedTuple):
    port_id: str
    server_id: str
    host: str
    address: str
    mac: str

    def prefixes(self) -> list[str]:
        """Return what it can send from: its own and its EUI-64 address."""
        tail = self.mac.removeprefix("fa:16:3e:").replace(":", "")
        link_local = f"fe80::f816:3eff:fe{tail[:2]}:{tail[2:]}"
        return [
            f"{self.address}/32",
            f"{ipaddress.IPv6Address(link_local)}/128",
        ]


class Tenancy(NamedTuple):
    """A network, and the guests on it."""

    id: str
    project_id: str
    guests: list[Guest]

    def hosts(self) -> set[str]:
        return {guest.host for guest in self.guests}


class Layout:
    """The same on every run. Each guest is on a host chosen at random."""

    def __init__(self, hosts: int, networks: int) -> None:
        self._random = random.Random(0)
        self._guests = 0
        self.hosts = [f"compute{number:04}" for number in range(hosts)]
        self.networks: dict[str, Tenancy] = {}
        for _ in range(networks):
            network = Tenancy(self._id(), self._id().replace("-", ""), [])
            self.networks[network.id] = network
            for _ in range(PORTS_PER_NETWORK):
                self.add_guest(network, self._random.choice(self.hosts))

    def add_guest(self, network: Tenancy, host: str) -> None:
        self._guests += 1
        network.guests.append(
            Guest(
                self._id(),
                self._id(),
                host,
                f"10.0.0.{10 + len(network.guests)}",
                "fa:16:3e:" + self._guests.to_bytes(3).hex(":"),
            )
        )

    def carried_by(self, hosts: Iterable[str]) -> dict[str, set[str]]:
        """Return the networks that each of some hosts has a guest on."""
        carried = collections.defaultdict(set)
        for network in self.networks.values():
            for guest in network.guests:
                carried[guest.host].add(network.id)
        return {host: carried[host] for host in hosts}

    def _id(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))
