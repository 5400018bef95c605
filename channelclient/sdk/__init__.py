"""``conn.channel``: the channel service in openstacksdk."""

from openstack import connection, service_description

from channelclient import transport
from channelclient.sdk.proxy import Proxy


def register(conn: connection.Connection) -> None:
    """Add ``conn.channel``. It can be a cloud's ``vendor_hook``."""
    conn.add_service(
        service_description.ServiceDescription(
            transport.SERVICE_TYPE, supported_versions={"1": Proxy}
        )
    )
