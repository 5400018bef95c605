"""The settings of an ``http`` channel."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from channelsvc.model import text
from channelsvc.model.base import Model, Since, quote
from channelsvc.model.intent import pem, template

_token = text.matching(
    r"[A-Za-z0-9!#$%&'*+.^_`|~-]+",
    "is not an HTTP token: use letters, digits and '-'",
)
_authority = text.matching(
    r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?",
    "is not HOST or HOST:PORT",
)

#: The most that a channel's headers may add to a request. HAProxy keeps this
#: much of each buffer free, and backends refuse much more.
MAX_HEADER_BYTES = 12288
# The longest value of a template's field, and HAProxy's cost of one header.
_FIELD_BYTES = 64
_HEADER_OVERHEAD = 8

# These frame the message or the connection: setting one breaks HTTP.
_FRAMING_HEADERS = frozenset(
    {
        "connection",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


def fold_header(name: str) -> str:
    """Normalise a header name, so that names which backends confuse are equal.

    CGI and WSGI servers read ``X_Channel.Id`` as ``X-Channel-Id``.
    """
    return re.sub(r"[^a-z0-9]", "-", name.lower())


def _header_name(value: str) -> str:
    folded = fold_header(_token(value))
    if folded.startswith("x-channel-") or folded == "x-forwarded-for":
        raise ValueError(
            f"{quote(value)} is reserved for the caller's identity"
        )
    if folded in _FRAMING_HEADERS:
        hint = "; set http.host instead" if folded == "host" else ""
        raise ValueError(f"{quote(value)} belongs to HTTP itself{hint}")
    return value


def _template(value: str) -> str:
    template.parse(text.printable(value))
    return value


def _headers(headers: dict[str, str]) -> dict[str, str]:
    text.distinct([fold_header(name) for name in headers])
    size = sum(len(name) + _HEADER_OVERHEAD for name in headers) + sum(
        len(part.encode()) if isinstance(part, str) else _FIELD_BYTES
        for value in headers.values()
        for part in template.parse(value)
    )
    if size > MAX_HEADER_BYTES:
        raise ValueError(
            f"could add {size} bytes to a request, counting {_FIELD_BYTES} "
            f"for each field; shorten them to {MAX_HEADER_BYTES} in all"
        )
    return headers


def _path(value: str) -> str:
    if not text.printable(value).startswith("/"):
        raise ValueError(f"{quote(value)} must start with '/'")
    return value


def _pem(value: str) -> str:
    if "-----BEGIN " not in value:
        raise ValueError("is not PEM text: no line starts with -----BEGIN")
    return value


def _certificates(value: str) -> str:
    """Drop any key at once: certificates are stored and shown as they are."""
    try:
        return pem.without_keys(value)
    except ValueError as error:
        raise ValueError(
            f"is not a list of PEM certificates: {error}"
        ) from None


HeaderName = Annotated[
    str, Field(max_length=128), AfterValidator(_header_name)
]
Template = Annotated[str, Field(max_length=2048), AfterValidator(_template)]
Method = Annotated[str, Field(max_length=32), AfterValidator(_token)]
Path = Annotated[str, Field(max_length=1024), AfterValidator(_path)]
Authority = Annotated[str, Field(max_length=259), AfterValidator(_authority)]
Pem = Annotated[str, Field(max_length=32768), AfterValidator(_pem)]
PemChain = Annotated[Pem, AfterValidator(_certificates)]
#: Twice the size of a system's whole CA bundle.
PemBundle = Annotated[
    str,
    Field(max_length=2**19),
    AfterValidator(_pem),
    AfterValidator(_certificates),
]


class Allow(Model):
    """Requests that a channel lets through."""

    methods: list[Method] | None = Field(
        default=None,
        min_length=1,
        max_length=16,
        description="The methods allowed; all when null.",
    )
    path_prefix: Path = Field(
        default="/", description="Matches whole path segments."
    )
    exact: bool = Field(
        default=False,
        description="Match that path alone, and none below it.",
    )


class Tls(Model):
    """Verified TLS between a host and the backends."""

    ca_certificate: PemBundle | None = Field(
        default=None,
        description="The CAs to trust; the host's own when null.",
    )
    server_name: text.Host | None = Field(
        default=None,
        description="The name to verify; each backend's host when null.",
    )
    client_certificate: PemChain | None = Field(
        default=None, description="A certificate to show to the backends."
    )
    client_key: Pem | None = Field(
        default=None,
        repr=False,
        description="The client certificate's private key. Write-only.",
    )


class HttpSettings(Model):
    """What happens to each request on its way to a backend."""

    headers: Annotated[
        dict[HeaderName, Template],
        Field(max_length=32),
        AfterValidator(_headers),
    ] = Field(
        default={},
        repr=False,
        description="Headers to set on each request: name to template.",
    )
    allow: list[Allow] = Field(
        default=[],
        max_length=64,
        description="The requests to let through; all when empty.",
    )
    host: Authority | None = Field(
        default=None, description="Replaces the Host header."
    )
    max_body: int | None = Field(
        default=None,
        ge=0,
        le=2**53,
        description="The largest request body, in bytes.",
    )
    tls: Tls | None = Field(
        default=None, description="Speak TLS to the backends."
    )
    websocket: bool = Field(
        default=False, description="Allow upgrades to WebSocket."
    )
    keep_alive_after_body: bool = Field(
        default=False,
        description="Reuse a backend connection after a request with a "
        "body. Safe only with a backend that always reads bodies.",
    )
    nova_metadata: Annotated[bool, Since("1.2")] = Field(
        default=False,
        description="The backends are Nova's metadata service: send the "
        "headers that it trusts, signed with signing_secret. Only such a "
        "channel may have port 80 of the link-local address. For admins.",
    )
    certificate: Annotated[PemChain | None, Since("1.2")] = Field(
        default=None,
        description="End the guest's TLS with this certificate, which its "
        "issuers' may follow. Guests must then speak TLS.",
    )
    private_key: Annotated[Pem | None, Since("1.2")] = Field(
        default=None,
        repr=False,
        description="That certificate's private key. Write-only.",
    )
    backend_protocol: Annotated[Literal["http/1.1", "h2"], Since("1.2")] = (
        Field(
            default="http/1.1",
            description="What the backends speak. With h2, as gRPC needs, "
            "guests may speak HTTP/2 too.",
        )
    )

    @model_validator(mode="after")
    def _fits_http2(self) -> Self:
        # An HTTP/2 body need have neither header that the limit goes by.
        if self.backend_protocol == "h2" and (
            self.websocket or self.max_body is not None
        ):
            raise ValueError(
                "websocket and max_body do not apply when backend_protocol "
                "is h2; leave them out"
            )
        return self
