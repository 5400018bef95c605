"""Options of the [metrics] group."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.BoolOpt(
        "enabled",
        default=True,
        help="Whether the agent serves Prometheus metrics.",
    ),
    cfg.HostAddressOpt(
        "host",
        default="127.0.0.1",
        help="The address that the agent serves /metrics on. There is no "
        "authentication, so choose one that only operators can reach.",
    ),
    cfg.PortOpt(
        "port",
        default=9798,
        help="The port that the agent serves /metrics on. An agent that "
        "finds it taken logs a warning, and keeps trying.",
    ),
]
