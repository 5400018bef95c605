"""Dialling a guest through the proxy."""

import http.client
import os
import socket
import ssl
import urllib.parse

from keystoneauth1 import exceptions as keystone_errors
from keystoneauth1.session import Session

from channelclient import errors, transport

_REASON_BYTES = 4096


class _Answer(http.client.HTTPResponse):
    """Read without a buffer, which would swallow the guest's first bytes."""

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock, method="CONNECT")
        self.fp.close()
        self.fp = sock.makefile("rb", buffering=0)  # type: ignore[assignment]


def connect(
    session: Session,
    proxy_url: str,
    target: str,
    port: int,
    channel_id: str | None = None,
) -> socket.socket:
    """Return a blocking socket that leads to a guest's TCP port."""
    host = f"[{target}]" if ":" in target else target
    authority = f"{urllib.parse.quote(host, safe='[]:')}:{port}"
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
    if channel_id:
        lines.append(f"Proxy-Channel-Id: {urllib.parse.quote(channel_id)}")
    try:
        return _request(session, proxy_url, lines)
    except errors.ApiError as error:
        # A token can be revoked before it expires.
        if error.status != 407 or not session.invalidate():
            raise
    return _request(session, proxy_url, lines)


def _request(session: Session, url: str, lines: list[str]) -> socket.socket:
    credential = f"Proxy-Authorization: Bearer {_token(session)}"
    sock = None
    try:
        sock = _open(session, url)
        sock.sendall("\r\n".join([*lines, credential, "", ""]).encode())
        with _Answer(sock) as answer:
            answer.begin()
            if answer.status != 200:
                raise _refusal(answer)
        sock.settimeout(None)
        connected, sock = sock, None
        return connected
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "strerror", None) or error
        raise errors.Unreachable(
            f"Cannot reach the proxy at {url}: {cause}"
        ) from error
    finally:
        if sock:
            sock.close()


def _refusal(answer: http.client.HTTPResponse) -> errors.ApiError:
    body = b""
    while piece := answer.read(_REASON_BYTES - len(body)):
        body += piece
    text = body.decode(errors="replace").strip().removesuffix(".")
    kind = errors.for_status(401 if answer.status == 407 else answer.status)
    return kind(answer.status, text or answer.reason)


def _token(session: Session) -> str:
    try:
        return session.get_token() or ""
    except keystone_errors.ClientException as error:
        raise errors.ChannelError(f"Could not get a token: {error}") from error


def _open(session: Session, url: str) -> socket.socket:
    parts = urllib.parse.urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("its URL must be http://HOST:PORT or https://...")
    context = _context(session) if parts.scheme == "https" else None
    sock = socket.create_connection(
        (parts.hostname, parts.port or (443 if context else 80)),
        session.timeout or transport.DEFAULT_TIMEOUT,
    )
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if context:
        return context.wrap_socket(sock, server_hostname=parts.hostname)
    return sock


def _context(session: Session) -> ssl.SSLContext:
    """Trust what the session trusts."""
    trusted = session.verify
    if trusted is True:
        trusted = os.environ.get("REQUESTS_CA_BUNDLE") or True
    if not isinstance(trusted, str):
        context = ssl.create_default_context()
    elif os.path.isdir(trusted):
        context = ssl.create_default_context(capath=trusted)
    else:
        context = ssl.create_default_context(cafile=trusted)
    if trusted is False:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
