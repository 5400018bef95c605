"""Options of the [quota] group."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.IntOpt(
        "channels",
        default=50,
        min=-1,
        help="The most channels that a project may own, unless it has a "
        "quota of its own. -1 means no limit.",
    ),
    cfg.IntOpt(
        "bindings",
        default=500,
        min=-1,
        help="The most bindings that a project's networks may have, unless "
        "it has a quota of its own. Those that rules make are not counted. "
        "-1 means no limit.",
    ),
]
