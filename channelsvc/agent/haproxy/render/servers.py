"""Renders a channel's backends: balancing, health checks and TLS."""

from collections.abc import Iterator
import dataclasses
import functools
import hashlib
import ipaddress
import string
import urllib.parse
import zlib

from channelsvc.agent.backends.addresses import (
    UnixSockets,
    haproxy_records,
    is_literal,
    unix_sockets,
    unmapped,
)
from channelsvc.agent.haproxy.channel import HttpChannel, Unservable
from channelsvc.agent.haproxy.render import quoting
from channelsvc.model import errors
from channelsvc.model.intent.http import Tls
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.intent.tls import ca_file, client_file
from channelsvc.relay.api import port_backends

#: Just under the longest time-out that HAProxy accepts.
FOREVER = 24 * 24 * 3600
#: How many CA bundles stay parsed. Each takes about 1 MiB at most.
CACHED_BUNDLES = 128
#: The proxy that probes a channel's port backends: this, and the channel's id.
PROBES_PREFIX = "probes-"

# HAProxy places a server on its hash ring by the low 20 bits of its id.
_IDS = 2**20 - 1
# The ring has 16 points for each unit of weight: too few to be even at 1.
_MIN_TOP_WEIGHT = 16


@dataclasses.dataclass(frozen=True)
class Server:
    """One address of one backend."""

    #: Follows from the address, so that hosts agree on ``source`` balance
    #: and a change to one backend moves no other's guests.
    id: int
    backend: Backend
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    #: For a port backend, the way to it through the relay.
    sockets: UnixSockets | None = None

    @property
    def host(self) -> str:
        """The name or address by which the backend may know itself."""
        return self.backend.host or str(self.address)

    @property
    def name(self) -> str:
        return f"server{self.id}"


def servers(channel: HttpChannel) -> list[Server]:
    """Return a channel's servers, whatever order the resolver used."""
    found: dict[int, Server] = {}
    for backend in channel.plan.backends:
        records = haproxy_records(channel.plan, backend)
        sockets = unix_sockets(records[2].id) if records else None
        if backend.port_id and not sockets:
            continue  # Its address must never be dialled from this host.
        for text in sorted(set(channel.addresses.get(backend.name, ()))):
            identity = f"{backend.port_id or text} {backend.port}"
            number = zlib.crc32(identity.encode()) % _IDS + 1
            while number in found:
                number = number % _IDS + 1
            found[number] = Server(number, backend, _address(text), sockets)
    return sorted(found.values(), key=lambda server: server.id)


def _undrained(channel: HttpChannel) -> list[Server]:
    """Return the servers to render. Old workers finish with the others."""
    return [each for each in servers(channel) if not each.backend.drain]


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        address = unmapped(text)
    except ValueError:
        raise Unservable("a backend's address is not literal") from None
    # To HAProxy, no address means "wherever the guest dialled".
    if address.is_unspecified or "%" in text:
        raise Unservable("a backend's address is not that of one server")
    return address


def files(channel: HttpChannel) -> dict[str, str]:
    """Return the name and content of each file that ``rules`` refers to."""
    found = dict(_tls_files(channel.http.tls).values())
    if (check := channel.kind.health_check) and check.type == "http":
        found.update([_check_hosts(channel)])
    return found


def named_file(suffix: str, text: str) -> tuple[str, str]:
    """Return a name that follows from a file's content, and that content."""
    return f"{hashlib.sha256(text.encode()).hexdigest()}.{suffix}", text


def _tls_files(tls: Tls | None) -> dict[str, tuple[str, str]]:
    """Return the name and content of the file for each server keyword."""
    if tls is None:
        return {}
    found = {}
    try:
        if tls.ca_certificate:
            found["ca-file"] = _ca_file(tls.ca_certificate)
        if client := client_file(tls):
            found["crt"] = named_file("pem", client)
    except errors.Invalid as error:
        raise Unservable(str(error)) from None
    return found


@functools.lru_cache(CACHED_BUNDLES)
def _ca_file(bundle: str) -> tuple[str, str]:
    """Parse a bundle once, though every change renders every channel."""
    text = ca_file(Tls.model_construct(ca_certificate=bundle))
    assert text is not None
    return named_file("pem", text)


def rules(channel: HttpChannel) -> Iterator[str]:
    """Yield the lines that take an admitted request to a server."""
    plan, found = channel.plan, _undrained(channel)
    idle = plan.idle_seconds("tcp") or FOREVER
    yield f"timeout server {idle}s"
    yield f"timeout tunnel {idle}s"
    if plan.balance == "source":
        yield "balance hash fc_pp_unique_id"
        yield "hash-type consistent sdbm avalanche"
    else:
        yield "balance roundrobin"
    if channel.kind.http2:
        # Only an absolute URI gives the backend an :authority. The pattern
        # keeps a Host from adding to the path that the allow-list saw.
        scheme = "https" if channel.http.tls else "http"
        yield (
            f"http-request set-uri {scheme}://%[req.fhdr(host)]%[pathq] "
            "if { url -m beg / } "
            r"{ req.fhdr_cnt(host) eq 1 } "
            r"{ req.fhdr(host) -m reg '^[\w.:\[\]-]+$' }"
        )
    if not found:
        return
    yield f"retries {len(found) - 1}"
    if (check := channel.kind.health_check) and check.type == "http":
        yield from _http_check(channel, check.path)
    if checking := [*_health_checks(channel, found)]:
        yield "load-server-state-from-file global"
    if shared := [*checking, *_tls(channel.http.tls), *_http2(channel)]:
        yield f"default-server {' '.join(shared)}"
    if channel.http.tls:
        # From 3.3 the guest's Host header would choose the name to verify.
        yield ".if version_atleast(3.3)"
        yield "default-server no-sni-auto no-check-sni-auto"
        yield ".endif"
    # Drained ones count, or draining could move other backends' guests.
    top_weight = max(server.backend.weight for server in servers(channel))
    scale = max(1, _MIN_TOP_WEIGHT // top_weight)
    for server in found:
        words = [*_server(channel, server, scale)]
        if _is_tracked(channel, server, found):
            words.append(
                f"no-check track {PROBES_PREFIX}{plan.id}/{server.name}"
            )
        yield " ".join(words)


def probes(channel: HttpChannel) -> list[str]:
    """Return the lines of the proxy that probes port backends, if any is.

    Connecting to the relay always succeeds. So where a check would only
    connect, the relay is asked instead, and the server tracks its answers.
    """
    found = _undrained(channel)
    probed = [x for x in found if _is_tracked(channel, x, found)]
    if not probed:
        return []
    return [
        "mode tcp",
        "option tcp-check",
        f"tcp-check expect string {port_backends.PROBE_ANSWER.decode()}",
        f"default-server {' '.join(_health_checks(channel, found))}",
        *(
            f"server {each.name} unix@{each.sockets.probe}"
            for each in probed
            if each.sockets
        ),
    ]


def _is_tracked(
    channel: HttpChannel, server: Server, found: list[Server]
) -> bool:
    check = channel.kind.health_check
    connects = check.type == "tcp" if check else len(found) > 1
    return bool(server.sockets and connects and not channel.http.tls)


def _http_check(channel: HttpChannel, path: str) -> Iterator[str]:
    uri = urllib.parse.quote(path, safe=string.punctuation.replace("#", ""))
    hosts, _ = _check_hosts(channel)
    yield "option httpchk"
    yield (
        f"http-check send meth GET uri {quoting.word(uri)} ver HTTP/1.1 "
        f"hdr Host %[srv_id,map_int({hosts})]"
    )


def _check_hosts(channel: HttpChannel) -> tuple[str, str]:
    """Return the map from each server's id to the Host of its probes."""
    tls, lines = channel.http.tls, []
    for server in servers(channel):
        name = (tls and tls.server_name) or server.host
        host = channel.http.host or (f"[{name}]" if ":" in name else name)
        lines.append(f"{server.id} {host}\n")
    return named_file("map", "".join(lines))


def _health_checks(channel: HttpChannel, found: list[Server]) -> Iterator[str]:
    """Yield the checks that the channel asks for, or that failover needs."""
    check, several = channel.kind.health_check, len(found) > 1
    # Where the guest chooses the port, its failure to connect says nothing
    # about the server's other ports, and must not take the server away.
    watch = several and (
        len(channel.plan.ports) == 1
        or all(server.backend.port for server in found)
    )
    # Nor does HAProxy see a failure to connect to a port backend.
    watch &= not any(server.sockets for server in found)
    if check:
        interval = check.interval
        yield f"check inter {interval}s downinter {min(interval, 10)}s"
        yield "fastinter 1s fall 2 rise 2"
    elif several:
        # HAProxy needs probes to bring back a server that it saw fail.
        yield f"check inter {FOREVER if watch else 2}s downinter 1s"
        yield "fastinter 1s fall 2 rise 1"
    if watch:
        yield "observe layer4 error-limit 1 on-error mark-down"


def _tls(tls: Tls | None) -> Iterator[str]:
    if tls is None:
        return
    yield "ssl check-ssl verify required ssl-min-ver TLSv1.2"
    if not tls.ca_certificate:
        yield "ca-file @system-ca"
    for keyword, (name, _) in _tls_files(tls).items():
        yield f"{keyword} {name}"


def _http2(channel: HttpChannel) -> Iterator[str]:
    if not channel.kind.http2:
        return
    yield "proto h2"
    if channel.http.tls:
        yield "alpn h2 check-alpn h2"
    if (check := channel.kind.health_check) and check.type == "http":
        yield "check-proto h2"


def _server(channel: HttpChannel, server: Server, scale: int) -> Iterator[str]:
    backend, address = server.backend, server.address
    host = f"[{address}]" if address.version == 6 else address
    # "+0" is the port that the guest dialled.
    where = f"{host}:{backend.port or '+0'}"
    if server.sockets:
        where = f"unix@{server.sockets.traffic}"
    yield f"server {server.name} {where}"
    yield f"id {server.id} weight {backend.weight * scale}"
    if server.sockets:
        # It tells the relay which guest's connection this is for.
        yield "send-proxy-v2 proxy-v2-options authority check-send-proxy"
    elif backend.port is None:
        yield f"port {channel.plan.ports[0]}"
    if backend.backup:
        yield "backup"
    if tls := channel.http.tls:
        name = (tls.server_name or server.host).rstrip(".")
        yield f"verifyhost {quoting.word(name)}"
        if not is_literal(name):
            yield f"sni str({name}) check-sni {name}"
