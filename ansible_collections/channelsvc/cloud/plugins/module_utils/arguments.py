"""A module's argument spec, which is read from its documentation."""

from collections.abc import Mapping
from typing import Any

import yaml

#: Those of the ``connection`` fragment, which Ansible does not send to hosts.
CONNECTION: dict[str, dict[str, Any]] = {
    "cloud": {"type": "raw"},
    "auth": {"type": "dict"},
    "auth_type": {"type": "str"},
    "region_name": {"type": "str"},
    "interface": {
        "type": "str",
        "choices": ["public", "internal", "admin"],
        "aliases": ["endpoint_type"],
    },
    "validate_certs": {"type": "bool", "aliases": ["verify"]},
    "ca_cert": {"type": "str", "aliases": ["cacert"]},
    "client_cert": {"type": "str", "aliases": ["cert"]},
    "client_key": {"type": "str", "aliases": ["key"]},
    "api_timeout": {"type": "int"},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int", "default": 180},
    "sdk_log_path": {"type": "str"},
    "sdk_log_level": {
        "type": "str",
        "choices": ["INFO", "DEBUG"],
        "default": "INFO",
    },
}

#: The options, at any depth, whose values Ansible must never show.
_SECRETS = frozenset(
    {"auth", "client_key", "private_key", "secret_headers", "signing_secret"}
)


def spec(documentation: str) -> dict[str, Any]:
    """Return the ``argument_spec`` for a module's ``DOCUMENTATION``."""
    return _spec(CONNECTION | yaml.safe_load(documentation)["options"])


def _spec(options: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {}
    for name, option in options.items():
        arguments[name] = argument = dict(option, no_log=name in _SECRETS)
        argument.pop("description", None)
        if argument.pop("suboptions", None):
            argument["options"] = _spec(option["suboptions"])
    return arguments
