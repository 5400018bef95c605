"""Tests a channel's backends by connecting to them, sending no request.

Only addresses that the data plane was given are dialled, so the guard of a
delegated channel holds here too.
"""

import collections
from concurrent import futures
import contextlib
import ipaddress
import socket
import ssl
import time
from typing import Any, NamedTuple

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.host import proxy_v2, ticket
from channelsvc.model import errors
from channelsvc.model.intent import kinds
from channelsvc.model.intent import tls as channel_tls
from channelsvc.model.intent.http import Tls
from channelsvc.model.wire.plan import ChannelPlan, Tunnel
from channelsvc.model.wire.probe import Attempt

#: The most connections that one probe makes.
MAX_TARGETS = 32
#: Seconds allowed for connecting, and again for a TLS handshake.
TIMEOUT = 2.0
# Under TLS 1.3, a server refuses a client just after the handshake.
_ALERT_WAIT = 0.3


class Target(NamedTuple):
    """One address of a backend, and what to report if connecting works."""

    address: str
    attempt: Attempt


def failed(attempt: Attempt, step: str, detail: str) -> Attempt:
    """Return a copy of an attempt that failed at a step."""
    return attempt.model_copy(update={"failed": step, "detail": detail})


def targets(channel: ResolvedChannel) -> list[Target]:
    """Return every target, each name's first address ahead of the rest."""
    ports = channel.plan.ports
    by_position = collections.defaultdict[int, list[Target]](list)
    for backend in channel.plan.undrained_backends:
        port_map = (
            {backend.port: ports} if backend.port else {p: [p] for p in ports}
        )
        attempts = [
            Attempt(host=backend.name, port=port, dialled=dialled)
            for port, dialled in port_map.items()
        ]
        for position, address in enumerate(channel.addresses[backend.name]):
            by_position[position] += [Target(address, x) for x in attempts]
    return [target for position in by_position.values() for target in position]


def check(channel: ResolvedChannel, chosen: list[Target]) -> list[Attempt]:
    """Connect to all the chosen targets at once."""
    kind = channel.plan.kind
    tls = kind.http.tls if isinstance(kind, kinds.Http) and kind.http else None
    try:
        context = _context(tls) if tls else None
    except errors.Invalid as error:
        cause = f"the channel's certificates do not load: {error}"
        return [failed(target.attempt, "tls", cause) for target in chosen]

    def one(target: Target) -> Attempt:
        step = "connection"
        try:
            with _connect(channel.plan, target) as connection:
                if isinstance(kind, kinds.Passthrough) and kind.proxy_protocol:
                    connection.sendall(proxy_v2.LOCAL)
                if tls and context:
                    step, name = "tls", target.attempt.host
                    if name in channel.plan.port_routes:
                        name = target.address
                    name = tls.server_name or name
                    _handshake(context, connection, name.rstrip("."))
        except OSError as error:
            return failed(target.attempt, step, _cause(error))
        return target.attempt

    with futures.ThreadPoolExecutor(MAX_TARGETS, "dial") as pool:
        return list(pool.map(one, chosen))


def _connect(channel: ChannelPlan, target: Target) -> socket.socket:
    """Connect directly or, to a port backend, through a tunnel."""
    port_id, port = target.attempt.host, target.attempt.port
    if (route := channel.port_routes.get(port_id)) is None:
        return socket.create_connection((target.address, port), TIMEOUT)
    wanted = ticket.Target(
        channel.id, route.network_id, port_id, target.address, port
    )
    deadline, faults = time.monotonic() + TIMEOUT, []
    for done, tunnel in enumerate(route.tunnels):
        share = (deadline - time.monotonic()) / (len(route.tunnels) - done)
        try:
            return _open_tunnel(tunnel, wanted, max(share, 0.1))
        except ConnectionRefusedError:
            raise  # From the guest, so no other host would do better.
        except OSError as error:
            faults.append(error)
    raise faults[0]


def _open_tunnel(
    tunnel: Tunnel, target: ticket.Target, timeout: float
) -> socket.socket:
    key = bytes.fromhex(tunnel.keys[str(target.port)])
    with contextlib.ExitStack() as undo:
        try:
            sock = undo.enter_context(
                socket.create_connection(
                    (tunnel.address, tunnel.port), timeout
                )
            )
            with sock.makefile("rb") as stream:
                greeting = stream.read(ticket.GREETING_BYTES)
            sock.sendall(ticket.build(greeting, key, target, ticket.Caller()))
        except (OSError, ticket.Invalid):
            raise OSError(
                "its host's tunnel listener does not answer"
            ) from None
        try:
            result = ticket.parse_result(sock.recv(ticket.RESULT_BYTES))
        except TimeoutError:
            result = ticket.Result.TIMED_OUT
        if result == ticket.Result.REFUSED:
            raise ConnectionRefusedError(result.text)
        if result != ticket.Result.OK:
            raise OSError(result.text)
        sock.settimeout(TIMEOUT)
        undo.pop_all()
    return sock


def _context(tls: Tls) -> ssl.SSLContext:
    context = channel_tls.context(tls)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # HAProxy's own way of matching names is the one that counts.
    context.check_hostname = False
    if not tls.ca_certificate:
        context.load_default_certs()
    return context


def _handshake(
    context: ssl.SSLContext, connection: socket.socket, name: str
) -> None:
    with context.wrap_socket(connection, server_hostname=name) as secured:
        names = _certificate_names(secured.getpeercert() or {})
        if names.isdisjoint(_matching_names(name)):
            raise OSError(f"its certificate is not for the name {name}")
        secured.settimeout(_ALERT_WAIT)
        with contextlib.suppress(TimeoutError):
            secured.recv(1)


def _certificate_names(certificate: dict[str, Any]) -> set[str]:
    """Return the DNS and common names: HAProxy matches even IPs to them."""
    pairs = [
        *certificate.get("subjectAltName", ()),
        *(pair for part in certificate.get("subject", ()) for pair in part),
    ]
    return {
        value.lower() for kind, value in pairs if kind in ("DNS", "commonName")
    }


def _matching_names(name: str) -> set[str]:
    """Return the names in a certificate that would cover this one."""
    with contextlib.suppress(ValueError):
        return {str(ipaddress.ip_address(name))}
    return {name.lower(), f"*.{name.lower().partition('.')[2]}"}


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return (error.reason or "TLS failed").replace("_", " ").lower()
    if isinstance(error, TimeoutError):
        return f"no answer within {TIMEOUT:g} s"
    return error.strerror.lower() if error.strerror else str(error)
