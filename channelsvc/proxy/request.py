"""What a request's line and headers ask for."""

import base64
import dataclasses
import ipaddress
import re
from typing import NamedTuple
from urllib import parse
import uuid

import h11

from channelsvc.proxy import refusals

#: Narrows a request to one channel, by id, where several lead to the guest.
CHANNEL_HEADER = b"proxy-channel-id"

_LONGEST_NAME = 255


class Destination(NamedTuple):
    """The guest and the port that a caller names."""

    #: An id or an address, in its usual form if it is either.
    name: str
    port: int
    is_address: bool = False
    channel_id: str | None = None


@dataclasses.dataclass(frozen=True, repr=False)
class Credential:
    """A token if ``user`` is None, and else what Basic carried."""

    user: str | None
    secret: str


def destination(request: h11.Request) -> Destination:
    """Read the target of CONNECT, or of a request with an absolute URI."""
    target = request.target.decode("latin-1")
    connects = request.method == b"CONNECT"
    try:
        url = parse.urlsplit(f"//{target}" if connects else target)
        name, port = url.hostname, url.port
    except ValueError:
        raise _malformed() from None
    if connects and url.netloc != target:
        raise _malformed()
    if not connects:
        if url.scheme != "http":
            raise refusals.bad_request(
                "Only http:// URLs are forwarded: for others, use CONNECT"
            )
        port = 80 if port is None else port
    if not name or not port or "@" in url.netloc or len(name) > _LONGEST_NAME:
        raise _malformed()
    channel = header(request, CHANNEL_HEADER)
    channel_id = channel.decode("latin-1")[:_LONGEST_NAME] if channel else None
    try:
        return Destination(str(uuid.UUID(name)), port, False, channel_id)
    except ValueError:
        pass
    try:
        address = str(ipaddress.ip_address(name))
    except ValueError:
        return Destination(name, port, False, channel_id)
    return Destination(address, port, True, channel_id)


def split_url(request: h11.Request) -> tuple[bytes, bytes]:
    """Return an absolute URI's authority, and its path and query as sent."""
    found = re.match(rb"[^/]*//([^/?#]*)([^#]*)", request.target)
    assert found, "destination() has accepted it"
    authority, path = found.groups()
    return authority, path if path.startswith(b"/") else b"/" + path


def credential(request: h11.Request, name: bytes) -> Credential:
    """Read the credential in a header, or refuse the request."""
    value = header(request, name)
    if not value:
        raise refusals.unauthenticated(given=False)
    scheme, _, given = value.partition(b" ")
    given = given.strip()
    try:
        if scheme.lower() == b"bearer" and given:
            return Credential(None, given.decode())
        if scheme.lower() == b"basic":
            pair = base64.b64decode(given, validate=True).decode()
            user, _, secret = pair.partition(":")
            if secret:
                return Credential(user, secret)
    except ValueError:
        pass
    raise refusals.unauthenticated(given=True)


def header(request: h11.Request, name: bytes) -> bytes | None:
    """Return the value of a header that may appear once."""
    values = [value for key, value in request.headers if key == name]
    if len(values) > 1:
        raise refusals.bad_request(f"The header {name.decode()} is repeated")
    return values[0] if values else None


def _malformed() -> refusals.Refusal:
    return refusals.bad_request(
        "Name the guest as TARGET:PORT, where TARGET is an instance id, a "
        "port id or an address"
    )
