"""The objects that the API returns.

Fields that a newer server adds are kept, and words such as a status are
plain strings, so that this client goes on working with it.
"""

import datetime
from typing import Any

import pydantic


class Part(pydantic.BaseModel):
    """A read-only object in an API response."""

    model_config = pydantic.ConfigDict(
        extra="allow", frozen=True, defer_build=True
    )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that the server sent, as JSON values."""
        return self.model_dump(mode="json", exclude_unset=True)


class Resource(Part):
    """An object with a URL of its own."""

    _etag: str | None = None

    @property
    def etag(self) -> str | None:
        """The value for ``if_match``; None for an entry of a list."""
        return self._etag


class Backend(Part):
    """``host`` is None if the backend is the Neutron port ``port_id``."""

    host: str | None = None
    port: int | None = None
    weight: int = 1
    backup: bool = False
    port_id: str | None = None
    drain: bool = False


class Limits(Part):
    connections_per_guest: int | None = None
    connections_per_network: int | None = None
    rate_per_guest: int | None = None
    bytes_per_second_per_guest: int | None = None


class HealthCheck(Part):
    type: str
    path: str
    interval: int


class Allow(Part):
    methods: list[str] | None = None
    path_prefix: str
    exact: bool = False


class Tls(Part):
    ca_certificate: str | None = None
    server_name: str | None = None
    client_certificate: str | None = None


class HttpSettings(Part):
    headers: dict[str, str] = pydantic.Field(default={}, repr=False)
    allow: list[Allow] = []
    host: str | None = None
    max_body: int | None = None
    tls: Tls | None = None
    websocket: bool = False
    keep_alive_after_body: bool = False
    nova_metadata: bool = False
    certificate: str | None = None
    backend_protocol: str = "http/1.1"


class RpcSettings(Part):
    bus: str
    exchange: str
    topic: str
    casts: list[str] = []
    calls: list[str] = []
    guest_casts: dict[str, list[str]] = {}
    context_keys: list[str] = []
    #: None means those that ``context_keys`` names.
    guest_context_keys: list[str] | None = None
    guest_calls: dict[str, list[str]] = {}
    #: ``METHOD:ARGUMENT[.KEY...]``, to the value that the bridge gives it.
    pinned_arguments: dict[str, str] = {}


class Channel(Resource):
    """A service on offer.

    The fields that default to None are shown only to the channel's owner.
    """

    id: str
    name: str
    description: str
    project_id: str
    protocol: str
    ports: list[int]
    require: str
    visibility: str
    approval: str
    enabled: bool
    tags: list[str]
    created_at: datetime.datetime
    updated_at: datetime.datetime
    backends: list[Backend] | None = None
    balance: str | None = None
    proxy_protocol: bool | None = None
    source_address: str | None = None
    idle_timeout: int | None = None
    limits: Limits | None = None
    health_check: HealthCheck | None = None
    http: HttpSettings | None = None
    rpc: RpcSettings | None = None
    signed: bool | None = None
    delegated: bool | None = None
    shared_with: list[str] | None = None
    revision: int | None = None
    #: Why the service cannot read all that it has stored; as a rule, empty.
    unreadable: str = ""
    proxy_tlvs: bool | None = None
    direction: str = "outbound"
    callers: str = "owner"
    identity: str = "strict"
    hostnames: list[str] = []


class Preset(Resource):
    """Give ``channel``, a name and backends to ``channels.create``."""

    name: str
    description: str
    notes: str
    binding_mode: str
    channel: dict[str, Any]


class Usage(Part):
    active_connections: int = 0
    connections: int = 0
    refused: int = 0
    bytes_from_guests: int = 0
    bytes_to_guests: int = 0


class DailyUsage(Resource):
    """One project's traffic on one channel, on one day in UTC."""

    project_id: str
    channel_id: str
    date: datetime.date
    connections: int
    bytes_from_guests: int
    bytes_to_guests: int

    @property
    def marker(self) -> str:
        """The ``marker`` that lists what follows it."""
        return f"{self.date}_{self.channel_id}_{self.project_id}"


class BackendHealth(Part):
    host: str
    port: int | None = None
    healthy: bool
    detail: str = ""


class HostStatus(Part):
    host: str
    status: str
    detail: str = ""
    operating_status: str | None = None


class Binding(Resource):
    """One channel, open on one network or to one server.

    ``backends`` is empty but for the channel's owner, and ``hosts`` but for
    admins. ``network_name`` is None for those who may not see the network.
    ``operating_status`` is None from a server without microversion 1.1.
    """

    id: str
    channel_id: str
    channel_name: str
    network_id: str | None = None
    network_name: str | None = None
    project_id: str
    mode: str
    port_ids: list[str]
    subnet_id: str | None = None
    ip_address: str | None = None
    server_id: str | None = None
    alias: str | None = None
    link: str | None = None
    rule_id: str | None = None
    mandatory: bool
    #: The project whose quota it uses, if that is not ``project_id``.
    quota_project_id: str | None = None
    decision: str
    withdrawn: bool
    status: str
    status_detail: str
    operating_status: str | None = None
    operating_status_detail: str = ""
    endpoints: list[str]
    #: For an inbound channel: who may dial, the addresses that their
    #: connections come from, and the ports that they lead to.
    callers: str | None = None
    sources: list[str] = []
    guest_ports: list[int] = []
    usage: Usage
    backends: list[BackendHealth]
    hosts: list[HostStatus]
    revision: int
    created_at: datetime.datetime
    updated_at: datetime.datetime
    unreadable: str = ""
    rejection_reason: str = ""
    mode_by_rule: bool = False
    #: Unbinding it is a lasting opt-out.
    wanted_by_rule: bool = False
    #: It is open to the project's servers on another project's network.
    read_only: bool = False
    #: Neutron chose ``ip_address``.
    ip_address_allocated: bool = False
    #: It is IDLE while an agent has yet to report, so ``wait`` goes on.
    awaits_agent: bool = False

    @property
    def removable(self) -> bool:
        """False if a rule holds it in place, or it is read-only."""
        required = (self.rule_id and self.server_id) or (
            self.mandatory and self.mode == "link_local"
        )
        return not (self.read_only or (required and not self.unreadable))


class Removal(Resource):
    """What is left of a deleted binding."""

    served: bool
    has_port: bool


class Target(Resource):
    """A guest's Neutron port. ``instance_id`` is None if it has no server."""

    instance_id: str | None = None
    port_id: str
    network_id: str
    project_id: str | None = None
    ip_address: str


class Connection(Resource):
    """An open TCP connection, UDP flow or guest RPC link."""

    transport: str
    binding_id: str
    network_id: str | None = None
    project_id: str | None = None
    port_id: str | None = None
    instance_id: str | None = None
    source: str | None = None
    source_port: int | None = None
    destination: str | None = None
    destination_port: int | None = None
    backend: str | None = None
    backend_address: str | None = None
    backend_port: int | None = None
    user_id: str | None = None
    started_at: datetime.datetime | None = None
    seconds: float | None = None
    idle_seconds: float | None = None
    bytes_from_guest: int | None = None
    bytes_to_guest: int | None = None
    host: str | None = None


class BackendLoad(Resource):
    """``connections`` is None in place of a 0 that is not certain."""

    host: str | None = None
    port: int | None = None
    port_id: str | None = None
    drain: bool = False
    removed: bool = False
    connections: int | None = None

    @property
    def state(self) -> str:
        """``in use``, ``draining``, ``drained`` once empty, or ``removed``."""
        if self.removed or not self.drain:
            return "removed" if self.removed else "in use"
        return "drained" if self.connections == 0 else "draining"


class UnansweredHost(Part):
    """``host`` is None for those who may not see hosts' names."""

    host: str | None = None
    reason: str


class ConnectionList(Resource):
    """A channel's open connections, and each backend's count."""

    connections: list[Connection]
    total: int
    backends: list[BackendLoad]
    unanswered_hosts: list[UnansweredHost]

    @property
    def gaps(self) -> str:
        """Which hosts did not answer, and why; empty if all did."""
        hosts: dict[str, list[str | None]] = {}
        for each in self.unanswered_hosts:
            hosts.setdefault(each.reason, []).append(each.host)
        return "; ".join(
            f"{', '.join(filter(None, names)) or f'{len(names)} host(s)'}: "
            f"{reason}"
            for reason, names in hosts.items()
        )


class Hop(Part):
    """One step from a guest to a backend.

    ``result`` is passed, warning, failed, unchecked or not_applicable.
    """

    name: str
    result: str
    detail: str
    remedy: str
    command: str


class Summary(Part):
    """How many hops have each result."""

    failed: int = 0
    warnings: int = 0
    unchecked: int = 0
    passed: int = 0


class Diagnosis(Resource):
    """``fault`` names the first hop that failed, if one did."""

    binding_id: str | None
    fault: str | None
    hops: list[Hop]
    operating_status: str | None = None
    operating_status_detail: str = ""
    #: Counted here if the server is too old to send it.
    summary: Summary = pydantic.Field(
        default_factory=lambda known: _summary(known.get("hops", ()))
    )


def _summary(hops: list[Hop]) -> Summary:
    count = [hop.result for hop in hops].count
    return Summary(
        failed=count("failed"),
        warnings=count("warning"),
        unchecked=count("unchecked"),
        passed=count("passed"),
    )


class Network(Resource):
    """A network that the caller may bind channels to."""

    id: str
    name: str
    project_id: str
    tags: list[str]
    shared: bool
    external: bool
    channels: list[str]
    opted_out: list[str]
    #: It is another project's, and this one has servers on it.
    read_only: bool = False


class ChannelSet(Resource):
    """The ids of all the channels that are bound to a network."""

    channels: list[str]


class Rule(Resource):
    """Binds a channel to every network that matches."""

    id: str
    name: str
    description: str
    channel_id: str
    channel_name: str
    all_networks: bool
    project_ids: list[str]
    network_tags: list[str]
    network_ids: list[str]
    mandatory: bool
    enabled: bool
    binding_count: int
    revision: int
    created_at: datetime.datetime
    updated_at: datetime.datetime
    unreadable: str = ""
    mode: str = "link_local"
    #: It binds the servers of ``project_ids``, and not their networks.
    servers: bool = False
    link: str | None = None
    alias_key: str | None = None
    #: Why some of those servers are not bound.
    status_detail: str = ""


class OptOut(Resource):
    """A channel that only a mandatory rule may bind to a network."""

    id: str
    channel_id: str
    channel_name: str
    network_id: str
    network_name: str
    project_id: str


class QuotaUsage(Part):
    channels: int
    bindings: int


class Quota(Resource):
    """What a project may have; -1 means no limit.

    The defaults have no ``project_id`` and no ``usage``.
    """

    project_id: str | None = None
    channels: int
    bindings: int
    backend_cidrs: list[str] = []
    usage: QuotaUsage | None = None
    port_backends: bool = False
    #: Which of ``channels`` and ``bindings`` follow the default.
    defaulted: list[str] = []


class Caller(Resource):
    """Whom the client's token stands for."""

    #: None for a system token.
    project_id: str | None
    #: It may manage channels that are not delegated.
    admin: bool


class BatchResult(Resource):
    """What one request of a batch did."""

    changed: bool
    #: The paths of the secrets and headers that got other values.
    changed_secrets: list[str]
    #: The object that its own route would answer with.
    body: dict[str, Any] | None


class Version(Resource):
    """Version 1 of the API, and the microversions that a service has."""

    id: str
    status: str
    min_version: str
    max_version: str
    links: list[dict[str, str]]
    #: Where inbound channels are dialled. Since microversion 1.1.
    proxy_url: str | None = None


class Agent(Resource):
    """The agent of one host."""

    host: str
    version: str
    gateway: bool
    serve_metadata: bool = False
    alive: bool
    interval: int
    created_at: datetime.datetime
    reported_at: datetime.datetime
    drain: bool = False
    drain_detail: str = ""
    #: None from an API that is older than microversion 1.2.
    port_count: int | None = None
