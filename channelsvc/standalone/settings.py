"""Defaults that need no Keystone, Neutron, broker or database server."""

import os
import pathlib
import secrets

from oslo_config import cfg
import oslo_messaging
import sqlalchemy
import yaml

from channelsvc import yamlfile
from channelsvc.agent import state_dir
from channelsvc.api.middleware.auth import TokenFile

# It has no heartbeats, and each connection would warn of that.
EMBEDDED_BUS = "kombu+memory:///?heartbeat_timeout_threshold=0"

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def apply_defaults(conf: cfg.ConfigOpts) -> None:
    """Change the defaults only: whatever the operator has set still wins."""
    conf.set_default("auth_strategy", "static", "api")
    conf.set_default("driver", "static", "inventory")
    conf.set_default("spawn", True, "agent")
    conf.set_default("tunnel_host", "127.0.0.1", "agent")
    conf.set_default("tunnel_port", 0, "agent")
    conf.set_default("hold_queues", True, "guests")
    conf.set_default("drain_timeout", 1, "proxy")
    database = os.path.join(conf.state_path, "channelsvc.sqlite")
    url = sqlalchemy.URL.create("sqlite", database=database)
    conf.set_default("connection", url.render_as_string(), "database")
    # Parsing a URL is the public way to register transport_url.
    oslo_messaging.TransportURL.parse(conf, EMBEDDED_BUS)
    conf.set_default("transport_url", EMBEDDED_BUS)


def provide_files(conf: cfg.ConfigOpts) -> None:
    """Make the inventory and the credentials that were not configured."""
    state = pathlib.Path(conf.state_path)
    if conf.inventory.driver == "static" and not conf.inventory.file:
        inventory = state / "inventory.yaml"
        if not inventory.exists():
            write_yaml(inventory, {"networks": []})
        conf.set_default("file", str(inventory), "inventory")
    if conf.api.auth_strategy == "static" and not conf.api.token_file:
        tokens = state / "tokens.yaml"
        _provide_credentials(tokens, state / "clouds.yaml", _endpoint(conf))
        conf.set_default("token_file", str(tokens), "api")


def _endpoint(conf: cfg.ConfigOpts) -> str:
    host = _LOOPBACK.get(conf.api.host, conf.api.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{conf.api.port}"


def _provide_credentials(
    tokens: pathlib.Path, clouds: pathlib.Path, endpoint: str
) -> None:
    if not tokens.exists():
        admin = {
            "user_id": "admin",
            "project_id": "admin",
            "roles": ["admin", "manager", "member", "reader"],
        }
        write_yaml(tokens, {"tokens": {secrets.token_hex(32): admin}})
    # The operator may have edited the tokens, or moved the API, meanwhile.
    for token, user in yamlfile.load(
        str(tokens), TokenFile, secret=True
    ).tokens.items():
        if "admin" in user.roles:
            auth = {"endpoint": endpoint, "token": token}
            cloud = {"auth_type": "admin_token", "auth": auth}
            write_yaml(clouds, {"clouds": {"channel": cloud}})
            return


def write_yaml(path: pathlib.Path, content: object) -> None:
    """Replace a file in one step, readable by its owner alone."""
    state_dir.replace(path, yaml.safe_dump(content, sort_keys=False).encode())
