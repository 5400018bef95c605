"""Packed addresses: prefixes, stable addresses and the MAC of a SYN."""

import bisect
import hashlib
import socket
from typing import Generic, NamedTuple, TypeVar

Value = TypeVar("Value")

_ETHERNET_BYTES = 14
_IP_VERSION_OF_ETHERTYPE = {b"\x08\x00": 4, b"\x86\xdd": 6}


def family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def pack(address: str) -> bytes:
    """Return the 4 or 16 bytes of a literal address."""
    try:
        return socket.inet_pton(family(address), address)
    except OSError:
        raise ValueError(f"{address!r} is not an IP address") from None


def unpack(packed: bytes) -> str:
    kind = socket.AF_INET if len(packed) == 4 else socket.AF_INET6
    return socket.inet_ntop(kind, packed)


def pack_mac(mac: str) -> bytes:
    packed = bytes.fromhex(mac.replace(":", ""))
    if len(packed) != 6:
        raise ValueError(f"{mac!r} is not a MAC address")
    return packed


def sender_mac(syn: bytes) -> bytes | None:
    """Return the source MAC of a saved SYN, if it came over Ethernet."""
    if len(syn) <= _ETHERNET_BYTES:
        return None
    version = syn[_ETHERNET_BYTES] >> 4
    if _IP_VERSION_OF_ETHERTYPE.get(syn[12:14]) != version:
        return None
    return syn[6:12]


def stable(network_id: str, packed: bytes) -> bytes:
    """Return an IPv6 ULA that no guest of another network can have.

    Each network gets a /64, so that one ACL entry can name it. An IPv4
    address is the low 32 bits, so that people can read it.
    """
    prefix = b"\xfd" + hashlib.sha256(network_id.encode()).digest()[:7]
    if len(packed) == 4:
        return prefix + bytes(4) + packed
    return prefix + b"\xff" + hashlib.sha256(packed).digest()[:7]


class Prefix(NamedTuple):
    first: bytes
    host_bits: int


class PrefixTable(Generic[Value]):
    """Longest-prefix match, by one dictionary for each length in use."""

    __slots__ = ("_levels", "_starts")

    def __init__(self, entries: dict[str, Value]) -> None:
        levels: dict[tuple[int, int], dict[int, Value]] = {}
        for prefix, value in entries.items():
            address, slash, length = prefix.partition("/")
            packed = pack(address)
            bits = 8 * len(packed)
            host_bits = bits - int(length) if slash else 0
            if not 0 <= host_bits <= bits:
                raise ValueError(f"{prefix!r} is not a CIDR")
            level = levels.setdefault((host_bits, len(packed)), {})
            level[int.from_bytes(packed) >> host_bits] = value
        self._levels = [(*key, levels[key]) for key in sorted(levels)]
        self._starts: list[tuple[int, int, int]] | None = None

    def find(self, packed: bytes) -> Value | None:
        number = int.from_bytes(packed)
        for host_bits, size, level in self._levels:
            if size == len(packed) and number >> host_bits in level:
                return level[number >> host_bits]
        return None

    def block_of(self, packed: bytes) -> Prefix:
        """Return the widest prefix around an address that matches as it does.

        Every address in it has the same longest match, or like it has none.
        """
        if self._starts is None:  # Few networks ever need it.
            self._starts = sorted(
                (size, key << host_bits, -host_bits)
                for host_bits, size, level in self._levels
                for key in level
            )
        number, size = int.from_bytes(packed), len(packed)
        widest = next(
            (
                host_bits
                for host_bits, its_size, level in self._levels
                if its_size == size and number >> host_bits in level
            ),
            8 * size,
        )
        # It must stop short of the nearest entry on either side.
        index = bisect.bisect(self._starts, (size, number, 1))
        nearest = self._starts[max(0, index - 1) : index + 1]
        for its_size, start, negated_host_bits in nearest:
            differing = (number ^ start).bit_length()
            if its_size == size and differing > -negated_host_bits:
                widest = min(widest, differing - 1)
        return Prefix((number >> widest << widest).to_bytes(size), widest)
