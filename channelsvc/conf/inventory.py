"""Options of the [inventory] group."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "driver",
        default="neutron",
        choices=[
            ("neutron", "Neutron, with Nova to confirm instance ids."),
            ("static", "A YAML file."),
        ],
        help="Where networks and their ports come from.",
    ),
    cfg.StrOpt(
        "file",
        help="The file of the static driver. It is read again when it "
        "changes, and every conductor needs the same content.",
    ),
    cfg.ListOpt(
        "trusted_projects",
        default=[],
        help="Ids of the operator's own projects. On their networks, a port "
        "of another project is named to backends. A network's owner can pose "
        "as anyone on it, so never list a tenant. A rule may take aliases "
        "from the metadata of their servers, so the API needs this too.",
    ),
    cfg.IntOpt(
        "poll_interval",
        default=10,
        min=1,
        help="Seconds between looks for changes in Neutron's networks, in "
        "the ports of each network that has a binding, and in the servers "
        "that rules name.",
    ),
    cfg.IntOpt(
        "audit_rate",
        default=200,
        min=1,
        help="Ports a second that the conductors together read from networks "
        "that have a binding, whether or not they seem to have changed. If "
        "that covers all of them in a poll_interval, each poll reads them "
        "all. Otherwise they take turns, and the rest are read when a port's "
        "revision changes.",
    ),
    cfg.IntOpt(
        "changed_since_margin",
        default=120,
        min=0,
        help="Seconds that a poll looks back beyond the previous one, when "
        "Neutron lets it ask for the ports that changed. Half is for clocks: "
        "a poll does not ask while Neutron's lag by more. The other half must "
        "exceed Neutron's longest transaction, plus the lag of its database "
        "replicas. With 0, polls never ask, and depend on no clock.",
    ),
    cfg.IntOpt(
        "idle_poll_interval",
        default=600,
        min=1,
        help="Seconds between reads of the ports of each network that has "
        "no binding.",
    ),
    cfg.StrOpt(
        "notification_topic",
        help="A topic that Neutron sends notifications to for this service "
        "alone, such as channelsvc_notifications. With it, changes arrive at "
        "once and not at the next poll. Never share a topic: each message "
        "reaches only one of its consumers.",
    ),
    cfg.BoolOpt(
        "rely_on_notifications",
        default=False,
        help="Where Neutron refuses changed_since, do not list every port's "
        "revision at each poll while probes prove that notifications arrive. "
        "That spares Neutron in a large cloud, but an update whose one "
        "notification is lost is then found only by the audit. It needs "
        "notification_topic, and the same value on every conductor.",
    ),
    cfg.StrOpt(
        "notification_transport_url",
        secret=True,
        help="The bus that Neutron sends notifications to. When unset, "
        "[DEFAULT] transport_url.",
    ),
    cfg.StrOpt(
        "notification_exchange",
        default="neutron",
        help="Neutron's control_exchange.",
    ),
]
