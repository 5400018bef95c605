"""The records by which a relay serves the other ends of port backends.

A guest's connection is counted once, by the binding that the guest dialled.
The two legs here are channels and bindings too, so that they are limited,
revoked and handed over alike, but ``backend_of`` keeps them out of counters.
"""

import hashlib

from channelsvc.relay.api import messages

#: What a ``probe`` listener sends once the guest has accepted a connection.
PROBE_ANSWER = b"up"
#: The guests' own connections were limited where they came in.
_NO_LIMIT = 2**31
_LIMITS = messages.Limits(_NO_LIMIT, _NO_LIMIT, _NO_LIMIT)


def at_guest(
    channel_id: str, network_id: str, targets: tuple[messages.Target, ...]
) -> tuple[messages.Channel, messages.Binding]:
    """Return what lets tunnels reach a channel's backends on one network.

    Each target needs ``ports``. The binding needs its network, and dialers.
    """
    name = _name("guest", channel_id, network_id)
    channel = messages.Channel(
        name, "tcp", limits=_LIMITS, direction="inbound", backend_of=channel_id
    )
    return channel, messages.Binding(name, name, network_id, targets=targets)


def for_haproxy(
    channel_id: str, backend: messages.Backend
) -> tuple[messages.Channel, messages.Network, messages.Binding]:
    """Return what leads a unix listener to one port of one port backend.

    The backend needs a ``port``. The three share an id, which changes with
    neither its routes nor its weight, and is fit for a socket's name.
    """
    name = _name(
        "haproxy", channel_id, backend.port_id, backend.address, backend.port
    )
    channel = messages.Channel(
        name,
        "tcp",
        backends=(backend,),
        require="network",
        limits=_LIMITS,
        backend_of=channel_id,
    )
    return channel, messages.Network(name), messages.Binding(name, name, name)


def _name(kind: str, *parts: object) -> str:
    digest = hashlib.blake2s(repr(parts).encode(), digest_size=12)
    return f"{kind}-{digest.hexdigest()}"
