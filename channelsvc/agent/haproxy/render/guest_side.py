"""Renders what guests may speak besides HTTP/1 in the clear: TLS and HTTP/2.

Such a channel has a socket of its own in the common frontend. The relay has
chosen the channel by then, so nothing that a guest sends picks a certificate.
"""

from collections.abc import Iterator

from channelsvc.agent.haproxy.channel import HttpChannel, Unservable
from channelsvc.agent.haproxy.render import servers
from channelsvc.model import errors
from channelsvc.model.intent.tls import server_file
from channelsvc.relay.api import messages


def files(channel: HttpChannel) -> dict[str, str]:
    """Return the file with the certificate and key, if there is one."""
    try:
        pair = server_file(channel.http)
    except errors.Invalid as error:
        raise Unservable(str(error)) from None
    return dict([servers.named_file("pem", pair)]) if pair else {}


def bind(channel: HttpChannel) -> str:
    """Return the frontend's line for the channel's socket, or ""."""
    kind = channel.kind
    if not (kind.ends_tls or kind.http2):
        return ""
    name = messages.HAPROXY_CHANNEL_SOCKET.format(channel.plan.id)
    # With no "proto h1", HAProxy recognises HTTP/2's preface.
    line = f"bind unix@{name} mode 660 accept-proxy"
    for pair in files(channel):
        line += f" ssl crt {pair} ssl-min-ver TLSv1.2"
        line += " alpn h2,http/1.1" if kind.http2 else " alpn http/1.1"
    return line if kind.http2 else f"{line} proto h1"


def rules(channel: HttpChannel) -> Iterator[str]:
    """Yield the channel's rules that follow from what its guests speak."""
    if channel.kind.ends_tls:
        yield "http-request set-var(txn.https) bool(true)"
        yield "http-request add-header X-Forwarded-Proto https"
