"""Options of the [neutron] group; auth_type brings in those of its plugin."""

from keystoneauth1 import loading
from oslo_config import cfg


def client_options(service_type: str) -> list[cfg.Opt]:
    """Return keystoneauth's options, with defaults for a polling service."""
    options: list[cfg.Opt] = [
        *loading.get_auth_common_conf_options(),
        *loading.get_session_conf_options(),
        *loading.get_adapter_conf_options(include_deprecated=False),
    ]
    cfg.set_defaults(
        options,
        service_type=service_type,
        valid_interfaces=["internal", "public"],
        timeout=30,
        connect_retries=2,
        status_code_retries=2,
        retriable_status_codes=[502, 503, 504],
    )
    return options


OPTS = client_options("network")
