"""The service account that calls Neutron, Nova or Keystone."""

from typing import Any

from keystoneauth1 import exceptions, loading, session
from oslo_config import cfg

from channelsvc import conf as options
from channelsvc import stuck_threads


def load_session(conf: cfg.ConfigOpts, group: str) -> session.Session | None:
    """Return a group's session, or None if it names no account.

    :raises ValueError: if the account's options are wrong.
    """
    try:
        auth = loading.load_auth_from_conf_options(conf, group)
    except exceptions.ClientException as error:
        raise ValueError(f"[{group}] {error}") from None
    if auth is None:
        return None
    made = loading.load_session_from_conf_options(
        conf,
        group,
        auth=auth,
        app_name=options.PROJECT,
        app_version=options.version(),
    )
    send = made.session.send

    def send_with_progress(*arguments: Any, **keywords: Any) -> Any:
        """Count each attempt: one call can time out many times over."""
        try:
            return send(*arguments, **keywords)
        finally:
            stuck_threads.progressed()

    made.session.send = send_with_progress  # type: ignore[method-assign]
    return made


def adapter_options(conf: cfg.ConfigOpts, group: str) -> dict[str, Any]:
    """Return how to find a group's endpoint, and how to retry it."""
    values = conf[group]
    return {
        "service_type": values.service_type,
        "service_name": values.service_name,
        "interface": values.valid_interfaces,
        "region_name": values.region_name,
        "endpoint_override": values.endpoint_override,
        "connect_retries": values.connect_retries,
        "connect_retry_delay": values.connect_retry_delay,
        "status_code_retries": values.status_code_retries,
        "status_code_retry_delay": values.status_code_retry_delay,
        "retriable_status_codes": values.retriable_status_codes,
    }
