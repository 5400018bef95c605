"""Heartbeats that need no answer, which a large fleet casts between reports.

They have a topic of their own, so none goes to a conductor that is too old to
take it. Versions:

* 1.0: ``alive``.
"""

from collections.abc import Callable

import oslo_messaging

from channelsvc.background import first_line
from channelsvc.rpc import backlog
from channelsvc.rpc import transport as bus
from channelsvc.rpc.calls import Unavailable

TOPIC = "channelsvc-heartbeat"
VERSION = "1.0"


def cast(client: oslo_messaging.RPCClient, host: str) -> None:
    """Say that a host's agent works, or raise :class:`Unavailable`."""
    try:
        client.cast({}, "alive", host=host)
    except Exception as error:  # Drivers raise their libraries' own.
        raise Unavailable(first_line(error)) from None


class _Endpoint:
    target = oslo_messaging.Target(version=VERSION)

    def __init__(self, on_alive: Callable[[str], None]) -> None:
        self._on_alive = on_alive

    def alive(self, context: object, host: str) -> None:
        self._on_alive(str(host))


def server(
    transport: oslo_messaging.Transport,
    host: str,
    on_alive: Callable[[str], None],
) -> backlog.Server:
    """Return a conductor's server of heartbeats, not yet started."""
    return bus.server(transport, TOPIC, host, _Endpoint(on_alive))
