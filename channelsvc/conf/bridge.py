"""Options of the [bridge] group, and of each [bus:NAME] section."""

from oslo_config import cfg

BUS_PREFIX = "bus:"
SAMPLE_BUS = cfg.OptGroup(
    f"{BUS_PREFIX}name",  # The generator puts it in lower case anyway.
    help="A broker that rpc channels may use. Write one such section for "
    "each broker, with the name that channels give as their bus.",
)

OPTS: list[cfg.Opt] = [
    cfg.IntOpt(
        "max_message_bytes",
        default=2**20,
        min=2**16,
        max=2**26,
        help="The largest message of any kind that a guest may send.",
    ),
    cfg.IntOpt(
        "max_message_depth",
        default=32,
        min=4,
        max=256,
        help="How deeply lists and dictionaries may nest in what a guest "
        "sends, its envelope included.",
    ),
    cfg.IntOpt(
        "rate_per_guest",
        default=100,
        min=1,
        help="Messages a second from one guest, not counting its replies, "
        "where the channel sets no limit. A faster guest is slowed down.",
    ),
    cfg.IntOpt(
        "bytes_per_second_per_guest",
        default=4 * 2**20,
        min=1,
        help="Bytes a second that are read from one guest, where the channel "
        "sets no limit.",
    ),
    cfg.IntOpt(
        "guest_timeout",
        default=60,
        min=1,
        max=600,
        help="Seconds that a guest may be silent, or leave its messages "
        "unread. Then its calls fail and its casts go back to their queue.",
    ),
    cfg.IntOpt(
        "calls_per_guest",
        default=16,
        min=1,
        help="How many calls from one guest may await their answers. The "
        "guest holds back any more.",
    ),
    cfg.IntOpt(
        "max_call_seconds",
        default=600,
        min=1,
        max=86400,
        help="The longest that a guest's call awaits its answer, whatever "
        "time-out the guest asks for. An unanswered call counts against "
        "calls_per_guest for a minute at least, or for this long if that is "
        "less.",
    ),
    cfg.IntOpt(
        "max_answer_bytes",
        default=4 * 2**20,
        min=2**16,
        max=2**26,
        help="The largest answer to a guest's call. A call with a larger one "
        "fails.",
    ),
    cfg.StrOpt(
        "user",
        default="nobody",
        help="The user that a bridge started as root becomes. With [agent] "
        "spawn, it becomes [agent] spawn_user instead.",
    ),
    cfg.StrOpt(
        "agent_user",
        help="The user that the agent runs as. The control socket admits "
        "only this user, root and the user that started the bridge.",
    ),
    cfg.StrOpt(
        "relay_user",
        help="The user that the relay runs as, which is trusted to identify "
        "guests. When unset, [agent] spawn_user if [agent] spawn is on. Root "
        "and the user that started the bridge are also trusted.",
    ),
]

BUS_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "transport_url",
        secret=True,
        help="The broker, as for [DEFAULT] transport_url. Its query can "
        "override [oslo_messaging_rabbit] options for this bus alone.",
    ),
    cfg.ListOpt(
        "exchanges",
        default=[],
        help="The exchanges on it that rpc channels may use.",
    ),
]


def bus_groups(conf: cfg.ConfigOpts) -> list[str]:
    """Register the [bus:NAME] sections, and return their full names."""
    sections = {*conf.list_all_sections(), *conf}
    groups = sorted(name for name in sections if name.startswith(BUS_PREFIX))
    for group in groups:
        conf.register_opts(BUS_OPTS, group)
    # A copy of the sample file has this heading, with nothing under it.
    return [
        group
        for group in groups
        if group != SAMPLE_BUS.name or any(conf[group].values())
    ]
