"""What a host is asked about a channel's connections: the wire format."""

from pydantic import Field

from channelsvc.model.base import Model
from channelsvc.model.intent.kinds import Backend

_CENTURY = 100 * 365 * 86400


class Question(Model):
    """The filters narrow the list, and never the servers' counts."""

    channel_id: str
    #: The most connections to list.
    limit: int = 0
    project_id: str | None = None
    network_id: str | None = None
    instance_id: str | None = None
    #: A backend's name, or one of its addresses.
    backend: str | None = None
    backend_port: int | None = None


class Connection(Model):
    """An open TCP connection, UDP flow or guest RPC link."""

    transport: str = Field(
        description="tcp, udp or, for guest RPC without a network, the link."
    )
    binding_id: str = Field(description="The binding that carries it.")
    network_id: str | None = Field(None, description="The guest's network.")
    project_id: str | None = Field(
        None, description="The guest's project, if it is identified so far."
    )
    port_id: str | None = Field(None, description="Its port, likewise.")
    instance_id: str | None = Field(None, description="Its server, likewise.")
    source: str | None = Field(
        None,
        description="The guest's address; if inbound, the proxy's, "
        "which only admins are shown.",
    )
    source_port: int | None = Field(None, description="The port there.")
    destination: str | None = Field(None, description="The address dialled.")
    destination_port: int | None = Field(None, description="The port dialled.")
    backend: str | None = Field(
        None,
        description="The backend's host or port_id, or its address if it is "
        "no longer the channel's. Null for HTTP between requests.",
    )
    backend_address: str | None = Field(None, description="Its address.")
    backend_port: int | None = Field(None, description="Its port.")
    user_id: str | None = Field(
        None, description="The user that opened an inbound connection."
    )
    seconds: float | None = Field(
        None, ge=0, le=_CENTURY, description="How long it is open."
    )
    idle_seconds: float | None = Field(
        None, description="How long it has carried nothing."
    )
    bytes_from_guest: int | None = Field(None, description="Bytes so far.")
    bytes_to_guest: int | None = Field(None, description="Bytes so far.")


class Server(Model):
    """One address and port that a host connects to."""

    #: The backends that lead there now. With none, its address or port's id.
    names: list[str] = Field(min_length=1)
    #: Its name is a Neutron port's id.
    is_port: bool = False
    #: None stands for every port that guests dial.
    port: int | None = None
    #: For an http channel, the requests under way.
    connections: int = Field(default=0, ge=0)
    #: The data plane may give it new ones.
    undrained: bool = False

    def serves(self, backend: Backend) -> bool:
        """Tell whether it is, or may be, one of a backend's."""
        any_port = None in (self.port, backend.port)
        return backend.name in self.names and (
            any_port or self.port == backend.port
        )


class Answer(Model):
    """A channel's connections on one host."""

    #: Why the host cannot tell. It names no host, and all else is then empty.
    fault: str = ""
    connections: list[Connection] = []
    #: How many pass the filters, listed or not.
    matching: int = Field(default=0, ge=0)
    servers: list[Server] = []
