"""A channel's writable fields, and their flags."""

from typing import Any

from channelclient.osc.arguments import backends, files, parsing
from channelclient.osc.arguments.form import Field, Form, Verb
from channelclient.osc.arguments.plurals import (
    Entries,
    Items,
    OptionalItems,
    Tags,
)
from channelclient.osc.arguments.scalars import (
    OneOf,
    Secret,
    Switch,
    Value,
    choice,
)

PROTOCOLS = ["http", "tcp", "udp", "tcp_udp", "rpc", "tls"]


def _same_requests(typed: dict[str, Any], stored: dict[str, Any]) -> bool:
    """A path with no methods stands for that path with any methods."""
    same_path = typed["path_prefix"] == stored["path_prefix"] and (
        typed.get("exact", False) == stored.get("exact", False)
    )
    return bool(same_path) and (
        typed["methods"] is None
        or set(typed["methods"]) == set(stored["methods"] or ())
    )


def _limit(name: str, help: str) -> Value:
    flag = name.replace("_", "-")
    return Value(f"limits.{name}", flag, help, "<count>", parsing.integer)


def _rpc(name: str, help: str) -> Value:
    """Return a setting that rpc channels require, so it cannot be unset."""
    verbs: tuple[Verb, ...] = "create", "set"
    return Value(f"rpc.{name}", f"rpc-{name}", help, f"<{name}>", verbs=verbs)


def _pem(name: str, help: str) -> Value:
    return Value(
        f"http.tls.{name}",
        f"tls-{name.replace('_', '-')}",
        f"{help}: a PEM file, or - for standard input. Implies --tls",
        "<file>",
        files.pem,
    )


_SERVICE: list[Field] = [
    Value("name", "name", "A new name", "<name>", verbs=("set",)),
    choice(
        "protocol",
        "protocol",
        PROTOCOLS,
        "What guests speak; it cannot be changed later",
        verbs=("create",),
    ),
    Items(
        "ports",
        "port",
        "Ports that guests dial, or with --inbound listen on, as in 8082, "
        "8081,8082 or 27000-27009",
        "<port>",
        parsing.ports,
    ),
    Items(
        "hostnames",
        "hostname",
        "A name that guests must ask for, in Host or SNI. Channels whose "
        "names differ may share a port. For http, and required for tls",
        "<name>",
        lambda text: [text.lower().removesuffix(".")],
    ),
    Value("description", "description", "What the service is"),
    Tags("tags", "tag", "A label to filter by", "<tag>"),
    OneOf(
        "enabled",
        {
            "enable": (True, "Serve the channel's bindings (default)"),
            "disable": (False, "Serve nobody, and end live connections"),
        },
    ),
]

_ACCESS: list[Field] = [
    OneOf(
        "visibility",
        {
            "private": ("private", "Only its own project uses it (default)"),
            "shared": ("shared", "Projects that are added may use it too"),
            "public": ("public", "Every project may use it"),
        },
    ),
    choice(
        "approval",
        "approval",
        ["auto", "manual"],
        "With manual, the owner approves each binding (default: auto)",
    ),
    Switch(
        "delegated",
        "delegated",
        "Let its project manage it, with backends only inside the CIDRs of "
        "that project's quota",
    ),
    choice(
        "require",
        "require",
        ["network", "project", "port", "instance"],
        "The least identity that a caller needs (default: project)",
    ),
]

BACKENDS = backends.Backends(
    "backends",
    "backend",
    "A server behind the channel: HOST, HOST:PORT, [IPV6]:PORT or a "
    "URL, then optionally ,weight=N, ,backup and ,drain. With no port, it "
    "gets the one that the guest dialled",
    "<backend>",
    parsing.backends_with_warnings,
    clearable=False,
    matches=backends.same,
)

_BACKENDS: list[Field] = [
    BACKENDS,
    choice(
        "balance",
        "balance",
        ["round_robin", "source"],
        "With source, a guest stays on one backend (default: round_robin)",
    ),
    Switch(
        "proxy_protocol",
        "proxy-protocol",
        "Put a PROXY v2 header with the caller's identity before each TCP "
        "connection or UDP datagram",
    ),
    OneOf(
        "proxy_tlvs",
        {
            "proxy-tlvs": (
                True,
                "Put the caller's ids in the PROXY v2 header (default)",
            ),
            "no-proxy-tlvs": (
                False,
                "Send only addresses and ports in the PROXY v2 header, for "
                "a backend that takes no longer one",
            ),
        },
    ),
    choice(
        "identity",
        "identity",
        ["strict", "holder"],
        "Name a caller only if no other port could have sent from its "
        "address (default), or name the port that holds the address",
    ),
    choice(
        "source_address",
        "source-address",
        ["guest", "stable"],
        "The source that backends are told: the guest's own address "
        "(default), or one that is unique to its network and address",
    ),
    Value(
        "health_check.path",
        "health-check-path",
        "The path that an http health check gets (default: /)",
        "<path>",
    ),
    Value(
        "health_check.interval",
        "health-check-interval",
        "Time between health checks (default: 10 seconds)",
        "<seconds>",
        parsing.seconds,
    ),
    choice(
        "health_check.type",
        "health-check",
        ["tcp", "http"],
        "Probe the backends, and take dead ones out of use",
        verbs=("create", "set"),
    ),
    Value("health_check", "health-check", "", verbs=("unset",)),
]

_LIMITS: list[Field] = [
    Value(
        "idle_timeout",
        "idle-timeout",
        "Close what has been silent this long; 0 means never (default: 300 "
        "seconds for HTTP, never for TCP, 60 for UDP)",
        "<seconds>",
        parsing.seconds,
    ),
    _limit("connections_per_guest", "Connections and UDP flows of a guest"),
    _limit(
        "connections_per_network", "Connections and UDP flows of a network"
    ),
    _limit("rate_per_guest", "Requests, connections or datagrams a second"),
    Value(
        "limits.bytes_per_second_per_guest",
        "bytes-per-second-per-guest",
        "A guest's bandwidth, as in 10MiB (default: unlimited)",
        "<size>",
        parsing.size,
    ),
]

_HTTP: list[Field] = [
    Entries(
        "http.headers",
        "header",
        "A header to set on each request, as in 'X-Scope-OrgID: "
        "{project_id}'. The fields are channel_id, network_id, project_id, "
        "port_id, instance_id and ip",
        "<name: template>",
        parsing.header,
        fold=str.lower,
        read=files.headers,
    ),
    Items(
        "http.allow",
        "allow",
        "Let through only requests that match an entry, as in 'POST "
        "/api/v1/push', 'GET,HEAD /' or /v1. With =/v1, no path below it "
        "matches",
        "<methods path>",
        parsing.allowed_requests,
        matches=_same_requests,
        empty_means_all=True,
    ),
    Value("http.host", "host-header", "Replace the Host header", "<host>"),
    Value(
        "http.max_body",
        "max-body",
        "The largest request body, as in 16MiB",
        "<size>",
        parsing.size,
    ),
    Switch("http.websocket", "websocket", "Allow upgrades to WebSocket"),
    Switch(
        "http.keep_alive_after_body",
        "keep-alive-after-body",
        "Reuse a backend connection after a request with a body. Safe only "
        "with a backend that always reads bodies",
    ),
    Switch(
        "http.nova_metadata",
        "nova-metadata",
        "The backends are Nova's metadata service, whose shared secret is "
        "the signing secret",
    ),
    Secret(
        "signing_secret",
        "signing-secret",
        "Sign the caller's identity with this key, in X-Channel-Signature",
        "<secret>",
        files.Secret,
    ),
    Value(
        "http.certificate",
        "certificate",
        "End the guest's TLS with this certificate: a PEM file, or - for "
        "standard input",
        "<file>",
        files.pem,
    ),
    Value(
        "http.private_key",
        "private-key",
        "The private key of --certificate: a PEM file, or - for standard "
        "input",
        "<file>",
        files.pem,
    ),
    choice(
        "http.backend_protocol",
        "backend-protocol",
        ["http/1.1", "h2"],
        "What the backends speak (default: http/1.1). With h2, as gRPC "
        "needs, guests may speak HTTP/2 too",
    ),
    _pem("ca_certificate", "The CAs to trust, in place of the host's own"),
    _pem("client_certificate", "A certificate to show to the backends"),
    _pem("client_key", "The private key of that certificate"),
    Value(
        "http.tls.server_name",
        "tls-server-name",
        "The name to verify, in place of each backend's host. Implies --tls",
        "<name>",
    ),
    Switch(
        "http.tls",
        "tls",
        "Speak verified TLS to the backends; https:// in --backend implies it",
        on={},
        off=None,
    ),
]

_INBOUND: list[Field] = [
    OneOf(
        "direction",
        {
            "inbound": (
                "inbound",
                "Carry TCP connections into guests, with no backends. For "
                "admins; it cannot be changed later",
            ),
            "outbound": ("outbound", "Guests dial its backends (default)"),
        },
        verbs=("create",),
    ),
    choice(
        "callers",
        "callers",
        ["owner", "guest_project"],
        "Who may dial: members of the channel's project (default), or of "
        "each guest's own. It cannot be changed later",
        verbs=("create",),
    ),
]

_RPC: list[Field] = [
    _rpc("bus", "The NAME of a [bus:NAME] section on the hosts"),
    _rpc("exchange", "The oslo.messaging exchange"),
    _rpc("topic", "The guests' topic; it may hold {instance_id} or {alias}"),
    Items(
        "rpc.casts",
        "rpc-cast",
        "A method that may be cast to the guest (default: all)",
        "<method>",
    ),
    Items(
        "rpc.calls",
        "rpc-call",
        "A method that may be called on the guest",
        "<method>",
    ),
    Entries(
        "rpc.guest_casts",
        "rpc-guest-cast",
        "Methods that the guest may cast to a topic",
        "<topic>=<method>[,<method>]",
        parsing.guest_cast,
        key_metavar="<topic>",
    ),
    Entries(
        "rpc.guest_calls",
        "rpc-guest-call",
        "Methods that the guest may call on a topic",
        "<topic>=<method>[,<method>]",
        parsing.guest_cast,
        key_metavar="<topic>",
    ),
    Entries(
        "rpc.pinned_arguments",
        "rpc-pin",
        "Overwrite an argument of the guest's calls and casts. Dots lead to "
        "a key within it. The value may hold {instance_id} or {alias}",
        "<method>:<argument>=<value>",
        parsing.pin,
        key_metavar="<method>:<argument>",
    ),
    Items(
        "rpc.context_keys",
        "rpc-context-key",
        "A key of the request context that is sent to the guest",
        "<key>",
    ),
    OptionalItems(
        "rpc.guest_context_keys",
        "rpc-guest-context-key",
        "A key of the request context that the guest may send, with any "
        "value (default: each that --rpc-context-key names)",
        "<key>",
    ),
]

FORM = Form(
    {
        "service": _SERVICE,
        "access": _ACCESS,
        "backends": _BACKENDS,
        "limits on each host": _LIMITS,
        "http channels": _HTTP,
        "rpc channels": _RPC,
        "inbound channels": _INBOUND,
    }
)
