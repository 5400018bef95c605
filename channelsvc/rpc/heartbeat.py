"""The heartbeats that a large fleet sends in place of reports and resyncs.

They have a topic of their own, so none goes to a conductor that is too old to
take it. Versions:

* 1.0: the cast ``alive(host)``, and the call ``check(check)``. Its answer is a
  digest of the revisions of the host's networks, or None if the host should
  send a report.
"""

from collections.abc import Callable
import functools
import logging
from typing import Any

import oslo_messaging
import pydantic

from channelsvc.background import first_line
from channelsvc.broker import oslo_private
from channelsvc.model.wire.report import Check, Name
from channelsvc.rpc import serialization
from channelsvc.rpc import transport as bus
from channelsvc.rpc.calls import Unavailable

LOG = logging.getLogger(__name__)

TOPIC = "channelsvc-heartbeat"
#: Seconds for which a heartbeat may lie unread, so that many are read at once.
PAUSE = 0.5

#: Answers a check. Any thread may call it, once.
Reply = Callable[[str | None], None]

_HOST = pydantic.TypeAdapter(Name)


def cast(client: oslo_messaging.RPCClient, host: str) -> None:
    """Say that a host's agent works, or raise :class:`Unavailable`."""
    try:
        client.cast({}, "alive", host=host)
    except Exception as error:  # Drivers raise their libraries' own.
        raise Unavailable(first_line(error)) from None


class Server(oslo_private.RPCServer):
    """Hands heartbeats over in its listening thread.

    A thread and a dispatch for each would cost more than all the rest.
    """

    def __init__(
        self,
        on_alive: Callable[[str], None],
        on_check: Callable[[Check, Reply], None],
        *arguments: Any,
    ) -> None:
        super().__init__(*arguments)
        self._on_alive = on_alive
        self._on_check = on_check

    def defer(self, call: Any, serve: Callable[[], None]) -> bool:
        try:
            match call.message:
                case {"method": "alive", "args": {"host": host}}:
                    self._on_alive(_HOST.validate_python(host))
                case {"method": "check", "args": {"check": text}}:
                    reply = functools.partial(self.answer, call)
                    self._on_check(serialization.load(Check, text), reply)
                case _:
                    return False
        except ValueError as error:
            LOG.warning("Ignoring a heartbeat: %s", first_line(error))
        return True


def server(
    transport: oslo_messaging.Transport,
    host: str,
    on_alive: Callable[[str], None],
    on_check: Callable[[Check, Reply], None],
) -> Server:
    """Return a conductor's server of heartbeats, not yet started.

    The two functions must not block.
    """
    made: Server = oslo_messaging.get_rpc_server(
        transport,
        oslo_messaging.Target(bus.EXCHANGE, TOPIC, server=host),
        [],
        executor="threading",
        server_cls=functools.partial(Server, on_alive, on_check),
    )
    return made
