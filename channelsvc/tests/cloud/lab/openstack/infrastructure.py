"""The broker, the database and the token cache that every service shares."""

from collections.abc import Iterator
import contextlib
import json

import amqp
import kombu

from channelsvc.broker import passive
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


@contextlib.contextmanager
def channel() -> Iterator[amqp.Channel]:
    with kombu.Connection(amqp_url()) as connection:
        yield connection.channel()


def queues() -> dict[str, accounts.Json]:
    """Return the type and the number of consumers of every queue."""
    shown = broker().control(
        "list_queues", "name", "type", "consumers", "--formatter=json"
    )
    return {row["name"]: row for row in json.loads(shown)}


def have_consumers(*names: str) -> bool:
    """Tell whether the RPC servers behind these queues have started."""
    if not names:
        return True
    with channel() as opened:
        return all(passive.has_consumer(opened, name) for name in names)
