"""The messages by which the agent lists a channel's open connections."""

from dataclasses import dataclass

from channelsvc.host import codec


@dataclass(frozen=True, slots=True)
class Server:
    """Where a backend's connections go."""

    address: str
    #: None stands for every port that guests dial.
    port: int | None = None
    #: The Neutron port of a port backend.
    port_id: str | None = None


@codec.message("GetConnections", strict=True)
class GetConnections:
    """Asks for ``Connections``. The filters do not narrow its ``counts``."""

    channel_id: str
    #: The most to list.
    limit: int = 0
    project_id: str | None = None
    network_id: str | None = None
    instance_id: str | None = None
    #: Only those to a server with one of these addresses or Neutron ports.
    servers: tuple[str, ...] | None = None
    server_port: int | None = None
    #: Only those that HAProxy knows by these names.
    names: tuple[str, ...] | None = None

    def wants(self, server: Server) -> bool:
        """Tell whether a server passes ``servers`` and ``server_port``."""
        name = server.port_id or server.address
        if self.servers is not None and name not in self.servers:
            return False
        return self.server_port is None or server.port in (
            None,
            self.server_port,
        )


@dataclass(frozen=True, slots=True)
class Connection:
    """An admitted connection or flow. The ids are the guest's, or empty."""

    transport: str
    binding_id: str
    network_id: str
    project_id: str
    port_id: str
    instance_id: str
    source: str
    source_port: int
    destination: str
    destination_port: int
    seconds: float
    idle_seconds: float
    bytes_from_guest: int
    bytes_to_guest: int
    #: None where HAProxy, the bridge or a guest is at the other end.
    server: Server | None = None
    #: What HAProxy knows it by.
    name: str | None = None
    #: The Keystone user that opened an inbound connection.
    user_id: str | None = None


@dataclass(frozen=True, slots=True)
class Count:
    server: Server
    connections: int


@codec.message("Connections")
class Connections:
    """Answers ``GetConnections``."""

    listed: tuple[Connection, ...] = ()
    #: How many pass the filters, listed or not.
    matching: int = 0
    #: A server may come once for each worker.
    counts: tuple[Count, ...] = ()
    #: The servers that may get new connections.
    undrained: tuple[Server, ...] = ()
