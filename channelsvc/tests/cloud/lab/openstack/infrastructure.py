"""The broker, the database and the token cache that every service shares."""

import json

from channelsvc.tests import servers
from channelsvc.tests.cloud.lab import layout, releases
from channelsvc.tests.cloud.lab.openstack import accounts

DATABASE = servers.MariaDB(
    layout.CONTROLLER_ADDRESS, directory=layout.STATE / "mariadb"
)
MEMCACHED = servers.Memcached(layout.CONTROLLER_ADDRESS, directory=layout.LOG)


def broker() -> servers.RabbitMQ:
    strict = releases.current().like_kolla
    server = servers.StrictRabbitMQ if strict else servers.RabbitMQ
    return server(
        layout.CONTROLLER_ADDRESS, directory=layout.STATE / "rabbitmq"
    )


def amqp_url() -> str:
    """Return the broker's URL in the form that kombu takes."""
    return broker().url.replace("rabbit:", "amqp:")


def _listed(kind: str, *columns: str) -> dict[str, accounts.Json]:
    shown = broker().control(
        f"list_{kind}", "name", *columns, "--formatter=json"
    )
    return {row["name"]: row for row in json.loads(shown)}


def queues() -> dict[str, accounts.Json]:
    return _listed("queues", "type", "durable", "consumers")


def exchanges() -> dict[str, accounts.Json]:
    return _listed("exchanges", "durable")


def have_consumers(*names: str) -> bool:
    """Tell whether the RPC servers behind these queues have started."""
    found = queues() if names else {}
    return all(found.get(name, {}).get("consumers") for name in names)
