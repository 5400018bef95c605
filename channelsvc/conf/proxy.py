"""Options of the [proxy] group."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.HostAddressOpt(
        "host",
        default="127.0.0.1",
        help="The address that channelsvc-proxy listens on. Callers send it "
        "their credentials, so set cert_file on a network that others read.",
    ),
    cfg.PortOpt(
        "port", default=9796, help="The port that channelsvc-proxy listens on."
    ),
    cfg.URIOpt(
        "public_url",
        schemes=["http", "https"],
        help="Where the API tells clients to find the proxy, such as a load "
        "balancer's address. By default it is made of host and port.",
    ),
    cfg.ListOpt(
        "load_balancers",
        default=[],
        help="Addresses or CIDRs of load balancers. Each connection from one "
        "must start with a PROXY protocol version 2 header, which is "
        "believed. Otherwise all of a balancer's callers share one address's "
        "limits.",
    ),
    cfg.StrOpt(
        "cert_file",
        help="A PEM certificate chain. With it the proxy speaks only TLS. A "
        "renewed file applies without a restart.",
    ),
    cfg.StrOpt(
        "key_file",
        help="The certificate's private key, unless it is in cert_file.",
    ),
    cfg.IntOpt(
        "credential_cache_seconds",
        default=60,
        min=1,
        max=3600,
        help="How long Keystone's word on a credential is believed, and so "
        "how long a revoked one still opens connections. It is never "
        "believed past the token's expiry.",
    ),
    cfg.IntOpt(
        "route_cache_seconds",
        default=300,
        min=0,
        max=3600,
        help="The longest that the route to a guest is kept. It is dropped "
        "within a second of a change to its network, unless the database "
        "is down.",
    ),
    cfg.FloatOpt(
        "request_timeout",
        default=10,
        min=0.1,
        help="Seconds that a new client has to finish its TLS handshake and "
        "send its request's headers.",
    ),
    cfg.FloatOpt(
        "connect_timeout",
        default=8,
        min=0.1,
        help="Seconds that a guest has to accept a connection, through all "
        "the hosts that are tried.",
    ),
    cfg.FloatOpt(
        "idle_timeout",
        default=120,
        min=0.1,
        help="Seconds that a kept-alive client, or a forwarded HTTP request, "
        "may be silent. After CONNECT, the channel's idle_timeout applies.",
    ),
    cfg.FloatOpt(
        "drain_timeout",
        default=10,
        min=0,
        help="Seconds that open connections get to finish when the proxy "
        "stops. In a standalone the default is 1.",
    ),
    cfg.IntOpt(
        "max_connections",
        default=16384,
        min=2,
        help="The most clients at once. It is lowered to a quarter of the "
        "process's limit on file descriptors.",
    ),
    cfg.IntOpt(
        "max_connections_per_user",
        default=4096,
        min=1,
        help="The most connections to guests that one user may have open "
        "through one proxy. No user gets more than half of what is free.",
    ),
    cfg.IntOpt(
        "connections_per_second_per_user",
        default=2000,
        min=1,
        help="How fast one user may ask one proxy for connections.",
    ),
    cfg.IntOpt(
        "max_connections_per_project",
        default=8192,
        min=1,
        help="The most connections to guests that one project's users may "
        "have open through one proxy. No project gets more than three "
        "quarters of what is free.",
    ),
    cfg.IntOpt(
        "connections_per_second_per_project",
        default=4000,
        min=1,
        help="How fast one project's users may ask one proxy for connections.",
    ),
    cfg.IntOpt(
        "max_buffer_mib",
        default=512,
        min=1,
        help="The ceiling on bytes that wait for slow readers. Above it, "
        "the heaviest users' fullest connections are reset.",
    ),
    cfg.StrOpt(
        "access_log",
        help="A file or FIFO that gets a JSON line for each connection and "
        "each refusal, or - for standard error. By default there is none.",
    ),
    cfg.HostAddressOpt(
        "metrics_host",
        default="127.0.0.1",
        help="The address of channelsvc-proxy's Prometheus metrics, which "
        "need no token.",
    ),
    cfg.PortOpt(
        "metrics_port",
        help="The port of channelsvc-proxy's Prometheus metrics. When unset, "
        "they are not served.",
    ),
]
