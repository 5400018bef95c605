"""Options of the [api] group."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.HostAddressOpt(
        "host",
        default="127.0.0.1",
        help="The address that channelsvc-api listens on. It speaks plain "
        "HTTP, so put a TLS proxy before any other address.",
    ),
    cfg.PortOpt(
        "port", default=9797, help="The port that channelsvc-api listens on."
    ),
    cfg.IntOpt(
        "threads",
        default=16,
        min=1,
        help="How many requests channelsvc-api works on at once.",
    ),
    cfg.StrOpt(
        "auth_strategy",
        default="keystone",
        choices=[
            ("keystone", "Validate tokens as [keystone_authtoken] says."),
            ("static", "Accept the tokens in token_file."),
        ],
        help="How callers are authenticated.",
    ),
    cfg.StrOpt(
        "token_file",
        help="For static authentication, a YAML file that maps each token to "
        "a user_id, a project_id and roles. Edits apply without a restart.",
    ),
    cfg.HostAddressOpt(
        "metrics_host",
        default="127.0.0.1",
        help="The address of channelsvc-api's Prometheus metrics, which need "
        "no token.",
    ),
    cfg.PortOpt(
        "metrics_port",
        help="The port of channelsvc-api's Prometheus metrics. When unset, "
        "they are not served.",
    ),
]
