"""Options of the [haproxy] group."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "executable",
        default="haproxy",
        help="The HAProxy program, 2.6 or later: a path, or a name to look "
        "for in PATH and the sbin directories. The agent checks each "
        "configuration with it, so it must be the release that serves.",
    ),
    cfg.IntOpt(
        "threads",
        default=1,
        min=1,
        max=64,
        help="The threads that serve HTTP channels on this host.",
    ),
    cfg.IntOpt(
        "max_descriptors",
        default=131072,
        min=1024,
        help="The most file descriptors that HAProxy uses. A guest's "
        "connection takes two.",
    ),
    cfg.IntOpt(
        "socket_buffer_kib",
        default=256,
        min=128,
        max=65536,
        help="The size of each socket buffer of a connection to a backend, "
        "which a guest that stops reading can keep full. Raise it for "
        "distant backends. The kernel allows at most twice "
        "net.core.rmem_max and net.core.wmem_max.",
    ),
    cfg.IntOpt(
        "rate_per_guest",
        default=50000,
        min=1,
        max=2**31 - 1,
        help="The requests a second that one guest may make on a channel "
        "that sets no rate_per_guest of its own.",
    ),
    cfg.IntOpt(
        "header_timeout",
        default=10,
        min=1,
        max=3600,
        help="The seconds that a guest has to send a request's headers.",
    ),
    cfg.IntOpt(
        "connect_timeout",
        default=5,
        min=1,
        max=3600,
        help="The seconds to wait for a connection to one backend before "
        "trying the next.",
    ),
    cfg.IntOpt(
        "max_old_workers",
        default=128,
        min=1,
        help="Each change to an HTTP channel starts a new HAProxy worker, "
        "and the old one stays until its connections end. Past this many, "
        "the oldest that has only idle connections is ended, or else the "
        "oldest that is busy only with the channels that keep most workers. "
        "Each holds 5 MB or more.",
    ),
    cfg.StrOpt(
        "access_log",
        regex=r"^(-|/[\w./-]+|([0-9.]+|\[[0-9A-Fa-f:]+\]):[0-9]+)\Z",
        help="Where to send a JSON record of each HTTP request: - for "
        "HAProxy's standard error, the path of a syslog socket such as "
        "/dev/log, or the ADDRESS:PORT of a UDP syslog server. None are "
        "written when unset.",
    ),
]
