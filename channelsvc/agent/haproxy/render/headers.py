"""Renders the rules that strip a guest's reserved headers and add ours."""

import base64
from collections.abc import Iterable, Iterator
import textwrap

from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import allow_list, quoting
from channelsvc.agent.haproxy.render.refusals import Refusal
from channelsvc.model.intent import template
from channelsvc.model.intent.http import fold_header

# Ours, and those that backends take on trust from whichever proxy is in
# front of them. A trailing "-" stands for every name that starts so.
_RESERVED = ("x-channel-", "x-forwarded-", "forwarded", "x-real-ip")
# Nova believes these. Given a provider, it finds the server another way.
_NOVA_RESERVED = (
    "x-instance-id",
    "x-instance-id-signature",
    "x-tenant-id",
    "x-metadata-provider",
    "x-metadata-provider-signature",
)
_HOP_BY_HOP = (
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "upgrade",
)

# HAProxy passes these on as ordinary headers, but some servers frame by them.
_FALSE_FRAMING = "content[^a-z0-9-]length$|transfer[^a-z0-9-]encoding$"
# What may stand between the names in a Trailer header.
_BETWEEN = r',;"\s'
# Characters of names in one pattern, which PCRE must compile into 64 KiB.
_BATCH = 1024


def checks(channel: HttpChannel) -> Iterator[str]:
    """Yield the rules that refuse attempts to forge or read our headers."""
    for names in _patterns(
        _reserved(channel), f"[^a-z0-9{_BETWEEN}]", f"(?![^{_BETWEEN}])"
    ):
        yield (
            "acl reserved_trailer req.fhdr(trailer) "
            f"-m reg -i '(?<![^{_BETWEEN}]){names}'"
        )
    yield Refusal.RESERVED_TRAILER.when("reserved_trailer")
    http = channel.http
    if http.headers or http.nova_metadata or channel.kind.signing_secret:
        # A backend would echo the channel's credentials to the guest.
        yield Refusal.METHOD.when("{ method -i TRACE trace track }")


def host_checks(channel: HttpChannel) -> Iterator[str]:
    """Yield the rules that refuse a request for a name not the channel's.

    The relay chose the channel by the connection's first name alone.
    """
    if not (names := channel.plan.hostnames):
        return
    for name in names:
        yield (
            "acl own_name req.fhdr(host) -m reg -i "
            rf"'^{quoting.pattern(name)}\.?(?::\d*)?$'"
        )
    yield Refusal.MISDIRECTED.when("!own_name || !{ req.fhdr_cnt(host) eq 1 }")


def rewrites(channel: HttpChannel) -> Iterator[str]:
    """Yield the rules that drop the guest's claims and add our own."""
    http = channel.http
    yield "acl has_body req.hdr(transfer-encoding) -m found"
    yield "acl has_body req.hdr(content-length) -m reg [1-9]"
    if http.websocket:
        yield (
            "http-request set-var(txn.websocket) bool(true) if !has_body "
            "{ method GET } { req.fhdr(upgrade) -m str -i websocket }"
        )
    dropped = [*_reserved(channel), *_HOP_BY_HOP]
    for names in _patterns(dropped, "[^a-z0-9]", "$"):
        yield f"http-request del-header '^(?:{names}|{_FALSE_FRAMING})' -m reg"
    if http.websocket:
        yield "acl websocket var(txn.websocket) -m found"
        yield "http-request add-header Connection upgrade if websocket"
        yield "http-request add-header Upgrade websocket if websocket"
    if not http.keep_alive_after_body:
        # A backend that leaves a body unread takes it for the next request.
        yield "http-request add-header Connection close if has_body"
    for field, name in template.IDENTITY_HEADERS.items():
        yield _add(name, f"{{{field}}}")
    for name, value in http.headers.items():
        yield _add(name, value)
    if secret := channel.kind.signing_secret:
        yield from (_for_nova if http.nova_metadata else _signature)(secret)
    if http.host:
        yield f"http-request set-header Host {quoting.literal(http.host)}"


def _reserved(channel: HttpChannel) -> list[str]:
    names = [*_RESERVED]
    if channel.http.nova_metadata:
        names += _NOVA_RESERVED
    if channel.http.allow:
        names += allow_list.OVERRIDE_HEADERS
    # "$" marks the end, since a channel's own name may finish with "-".
    return names + [f"{fold_header(name)}$" for name in channel.http.headers]


def _patterns(names: Iterable[str], separator: str, end: str) -> Iterator[str]:
    """Yield patterns that between them match every spelling of the names."""
    choices = " ".join(
        name if name.endswith(("-", "$")) else f"{name}$" for name in names
    )
    for batch in textwrap.wrap(choices, _BATCH, break_on_hyphens=False):
        spelled = batch.replace("-", separator).replace("$", end)
        yield f"(?:{spelled.replace(' ', '|')})"


def _add(name: str, value: str) -> str:
    pieces = []
    needs: dict[str, None] = {}
    for part in template.parse(value) or [""]:
        if isinstance(part, str):
            pieces.append(quoting.literal(part))
        else:
            pieces.append(f"%[var(sess.{part.field})]")
            needs[f"{{ var(sess.{part.field}) -m found }}"] = None
    rule = f"http-request add-header {quoting.word(name)} {''.join(pieces)}"
    return f"{rule} if {' '.join(needs)}" if needs else rule


def _for_nova(secret: str) -> Iterator[str]:
    """Yield the headers of Neutron's metadata proxy, for a known server."""
    # Nova's default secret is empty, which HAProxy cannot be given. HMAC pads
    # its key with zeros, so one zero is the same key.
    key = base64.b64encode(secret.encode() or b"\0").decode()
    for name, value in (
        ("X-Instance-ID", "var(sess.instance_id)"),
        ("X-Tenant-ID", "var(sess.project_id)"),
        (
            "X-Instance-ID-Signature",
            f"var(sess.instance_id),hmac(sha256,{key}),hex,lower",
        ),
    ):
        yield (
            f"http-request set-header {name} %[{value}] "
            "if { var(sess.instance_id) -m found }"
        )


def _signature(secret: str) -> Iterator[str]:
    key = base64.b64encode(secret.encode()).decode()
    signed = "".join(
        f",concat(|,sess.{field})" for field in template.IDENTITY_HEADERS
    )
    yield "http-request set-var(txn.time) date"
    yield (
        "http-request add-header X-Channel-Signature t=%[var(txn.time)],"
        f"v1=%[var(txn.time){signed},hmac(sha256,{key}),hex,lower]"
    )
