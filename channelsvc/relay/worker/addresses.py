"""Packed addresses: prefixes, stable addresses and the MAC of a SYN."""

import array
import bisect
from collections.abc import Iterator, Mapping
import hashlib
import socket
from typing import NamedTuple

_OFFSET_BITS = 32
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


class PrefixTable:
    """Longest-prefix match of one line of text, with no object for an entry.

    The lines share one string. Each length of prefix that is in use has a
    sorted array of numbers: a prefix's bits, and then where its line begins.
    """

    __slots__ = ("_levels", "_starts", "_text")

    def __init__(self, entries: Mapping[str, str]) -> None:
        levels: dict[tuple[int, int], dict[int, int]] = {}
        offsets: dict[str, int] = {}
        end = 0
        for prefix, line in entries.items():
            address, slash, length = prefix.partition("/")
            packed = pack(address)
            bits = 8 * len(packed)
            host_bits = bits - int(length) if slash else 0
            if not 0 <= host_bits <= bits:
                raise ValueError(f"{prefix!r} is not a CIDR")
            if line not in offsets:
                if "\n" in line:
                    raise ValueError(f"{line!r:.80} is not one line")
                offsets[line], end = end, end + len(line) + 1
            level = levels.setdefault((host_bits, len(packed)), {})
            level[int.from_bytes(packed) >> host_bits] = offsets[line]
        self._text = "\n".join([*offsets, ""])
        self._levels = tuple(
            (host_bits, size, _numbers(levels[host_bits, size], size))
            for host_bits, size in sorted(levels)
        )
        self._starts: list[tuple[int, int, int]] | None = None

    def find(self, packed: bytes) -> str | None:
        if (found := self._match(packed)) is None:
            return None
        text, offset = self._text, found[1]
        return text[offset : text.index("\n", offset)]

    def _match(self, packed: bytes) -> tuple[int, int] | None:
        """Return the longest match's host bits, and where its line begins."""
        number = int.from_bytes(packed)
        for host_bits, size, level in self._levels:
            if size == len(packed):
                least = number >> host_bits << _OFFSET_BITS
                index = bisect.bisect_left(level, least)
                if index < len(level):
                    offset = level[index] - least
                    if not offset >> _OFFSET_BITS:
                        return host_bits, offset
        return None

    def block_of(self, packed: bytes) -> Prefix:
        """Return the widest prefix around an address that matches as it does.

        Every address in it has the same longest match, or like it has none.
        """
        if self._starts is None:  # Few networks ever need it.
            self._starts = sorted(
                (size, each >> _OFFSET_BITS << host_bits, -host_bits)
                for host_bits, size, level in self._levels
                for each in level
            )
        number, size = int.from_bytes(packed), len(packed)
        widest, _ = self._match(packed) or (8 * size, 0)
        # It must stop short of the nearest entry on either side.
        index = bisect.bisect(self._starts, (size, number, 1))
        nearest = self._starts[max(0, index - 1) : index + 1]
        for its_size, start, negated_host_bits in nearest:
            differing = (number ^ start).bit_length()
            if its_size == size and differing > -negated_host_bits:
                widest = min(widest, differing - 1)
        return Prefix((number >> widest << widest).to_bytes(size), widest)


def _numbers(
    offsets: Mapping[int, int], size: int
) -> "array.array[int] | _WideNumbers":
    numbers = sorted(key << _OFFSET_BITS | at for key, at in offsets.items())
    return array.array("Q", numbers) if size == 4 else _WideNumbers(numbers)


class _WideNumbers:
    """An array of numbers that each hold an IPv6 prefix and an offset."""

    __slots__ = ("_packed",)
    _BYTES = 16 + _OFFSET_BITS // 8

    def __init__(self, numbers: list[int]) -> None:
        self._packed = b"".join(x.to_bytes(self._BYTES) for x in numbers)

    def __len__(self) -> int:
        return len(self._packed) // self._BYTES

    def __getitem__(self, index: int) -> int:
        start = index * self._BYTES
        return int.from_bytes(self._packed[start : start + self._BYTES])

    def __iter__(self) -> Iterator[int]:
        return map(self.__getitem__, range(len(self)))
