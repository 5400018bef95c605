"""The broker and the database server that every service shares."""

from channelsvc.tests import servers
from channelsvc.tests.cloud.lab import layout

BROKER = servers.RabbitMQ(
    layout.CONTROLLER_ADDRESS, directory=layout.STATE / "rabbitmq"
)
DATABASE = servers.MariaDB(
    layout.CONTROLLER_ADDRESS, directory=layout.STATE / "mariadb"
)


def has_queues(*names: str) -> bool:
    """Tell whether the RPC servers behind these queues have started."""
    return not names or set(names) <= set(
        BROKER.control("list_queues", "name").split()
    )
