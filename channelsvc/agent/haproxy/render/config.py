"""Renders the whole configuration: global settings, frontend and channels."""

from collections.abc import Collection, Iterable, Iterator, Sequence
import dataclasses
import hashlib
import re
from typing import NamedTuple

from channelsvc.agent.haproxy.channel import HttpChannel, Unservable
from channelsvc.agent.haproxy.render import (
    access_log,
    allow_list,
    body_limit,
    guest_side,
    headers,
    redirects,
    refusals,
    servers,
)
from channelsvc.agent.haproxy.render.refusals import Refusal
from channelsvc.model.intent.http import MAX_HEADER_BYTES
from channelsvc.relay.api import messages

CONFIG_FILE = "haproxy.cfg"
#: Where the relay brings the connections of every http channel.
HTTP_SOCKET = "http.sock"
#: Tells a new worker which servers are down.
STATE_FILE = "servers.state"
#: A channel's proxy is called this, followed by its id.
PROXY_PREFIX = "channel-"
#: The table from the relay's name for a connection to its stream's id.
STREAMS = "streams"

# The fields of the relay's authority TLV, in order. Renaming a variable
# changes the digest, which makes an upgraded agent reload HAProxy.
_AUTHORITY = (
    "action",
    "channel_id",
    "network_id",
    "project_id",
    "port_id",
    "instance_id",
    "connection",
)
_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")

_BUFFER_BYTES = 32768
# Room for a channel's headers, and for identity, signature and Host.
_REWRITE_BYTES = MAX_HEADER_BYTES + 2048
# The default of 101 is too few for a Swift object with all its metadata.
_MAX_HEADERS = 1000
# Of one HTTP/2 connection. Each has buffers that the relay's limits miss.
_MAX_STREAMS = 32
# Old workers pass HTTP/2 on through it. The driver prunes it like a channel's.
_HTTP2_SOCKET = messages.HAPROXY_CHANNEL_SOCKET.format("successor")


class Settings(NamedTuple):
    """The host's part of the configuration: the [haproxy] options."""

    threads: int
    max_descriptors: int
    socket_buffer_kib: int
    rate_per_guest: int
    header_timeout: int
    connect_timeout: int
    access_log: str | None


@dataclasses.dataclass(frozen=True)
class Section:
    """One channel's part of the configuration."""

    text: str = dataclasses.field(repr=False)
    #: The name and content of each file that the text refers to.
    files: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)
    idle_seconds: int
    #: Its line in the frontend, if it has a socket of its own.
    bind: str = ""
    http2: bool = False


@dataclasses.dataclass(frozen=True)
class Configuration:
    """Everything that HAProxy loads."""

    #: A worker reports this as its description, which shows what it serves.
    digest: str
    #: Names and contents. The main file, which names the others, is last.
    files: dict[str, str] = dataclasses.field(repr=False)


def section(channel: HttpChannel, settings: Settings) -> Section:
    """Render one channel.

    :raises Unservable: if no configuration could serve it.
    """
    plan, http = channel.plan, channel.http
    if not _ID.fullmatch(plan.id):
        raise Unservable("the channel's id is not a UUID")
    files = servers.files(channel) | guest_side.files(channel)
    if http.max_body is not None:
        files[body_limit.SCRIPT_NAME] = body_limit.SCRIPT
    rate = plan.limits.rate_per_guest or settings.rate_per_guest
    lines = [
        *headers.host_checks(channel),
        *headers.checks(channel),
        *allow_list.rules(http.allow),
        *body_limit.checks(http.max_body),
        Refusal.RATE_LIMIT.when(f"{{ sc0_gpc0_rate ge {rate} }}"),
        *refusals.answers(),
        # Only admitted requests count, so a guest that is over its rate
        # still gets that rate.
        "http-request sc-inc-gpc0(0)",
        *body_limit.counting(http.max_body),
        *headers.rewrites(channel),
        *guest_side.rules(channel),
        *servers.rules(channel),
        *redirects.rules(channel),
    ]
    text = _block(f"backend {PROXY_PREFIX}{plan.id}", lines)
    if probes := servers.probes(channel):
        text += _block(f"\nbackend {servers.PROBES_PREFIX}{plan.id}", probes)
    return Section(
        text,
        tuple(files.items()),
        plan.idle_seconds("tcp") or servers.FOREVER,
        guest_side.bind(channel),
        channel.kind.http2,
    )


def render(sections: Sequence[Section], settings: Settings) -> Configuration:
    """Put channels together. Their order makes no difference."""
    files = dict(sorted(file for each in sections for file in each.files))
    idle = max((each.idle_seconds for each in sections), default=1)
    binds = sorted(each.bind for each in sections if each.bind)
    if any(each.http2 for each in sections):
        binds.append(
            f"bind unix@{_HTTP2_SOCKET} mode 600 accept-proxy proto h2"
        )
    blocks = [
        _block("global", _global(settings, body_limit.SCRIPT_NAME in files)),
        _block("defaults", _defaults(settings, idle)),
        _block("frontend guests", [*_frontend(settings), *binds]),
        _SHARED_BACKENDS,
        _block(f"backend {STREAMS}", _streams(settings)),
        *sorted(each.text for each in sections),
    ]
    text = "\n".join(blocks)
    digest = hashlib.sha256(repr((text, files)).encode()).hexdigest()
    files[CONFIG_FILE] = (
        "# Written by channelsvc-agent, which overwrites any edit.\n"
        f"global\n    description {digest}\n\n{text}"
    )
    return Configuration(digest, files)


def state(dump: str, channel_ids: Collection[str]) -> dict[str, str]:
    """Return the state file, given a worker's ``show servers state``.

    Name only channels that have not changed: a server's line also sets its
    port and whether it uses TLS.
    """
    proxies = {f"{PROXY_PREFIX}{each}" for each in channel_ids}
    down = [
        line
        for line in dump.split("\n")[:-1]
        if len(row := line.split()) > 5 and row[1] in proxies and row[5] == "0"
        # A port backend has no address. It may track another server, and
        # would then stay down for good.
        if row[4] != "-"
    ]
    return {STATE_FILE: "\n".join(["1", *down, ""])}


def _block(title: str, lines: Iterable[str]) -> str:
    return title + "".join(f"\n    {line}" for line in lines) + "\n"


def _global(settings: Settings, with_script: bool) -> Iterator[str]:
    yield f"nbthread {settings.threads}"
    yield f"fd-hard-limit {settings.max_descriptors}"
    yield f"tune.bufsize {_BUFFER_BYTES}"
    yield f"tune.maxrewrite {_REWRITE_BYTES}"
    yield f"tune.http.maxhdr {_MAX_HEADERS}"
    yield f"tune.h2.max-concurrent-streams {_MAX_STREAMS}"
    # The relay's ceiling on memory cannot see these queues, and the kernel
    # would let each grow to megabytes. It doubles what it is asked for.
    for queue in ("rcvbuf", "sndbuf"):
        yield f"tune.{queue}.server {settings.socket_buffer_kib * 1024 // 2}"
    # By default, backend connections stop being kept once a fifth of the
    # descriptors are in use.
    yield "tune.pool-low-fd-ratio 90"
    yield "tune.pool-high-fd-ratio 95"
    yield f"server-state-file {STATE_FILE}"
    yield "localpeer worker"
    yield "spread-checks 20"
    yield "max-spread-checks 1s"
    if with_script:
        yield ".if version_atleast(3.1) && feature(LUA)"
        yield "tune.lua.bool-sample-conversion normal"
        yield ".endif"
        yield ".if feature(LUA)"
        yield f"lua-load-per-thread {body_limit.SCRIPT_NAME}"
        yield ".endif"


def _defaults(settings: Settings, idle: int) -> Iterator[str]:
    yield "mode http"
    # A backend connection only ever serves one guest connection.
    yield "http-reuse never"
    yield "option redispatch 1"
    yield "option allbackups"
    yield "option srvtcpka"
    # A guest that half-closes still wants its answer.
    yield "no option abortonclose"
    yield f"timeout connect {settings.connect_timeout}s"
    yield f"timeout check {settings.connect_timeout}s"
    yield f"timeout http-request {settings.header_timeout}s"
    # These cannot differ by channel, so the relay closes idle connections.
    # A second more lets a channel's 504 go out first.
    for kind in ("client", "http-keep-alive", "server"):
        yield f"timeout {kind} {idle + 1}s"
    yield ".if version_atleast(3.2)"
    yield "option http-drop-request-trailers"
    yield ".endif"


def _frontend(settings: Settings) -> Iterator[str]:
    yield f"bind unix@{HTTP_SOCKET} mode 660 accept-proxy proto h1"
    # Closing idle connections at a reload would race with their next request.
    yield "option idle-close-on-response"
    # Not in the defaults, where they corrupt the memory of HAProxy 3.0.0.
    for status, text in (
        (502, "The backend's answer is not valid HTTP."),
        (503, "No backend is available. Try again."),
        (504, "The backend took too long to answer."),
    ):
        yield f"http-error {refusals.reply(status, text)} hdr Connection close"
    for number, field in enumerate(_AUTHORITY, start=1):
        yield (
            f"tcp-request session set-var(sess.{field},ifnotempty) "
            f"fc_pp_authority,field({number},|)"
        )
    yield "tcp-request session set-var-fmt(sess.ip) %[src]"
    yield (
        "tcp-request session set-var-fmt(sess.allowance) "
        "%[var(sess.channel_id)]|%[fc_pp_unique_id]"
    )
    for refusal, decision in (
        (Refusal.IDENTITY_UNKNOWN, "later"),
        (Refusal.BUSY, "busy"),
    ):
        yield (
            f"tcp-request session set-var(sess.refusal) str({refusal.reason}) "
            f"if {{ var(sess.action) -m str {decision} }}"
        )
    yield "unique-id-format %[fc_pp_unique_id]"
    yield from access_log.rules(settings.access_log)

    yield "http-request set-var(txn.stale) bool(true) if { stopping }"
    yield "acl stale var(txn.stale) -m found"
    yield "http-request allow if stale"
    yield "http-request track-sc0 var(sess.allowance) table rates"
    yield f"http-request track-sc2 var(sess.connection) table {STREAMS}"
    yield "http-request set-var-fmt(txn.stream) %rt"
    yield "http-request sc-set-gpt0(2) var(txn.stream)"
    yield (
        "http-request set-var(txn.refusal) "
        f"var(sess.refusal,{Refusal.DENIED.reason}) "
        "if !{ var(sess.action) -m str ok }"
    )
    # Early releases pass these on, and servers disagree on what they mean.
    yield Refusal.BAD_HEADER.when("{ req.hdr(content-length) -m len 0 }")
    yield Refusal.BAD_HEADER.when(r"{ req.hdrs -m reg '\x00' }")
    # A 2xx answer to CONNECT would open a raw tunnel.
    yield Refusal.METHOD.when("{ method CONNECT }")
    # An absolute URI becomes its path, so that the backend acts on what the
    # allow-list saw, and cannot be used as a proxy to somewhere else.
    yield "acl plain_target url -m beg /"
    yield "acl plain_target url -m str *"
    yield "acl absolute url -m reg -i '^https?://[^/?#]+(?:/|$)'"
    yield Refusal.BAD_TARGET.when("!plain_target !absolute")
    yield "http-request set-uri /%[pathq,regsub(^/,)] if !plain_target"
    yield (
        "http-response deny if { status 101 } "
        "!{ var(txn.websocket) -m found } !stale"
    )
    yield (
        "http-after-response set-header Connection close "
        "if { var(txn.refusal) -m found }"
    )
    yield from redirects.frontend()
    yield "use_backend successor-h2 if stale { fc_http_major 2 }"
    yield "use_backend successor if stale"
    yield f"use_backend {PROXY_PREFIX}%[var(sess.channel_id)]"
    yield "default_backend unknown"


def _streams(settings: Settings) -> Iterator[str]:
    # It has room for every connection, and drops unused entries when full.
    # Each run of an expiry would walk past every long request's entry.
    size = settings.max_descriptors // 2
    yield f"stick-table type string len 16 size {size} store gpt0,conn_cur"


_SHARED_BACKENDS = f"""\
# After a reload, a kept-alive connection stays with its old worker. That
# worker passes the next request on untouched, so today's rules decide it.
backend successor
    http-request set-log-level silent
    timeout server {servers.FOREVER}s
    server worker unix@{HTTP_SOCKET} send-proxy-v2 \
proxy-v2-options authority,unique-id

# Over HTTP/1 a stream's reset would look like a half-close, and one connection
# could leave any number of requests waiting.
backend successor-h2
    http-request set-log-level silent
    timeout server {servers.FOREVER}s
    server worker unix@{_HTTP2_SOCKET} proto h2 send-proxy-v2 \
proxy-v2-options authority,unique-id

backend unknown
    http-request set-var(txn.refusal) str(not_ready)
    http-request deny {refusals.reply(503, "The channel is not ready.")}

# A worker tells its successor the rates, or whoever can cause a reload
# could give every guest a new allowance.
peers generations
    bind unix@peers.sock mode 600
    server worker

backend rates
    stick-table type string len 200 size 256k expire 5s store gpc0_rate(1s) \
peers generations

backend {refusals.TABLE}
    stick-table type string len 100 size 256k store gpc0
"""
