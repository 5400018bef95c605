"""The handshake that opens a tunnel to a guest. No I/O.

::

    listener: greeting   MAGIC, a fresh nonce
    caller:   ticket     length, JSON of target and caller, signature
    listener: result     one byte; then the guest's bytes, or why not in words

The signature is made with a *target key*, which is derived from the host's key
and opens that one target on that one host. It covers the nonce, so a ticket is
good for one connection, with no clock and no list of used tickets.

The caller sends nothing more until it has read the result.
"""

from collections.abc import Sequence
import enum
import hmac
import json
import secrets
import struct
from typing import NamedTuple

DEFAULT_PORT = 9795
KEY_BYTES = 32

#: Its last byte is the version.
MAGIC = b"CHNL\x01"
_NONCE_BYTES = 27
GREETING_BYTES = len(MAGIC) + _NONCE_BYTES
RESULT_BYTES = 1
MAX_TICKET_BYTES = 4608

_LENGTH = struct.Struct("!H")
_SIGNATURE_BYTES = 32
#: Longer texts of a ``Caller`` are cut, so that a ticket always fits.
_MAX_CALLER_CHARACTERS = 64


class Invalid(ValueError):
    """The peer's bytes are not what the handshake needs."""


class Target(NamedTuple):
    """One TCP port of one guest."""

    #: The inbound binding's id or, for a port backend, the channel's.
    scope_id: str
    network_id: str
    #: The Neutron port.
    port_id: str
    #: Spelt as in the host's plan.
    address: str
    port: int
    #: If given, the Neutron port must still belong to this instance.
    instance_id: str = ""


class Caller(NamedTuple):
    """Who is calling, for the access record; "" where unknown."""

    user_id: str = ""
    project_id: str = ""
    #: The proxy's client, or the guest that dialled a port backend.
    address: str = ""
    port_id: str = ""
    instance_id: str = ""


class Result(enum.IntEnum):
    """The listener's answer."""

    OK = 0
    #: Absent, malformed, altered or replayed. It depends on nothing in the
    #: plan, so it tells nothing of what exists.
    BAD_TICKET = 1
    #: The ticket is good, but this host's plan has no such target.
    UNKNOWN_TARGET = 2
    #: The host has no site from which to dial the guest.
    NO_SITE = 3
    #: One of the channel's limits, or of the host's, was reached.
    OVER_LIMIT = 4
    REFUSED = 5
    TIMED_OUT = 6
    UNREACHABLE = 7
    #: Also stands for any code that a later release adds.
    FAILED = 8

    @property
    def text(self) -> str:
        return _TEXTS[self]


_TEXTS = {
    Result.OK: "the guest accepted the connection",
    Result.BAD_TICKET: "the host takes only connections with a valid ticket",
    Result.UNKNOWN_TARGET: "the host does not serve that guest and port",
    Result.NO_SITE: "the host has no site on the guest's network",
    Result.OVER_LIMIT: "a limit of the channel or of the host was reached",
    Result.REFUSED: "the guest refused the connection",
    Result.TIMED_OUT: "the guest did not answer",
    Result.UNREACHABLE: "the guest is not reachable on its network",
    Result.FAILED: "the guest's host failed to open the connection",
}


def new_host_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def target_key(host_key: bytes, target: Target) -> bytes:
    """Return the key that opens one target on the host with that key."""
    return hmac.digest(host_key, b"target\0" + _encode(target), "sha256")


def new_greeting() -> bytes:
    return MAGIC + secrets.token_bytes(_NONCE_BYTES)


def build(
    greeting: bytes, key: bytes, target: Target, caller: Caller
) -> bytes:
    """Return the ticket that answers a greeting, given the target's key.

    :raises Invalid: if that is no tunnel listener's greeting.
    """
    if len(greeting) != GREETING_BYTES or not greeting.startswith(MAGIC):
        raise Invalid("the peer is not a tunnel listener of this version")
    body = _encode([target, _shortened(caller)])
    signed = body + _signature(key, greeting, body)
    return _LENGTH.pack(len(signed)) + signed


def missing_bytes(received: bytes) -> int:
    """Return how much more to read of a ticket; 0 once it is whole.

    :raises Invalid: if no ticket starts like that.
    """
    if len(received) < _LENGTH.size:
        return _LENGTH.size - len(received)
    size: int = _LENGTH.size + _LENGTH.unpack_from(received)[0]
    if not _SIGNATURE_BYTES < size <= MAX_TICKET_BYTES or len(received) > size:
        raise Invalid("the ticket's length is wrong")
    return size - len(received)


def verify(
    host_key: bytes, greeting: bytes, received: bytes
) -> tuple[Target, Caller]:
    """Return what a whole ticket asks for, or raise ``Invalid``."""
    if missing_bytes(received):
        raise Invalid("the ticket is cut short")
    body = received[_LENGTH.size : -_SIGNATURE_BYTES]
    target, caller = _parse(body)
    expected = _signature(target_key(host_key, target), greeting, body)
    if not hmac.compare_digest(expected, received[-_SIGNATURE_BYTES:]):
        raise Invalid("the ticket's signature is wrong")
    return target, caller


def encode_result(result: Result) -> bytes:
    """Return a result. A refusal is spelt out too, for whoever connects."""
    words = f"{result.text}\n" if result else ""
    return bytes([result]) + words.encode()


def parse_result(received: bytes) -> Result:
    """Return the listener's answer. Nothing at all is ``FAILED``."""
    known = len(received) >= RESULT_BYTES and received[0] in _TEXTS
    return Result(received[0]) if known else Result.FAILED


def _shortened(caller: Sequence[str]) -> Caller:
    known = caller[: len(Caller._fields)]
    return Caller(*(each[:_MAX_CALLER_CHARACTERS] for each in known))


def _encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _signature(key: bytes, greeting: bytes, body: bytes) -> bytes:
    return hmac.digest(key, b"ticket\0" + greeting + body, "sha256")


def _parse(body: bytes) -> tuple[Target, Caller]:
    try:
        parts = json.loads(body.decode("ascii"))
    except (ValueError, RecursionError):
        parts = None
    match parts:
        # A later release may say more of the caller.
        case [
            [str(), str(), str(), str(), port, str()] as target,
            [*caller],
        ] if (
            type(port) is int
            and 0 < port < 65536
            and all(isinstance(each, str) for each in caller)
        ):
            return Target(*target), _shortened(caller)
    raise Invalid("the ticket is malformed")
