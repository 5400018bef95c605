"""Options of the [DEFAULT] group."""

import socket

from oslo_config import cfg

GROUP = "DEFAULT"

OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "host",
        default=socket.gethostname(),
        sample_default="<the host name>",
        help="The name of this host. For an agent it must be the name that "
        "Neutron's agents use here.",
    ),
    cfg.StrOpt(
        "state_path",
        default="/var/lib/channelsvc",
        help="The directory for everything that this host writes: sockets, "
        "pid files, the saved plan and the Fernet keys.",
    ),
]
