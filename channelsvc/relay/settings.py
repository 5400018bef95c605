"""The relay's options; ``conf/relay.py`` has their help."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The relay's configuration, with its defaults."""

    state_path: str
    user: str = "nobody"
    agent_user: str | None = None
    workers: int = 2
    worker_timeout: int = 8
    connections_per_guest: int = 1024
    connections_per_network: int = 8192
    connection_rate_per_guest: int = 10_000
    datagram_rate_per_guest: int = 100_000
    max_descriptors: int = 262_144
    max_flows: int = 16_384
    max_buffer_mib: int = 1024
    socket_buffer_kib: int = 1024
    connect_timeout: float = 4.0
    hold_timeout: float = 2.0
    access_log: str | None = None
    open_log: str | None = None
