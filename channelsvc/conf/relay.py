"""Options of the [relay] group."""

from oslo_config import cfg

from channelsvc.relay.settings import Settings


def _count(
    name: str, help: str, min: int = 1, max: int | None = None
) -> cfg.Opt:
    """Return an integer option, with the default that ``Settings`` has."""
    default = getattr(Settings, name)
    return cfg.IntOpt(name, default=default, min=min, max=max, help=help)


OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "user",
        default=Settings.user,
        help="The user that a relay started as root becomes.",
    ),
    cfg.StrOpt(
        "agent_user",
        help="The user that the agent runs as. Root and the user that "
        "started the relay may always use its control socket.",
    ),
    _count(
        "workers",
        max=64,
        help="The number of processes that carry traffic. Each network is "
        "served by one of them, and each can use one core.",
    ),
    _count(
        "worker_timeout",
        help="Seconds for which a worker may neither answer nor run before "
        "it is replaced. One that is busy, or waits for a CPU or a disk, "
        "gets eight times as long.",
    ),
    _count(
        "connections_per_guest",
        help="The connections, and as many UDP flows, that a guest may have "
        "open to a channel that sets no such limit.",
    ),
    _count(
        "connections_per_network",
        help="The connections, and as many UDP flows, that a network may "
        "have open to a channel that sets no such limit.",
    ),
    _count(
        "connection_rate_per_guest",
        help="The connections and UDP flows that a guest may open each "
        "second to a channel that sets no rate.",
    ),
    _count(
        "datagram_rate_per_guest",
        help="The datagrams that a guest may send each second to a channel "
        "that sets no rate.",
    ),
    _count(
        "max_descriptors",
        min=64,
        help="The file descriptors that traffic may use on this host, shared "
        "evenly among the workers. A connection takes two; a UDP flow and a "
        "listener take one. A worker's RLIMIT_NOFILE applies too.",
    ),
    _count(
        "max_flows",
        min=64,
        help="The UDP flows that may be open on this host, shared evenly "
        "among the workers. Each takes a port, so keep it well below the "
        "size of net.ipv4.ip_local_port_range.",
    ),
    _count(
        "max_buffer_mib",
        help="The memory, in the kernel and in the relay, that connections "
        "may fill on this host, shared evenly among the workers. Above it, "
        "the guests that hold most have their fullest connections reset.",
    ),
    _count(
        "socket_buffer_kib",
        min=128,
        max=65536,
        help="The size of each socket buffer of a busy connection. Raise it "
        "for distant backends. A few fast connections get eight times as "
        "much. The kernel allows at most twice "
        "net.core.rmem_max and net.core.wmem_max.",
    ),
    cfg.FloatOpt(
        "connect_timeout",
        default=Settings.connect_timeout,
        min=0.1,
        help="Seconds to wait for a TCP backend before trying the next.",
    ),
    cfg.FloatOpt(
        "hold_timeout",
        default=Settings.hold_timeout,
        min=0.1,
        max=10,
        help="Seconds for which an unknown caller waits while the agent asks "
        "for a refresh of its network.",
    ),
    cfg.StrOpt(
        "access_log",
        help="A file or FIFO that gets a JSON line for each connection and "
        "UDP flow, or - for standard error. By default there is none.",
    ),
    cfg.StrOpt(
        "open_log",
        help="Like access_log, for a JSON line when each connection and UDP "
        "flow opens. It may name the same file, if whatever reads that can "
        "skip the lines with an event key.",
    ),
]
