"""For backends: proof that a request's identity headers came from a channel.

Anyone who can reach a backend directly can send it identity headers. On a
channel with a ``signing_secret`` they come with ``X-Channel-Signature``.
This module needs only the standard library.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
import dataclasses
import functools
import hmac
import logging
import re
import time
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

LOG = logging.getLogger(__name__)

HEADER = "X-Channel-Signature"
#: Where ``SignatureMiddleware`` puts the ``Caller`` in the WSGI environment.
ENVIRON_KEY = "channel.caller"
#: How many seconds a signature's time may be from the backend's clock.
MAX_AGE = 300

# In the order of both the signed text and Caller's fields.
_SIGNED_HEADERS = (
    "X-Channel-Id",
    "X-Channel-Network-Id",
    "X-Channel-Project-Id",
    "X-Channel-Port-Id",
    "X-Channel-Instance-Id",
    "X-Forwarded-For",
)
_TIME = re.compile(r"[0-9]{1,12}")
_FIELD = re.compile(r"[!-{}~]*")


class InvalidSignature(ValueError):
    """The request's identity headers must not be believed."""


@dataclasses.dataclass(frozen=True)
class Caller:
    """Who called. A field that the channel could not assert is None."""

    channel_id: str
    network_id: str
    project_id: str | None
    port_id: str | None
    instance_id: str | None
    ip: str


def verify(
    headers: Mapping[str, str],
    secrets: str | Sequence[str],
    max_age: float = MAX_AGE,
    clock: Callable[[], float] = time.time,
) -> Caller:
    """Return the caller that a request's headers prove.

    :param headers: the request's headers, with names in any case.
    :param secrets: the channel's secret; in a rotation, the old and the new.
    :raises InvalidSignature: with the cause.
    """
    keys = _keys(secrets)
    found = {name.lower(): value for name, value in headers.items()}
    if HEADER.lower() not in found:
        raise InvalidSignature(f"the request has no {HEADER} header")
    # Parts that a later release may add are passed over.
    parts = dict(
        part.strip().partition("=")[::2]
        for part in found[HEADER.lower()].split(",")
    )
    signed_at, digest = parts.get("t", ""), parts.get("v1", "")
    if not (_TIME.fullmatch(signed_at) and digest and digest.isascii()):
        raise InvalidSignature(f"{HEADER} is not t=UNIX_TIME,v1=HEX")
    fields = [found.get(name.lower(), "") for name in _SIGNED_HEADERS]
    # Proxies between the channel and the backend append their own peers.
    fields[-1] = fields[-1].partition(",")[0].strip()
    text = "|".join([signed_at, *fields])
    if not all(map(_FIELD.fullmatch, fields)) or not any(
        hmac.compare_digest(
            hmac.digest(key, text.encode(), "sha256").hex(), digest
        )
        for key in keys
    ):
        raise InvalidSignature(
            f"{HEADER} does not match the identity headers under any secret"
        )
    if (skew := abs(clock() - int(signed_at))) > max_age:
        raise InvalidSignature(
            f"{HEADER} is {skew:.0f} s from this host's time, and "
            f"{max_age:g} s are allowed: it is a replay, or a clock is wrong"
        )
    channel_id, network_id, project_id, port_id, instance_id, ip = fields
    return Caller(
        channel_id,
        network_id,
        project_id or None,
        port_id or None,
        instance_id or None,
        ip,
    )


def _keys(secrets: str | Sequence[str]) -> list[bytes]:
    listed = [secrets] if isinstance(secrets, str) else secrets
    if not listed or not all(listed):
        raise ValueError("give at least one secret, and none that is empty")
    return [secret.encode() for secret in listed]


class SignatureMiddleware:
    """Answers 403 to a request that does not prove its caller.

    The application finds the ``Caller`` in ``environ["channel.caller"]``.
    The arguments are those of ``verify``.
    """

    def __init__(
        self,
        application: WSGIApplication,
        secrets: str | Sequence[str],
        max_age: float = MAX_AGE,
        clock: Callable[[], float] = time.time,
    ) -> None:
        _keys(secrets)  # Fail at start-up, not at the first request.
        self._application = application
        self._verify = functools.partial(
            verify, secrets=secrets, max_age=max_age, clock=clock
        )

    def __call__(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        headers = {
            name: environ[key]
            for name in (HEADER, *_SIGNED_HEADERS)
            if (key := f"HTTP_{name.upper().replace('-', '_')}") in environ
        }
        try:
            environ[ENVIRON_KEY] = self._verify(headers)
        except InvalidSignature as error:
            LOG.info("Refused a request: %s", error)
            body = f"{error}\n".encode()
            start_response(
                "403 Forbidden",
                [
                    ("Content-Type", "text/plain"),
                    ("Content-Length", str(len(body))),
                ],
            )
            return [body]
        return self._application(environ, start_response)
