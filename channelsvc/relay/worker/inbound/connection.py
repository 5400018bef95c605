"""A connection that came through a tunnel, and leads to a guest."""

import contextlib
import dataclasses
import functools
from socket import SocketType
import typing

from channelsvc.host import ticket
from channelsvc.host.ticket import Result
from channelsvc.relay.api import messages, reasons, snapshot, socket_options
from channelsvc.relay.api.reasons import Reason
from channelsvc.relay.worker.admission.policy import Identity
from channelsvc.relay.worker.inbound.connector import GuestConnector
from channelsvc.relay.worker.inbound.dialer import Dialer
from channelsvc.relay.worker.inbound.targets import Targets
from channelsvc.relay.worker.limits import time_wait
from channelsvc.relay.worker.listener import Listener
from channelsvc.relay.worker.session import Session
from channelsvc.relay.worker.tcp.connection import Connection
from channelsvc.relay.worker.tcp.stream import Stream
from channelsvc.relay.worker.upstream.connector import Connector

#: What a caller is told of each reason for not connecting it.
_RESULTS: dict[Reason, Result] = {
    **dict.fromkeys(typing.get_args(reasons.Limit), Result.OVER_LIMIT),
    "target_unknown": Result.UNKNOWN_TARGET,
    "port_not_allowed": Result.UNKNOWN_TARGET,
    "source_not_allowed": Result.UNKNOWN_TARGET,
    "identity_changed": Result.UNKNOWN_TARGET,
    "unbound": Result.UNKNOWN_TARGET,
    "no_site": Result.NO_SITE,
    "guest_refused": Result.REFUSED,
    "guest_silent": Result.TIMED_OUT,
    "guest_unreachable": Result.UNREACHABLE,
}


def open_tunnel(
    targets: Targets | None, tunnel: snapshot.Tunnel, sock: SocketType
) -> None:
    """Serve a tunnel whose ticket is good, given its binding's targets."""
    if targets is None:
        socket_options.refuse_tunnel(sock, Result.UNKNOWN_TARGET)
    elif not targets.dialers:
        targets.binding.count_refused("no_site")
        socket_options.refuse_tunnel(sock, Result.NO_SITE)
    else:
        InboundConnection(targets.dialers[0], targets, tunnel, sock).identify()


class InboundConnection(Connection):
    """Joins a tunnel to a guest, whose identity and limits it goes by.

    ``_socket`` is the tunnel until the guest has accepted. From then on it is
    the guest's, and the tunnel is the stream's upstream, so that counters and
    bandwidth limits mean what they do for an outbound connection.
    """

    __slots__ = ("targets", "tunnel")

    def __init__(
        self,
        dialer: Listener,
        targets: Targets,
        tunnel: snapshot.Tunnel,
        sock: SocketType,
    ) -> None:
        self.targets, self.tunnel = targets, tunnel
        peer = tunnel.source, tunnel.source_port
        super().__init__(
            dialer, _BY_TICKET, peer, tunnel.address, None, sock, _to_guest
        )

    @property
    def port(self) -> int:
        return self.tunnel.port

    @property
    def user_id(self) -> str | None:
        """Return the Keystone user that dialled, if a user did."""
        return ticket.Caller(*self.tunnel.caller).user_id or None

    def connected(self, sock: SocketType) -> None:
        tunnel, self._socket = self._socket, sock
        super().connected(tunnel)

    def close(self, reason: Reason) -> None:
        super().close("caller_reset" if reason == "backend_reset" else reason)

    def save(self) -> tuple[snapshot.Session, list[int]]:
        state, descriptors = super().save()
        return dataclasses.replace(state, tunnel=self.tunnel), descriptors

    def before_first_fin(self) -> None:
        with contextlib.suppress(OSError):  # It has been reset.
            self._half_closed = self.context.time_wait.prepare(
                self._socket, self._peer()
            )

    def _new_stream(self, upstream: SocketType) -> Stream:
        """Watch for the caller's FIN: the port at stake is the site's."""
        stream = super()._new_stream(upstream)
        stream.guest.observer, stream.upstream.observer = None, self
        return stream

    def _peer(self) -> time_wait.Address:
        return f"{self.tunnel.address}%{self.network_id}", self.tunnel.port

    def _caller_keys(self) -> tuple[str, str]:
        """Return the share and the caller that the site's ports go by."""
        caller = ticket.Caller(*self.tunnel.caller)
        project = caller.project_id or self.tunnel.source
        who = caller.port_id or caller.user_id
        return f"project:{project}", f"caller:{project} {who}"

    def _has_ports(self, guest: str) -> bool:
        ports = self.context.time_wait
        return ports.has_room(self._peer(), *self._caller_keys())

    def _release_port(
        self, stream: Stream, half_closed: time_wait.HalfClosed, reason: Reason
    ) -> None:
        dialer = self.listener
        assert isinstance(dialer, Dialer)
        guest = self.tunnel.address, self.tunnel.port
        self.context.time_wait.release(
            self._socket,
            half_closed,
            # Here it is the guest that was dialled.
            "backend_reset" if reason == "guest_reset" else reason,
            *self._caller_keys(),
            functools.partial(dialer.take_over, guest),
        )

    def _preamble(self) -> bytes:
        return ticket.encode_result(Result.OK)

    def _close_sockets(self, reason: Reason) -> tuple[int, int]:
        if self._stream is None:
            result = _RESULTS.get(reason, Result.FAILED)
            socket_options.refuse_tunnel(self._socket, result)
        return super()._close_sockets(reason)

    def _record(self) -> dict[str, object]:
        caller = ticket.Caller(*self.tunnel.caller)
        record: dict[str, object] = {
            "direction": "inbound",
            "user_id": self.user_id,
            "caller_project_id": caller.project_id or None,
            "caller_address": caller.address or None,
            "caller_port_id": caller.port_id or None,
            "caller_instance_id": caller.instance_id or None,
        }
        if channel_id := self.binding.channel.settings.backend_of:
            record |= {"channel_id": channel_id, "binding_id": None}
        return record

    def _large_bytes(self) -> int:
        """Two forwarders in a row each wait for the other, so give it more."""
        return 2 * super()._large_bytes()


def _to_guest(connection: Connection) -> Connector:
    assert isinstance(connection, InboundConnection)
    targets, tunnel = connection.targets, connection.tunnel
    target = targets.find(tunnel)
    assert isinstance(target, messages.Target)
    return GuestConnector(connection, targets, target, tunnel.port)


class _TicketIdentifier:
    """Checks the target that a ticket names against this host's plan."""

    def identify(self, session: Session) -> None:
        # The caller may know of a new or moved guest before this host does.
        guest = session.binding.network.guest(_identity(session))
        unknown = _find(session) == "target_unknown"
        if not (unknown and session.hold_if_room(guest)):
            self.release(session, False)

    def release(self, session: Session, refreshed: bool) -> None:
        found = _find(session)
        refusal = found if isinstance(found, str) else None
        session.admit(_identity(session), refusal)

    def review(self, session: Session) -> None:
        found = _find(session)
        if session.stage == "pending":
            if found != "target_unknown":
                self.release(session, False)
        elif isinstance(found, str):
            session.close(found)
        elif (now := _identity(session)).includes(session.identity):
            session.refine(now)
        else:
            session.close("identity_changed")


_BY_TICKET = _TicketIdentifier()


def _find(session: Session) -> messages.Target | Reason:
    assert isinstance(session, InboundConnection)
    return session.targets.find(session.tunnel)


def _identity(session: Session) -> Identity:
    """Return the guest's ids: the plan's, or else those in the ticket."""
    assert isinstance(session, InboundConnection)
    found = _find(session)
    if isinstance(found, str):
        return Identity("", session.tunnel.port_id, session.tunnel.instance_id)
    return Identity(
        found.project_id or "", found.port_id, found.instance_id or ""
    )
