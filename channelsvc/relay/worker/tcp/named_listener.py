"""Ports that several bindings share, each under its channel's names.

Each binding has a socket of its own on the port, through ``SO_REUSEPORT``, and
the kernel gives a connection to any of them. Its first bytes are peeked at and
never consumed. It then starts as if the named binding's socket had accepted
it, so that binding alone admits, limits, counts and revokes it.
"""

import collections
import contextlib
import dataclasses
import select
import socket

from channelsvc.relay.api import messages, snapshot, socket_options
from channelsvc.relay.api.reasons import Misnamed, Reason
from channelsvc.relay.event_loop import PEER_CLOSED, READABLE
from channelsvc.relay.worker import addresses, identifier
from channelsvc.relay.worker.context import Context
from channelsvc.relay.worker.runtime import ActiveBinding
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.tcp import server_name
from channelsvc.relay.worker.tcp.listener import TcpListener

#: How long a guest has to send a name.
NAME_SECONDS = 10
#: How many of one guest's connections may be yet to send one.
MAX_UNNAMED = 256
#: How much of one guest's data is searched for names, at each binding.
BYTES_PER_SECOND = 16 * 2**20
# What a look is charged besides its bytes.
_LOOK_BYTES = 1024
# Each look reads from the start. After these, a connection gets one a tick,
# so that sending a byte at a time costs the relay little.
_PROMPT_LOOKS = 16

_UNRECOGNIZED_NAME_ALERT = bytes.fromhex("15030300020270")
_TEXT = b"No channel has that name on this network and port.\n"
_MISDIRECTED = (
    b"HTTP/1.1 421 Misdirected Request\r\nConnection: close\r\n"
    b"Content-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s"
) % (len(_TEXT), _TEXT)


@dataclasses.dataclass
class Groups:
    """A worker's named listeners, and the connections that wait on them."""

    #: By network and ``messages.Listener.group``.
    listeners: dict[tuple[str, str | None], list["NamedListener"]] = (
        dataclasses.field(default_factory=dict)
    )
    #: How many each guest has.
    unnamed: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )


class NamedListener(TcpListener):
    """Gives each connection to the listener of the binding that it names."""

    __slots__ = ("_key", "_members", "groups")

    def __init__(
        self,
        context: Context,
        binding: ActiveBinding,
        listener: messages.Listener,
        sock: socket.SocketType,
        groups: Groups,
    ) -> None:
        super().__init__(context, binding, listener.tag, sock)
        self.groups, self._key = groups, (binding.network.id, listener.group)
        self._members = groups.listeners.setdefault(self._key, [])
        self._members.append(self)

    def adopt(
        self, state: snapshot.Session, sockets: list[socket.SocketType]
    ) -> None:
        if not state.pending:
            super().adopt(state, sockets)
            return
        # Nothing has been consumed, so its name can be read again.
        source = state.source, state.source_port
        unnamed = Unnamed(
            self, identifier, source, state.destination, state.mac, sockets[0]
        )
        unnamed.started_at = state.started_at
        unnamed.wait()

    def close(self) -> None:
        self._members.remove(self)
        if self._members:
            # The other bindings' guests must not go down with this socket.
            self.on_ready(READABLE)
            for session in list(self.binding.sessions):
                if isinstance(session, Unnamed) and session.listener is self:
                    session.move_to(self._members[0])
        else:
            del self.groups.listeners[self._key]
        super().close()

    def named(self, asked: server_name.Asked) -> "NamedListener | None":
        """Return the group's listener for a name, if just one has it."""
        found = [
            each
            for each in self._members
            if _answers_to(each.binding.channel.settings, asked)
        ]
        return found[0] if len(found) == 1 else None

    def serve(self, unnamed: "Unnamed", name: str) -> None:
        """:param name: empty if it may be any of the channel's."""
        source = addresses.unpack(unnamed.source), unnamed.source_port
        connection = self._connection(
            source, unnamed.destination, unnamed.mac, unnamed.socket
        )
        every = self.binding.channel.settings.hostnames or ()
        connection.hostnames = (name,) if name else every
        connection.identify()

    def count_for_others(self, reason: Misnamed) -> None:
        """Count a refusal for the rest of the port's bindings."""
        for each in self._members:
            if each is not self:
                each.binding.count_refused(reason)

    def _start(
        self,
        source: tuple[str, int],
        dialled: str,
        mac: bytes | None,
        sock: socket.SocketType,
    ) -> None:
        unnamed = Unnamed(self, identifier, source, dialled, mac, sock)
        unnamed.guarded(unnamed.start)


def _answers_to(channel: messages.Channel, asked: server_name.Asked) -> bool:
    if asked.http2:  # HAProxy checks the name of each request.
        return bool(channel.http2 and not channel.tls)
    names = channel.hostnames or ()
    return asked.tls == bool(channel.tls) and asked.name in names


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Unnamed(Session):
    """A connection that has not yet said which binding it is for.

    It is never admitted. It could have been meant for any binding on the port,
    so a refusal for its name is counted for each.
    """

    TRANSPORT = "tcp"
    DESCRIPTORS = 1

    listener: NamedListener
    socket: socket.SocketType
    _looks: int = 0
    _bytes_seen: int = 0

    def start(self) -> None:
        self._look(0)
        if self.stage == "closed":
            return
        guest = self._guest()
        if self.listener.groups.unnamed[guest] >= MAX_UNNAMED:
            self._refuse("name_backlog")
        elif refusal := self._over_limit(guest):
            self.close(refusal)
        else:
            self.wait()

    def wait(self) -> None:
        self._charge(self._guest())
        self._count_open(1)
        self.context.loop.register(
            self.socket.fileno(),
            READABLE | PEER_CLOSED | select.EPOLLET,
            lambda events: self.guarded(self._look, events),
        )
        self.tick_soon()

    def move_to(self, listener: NamedListener) -> None:
        self.binding.remove_session(self)
        self.listener, self.binding = listener, listener.binding
        self.binding.add_session(self)

    def save(self) -> tuple[snapshot.Session, list[int]]:
        state = dataclasses.replace(self._snapshot(1), pending=True)
        return state, [self.socket.fileno()]

    def close(self, reason: Reason) -> None:
        self._stop_waiting()
        Session.close(self, reason)

    def _refuse(self, reason: Misnamed) -> None:
        self.listener.count_for_others(reason)
        self.close(reason)

    def _guest(self) -> str:
        network = self.binding.network
        decision = self.binding.admission.evaluate(
            network.callers, "network", self.source, self.mac
        )
        return network.guest(decision.identity)

    def _look(self, events: int) -> None:
        try:
            data = self.socket.recv(server_name.MAX_BYTES, socket.MSG_PEEK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._looks += 1
        grown, self._bytes_seen = len(data) > self._bytes_seen, len(data)
        if grown and not self._may_search(len(data)):
            self.close("rate_limit")
        elif grown and (asked := server_name.read(data)):
            self._dispatch(asked)
        elif not data or events & PEER_CLOSED:
            self._refuse("name_missing")
        elif self._looks == _PROMPT_LOOKS:
            self.context.loop.unregister(self.socket.fileno())

    def _may_search(self, size: int) -> bool:
        limiter = self.binding.limiters[self.guest or self._guest()]
        cost = (size + _LOOK_BYTES) / BYTES_PER_SECOND
        return limiter.searched.take(cost, self.context.loop.now)

    def _dispatch(self, asked: server_name.Asked) -> None:
        if (listener := self.listener.named(asked)) is None:
            self._answer(
                _UNRECOGNIZED_NAME_ALERT if asked.tls else _MISDIRECTED
            )
            self._refuse("name_unknown" if asked.name else "name_missing")
            return
        self._stop_waiting()
        self.stage = "closed"
        self.binding.remove_session(self)
        listener.serve(self, asked.name)

    def _answer(self, refusal: bytes) -> None:
        with contextlib.suppress(OSError):
            self.socket.send(refusal)
            self.socket.setsockopt(
                socket.SOL_SOCKET,
                socket.SO_LINGER,
                socket_options.CLOSE_FINISHES,
            )
            # Unread bytes would cause a reset.
            self.socket.recv(server_name.MAX_BYTES)

    def _stop_waiting(self) -> None:
        if self.guest:
            self.context.loop.unregister(self.socket.fileno())
            self.context.timers.cancel(self)
            self._count_open(-1)
            self._charge("")

    def _tick(self, now: float) -> None:
        if now >= self.started_at + NAME_SECONDS:
            self._refuse("name_too_slow")
            return
        self.tick_soon()
        if self._looks >= _PROMPT_LOOKS:
            self._look(0)

    def _over_limit(self, guest: str) -> Reason | None:
        return None if self.has_descriptors(guest) else "descriptor_ceiling"

    def _count_open(self, step: int) -> None:
        counts = self.listener.groups.unnamed
        counts[self.guest] += step
        if not counts[self.guest]:
            del counts[self.guest]

    def _connect(self) -> None:
        raise AssertionError("only a named connection is admitted")

    def _close_sockets(self, reason: Reason) -> tuple[int, int]:
        self.socket.close()
        return 0, 0
