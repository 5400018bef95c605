"""Options of the [agent] group."""

from oslo_config import cfg

from channelsvc.host import ticket

OPTS: list[cfg.Opt] = [
    cfg.BoolOpt(
        "gateway",
        default=False,
        help="Offer to hold the Neutron ports of bindings in port mode. The "
        "host must run Open vSwitch under Neutron's agent or ovn-controller.",
    ),
    cfg.BoolOpt(
        "serve_metadata",
        default=False,
        help="On an OVN compute host, plug the metadata port of each bound "
        "network that has a guest here, so that Neutron's metadata agent is "
        "not needed. A network for which Neutron has a namespace on this "
        "host is left to Neutron. [DEFAULT] host must be the name that "
        "Neutron binds ports to.",
    ),
    cfg.BoolOpt(
        "catalogue",
        default=True,
        help="Let guests list the channels that are open to them, on TCP "
        "port 9797 of the link-local address.",
    ),
    cfg.BoolOpt(
        "spawn",
        default=False,
        help="Start the data plane's processes when they are absent, and "
        "again when they crash. They outlive the agent. Leave it off where "
        "each has a systemd unit or a container of its own.",
    ),
    cfg.StrOpt(
        "spawn_user",
        default="nobody",
        help="The user that spawned processes run as, with no capabilities.",
    ),
    cfg.IPOpt(
        "tunnel_host",
        sample_default="192.0.2.11",
        help="This host's address on the management network, where its relay "
        "takes tunnels into guests from the proxies and from other hosts. "
        "When unset, the host serves no inbound channel, and no backend that "
        "is a Neutron port is reached through it. The standalone's default "
        "is 127.0.0.1.",
    ),
    cfg.PortOpt(
        "tunnel_port",
        default=ticket.DEFAULT_PORT,
        help="The TCP port of the tunnel listener. 0 takes any free port, "
        "which is the standalone's default.",
    ),
    cfg.IntOpt(
        "hang_timeout",
        default=15,
        min=1,
        help="Seconds for which the relay, HAProxy or the bridge may neither "
        "answer nor run before the agent kills it, so that it is started "
        "again. One that is busy, or waits for a CPU or a disk, gets eight "
        "times as long. Keep it above [relay] worker_timeout.",
    ),
    cfg.IntOpt(
        "report_interval",
        default=10,
        min=1,
        max=3600,
        help="Seconds between heartbeats, which also carry usage and backend "
        "health. A change of status is reported at once, and operating "
        "statuses are sampled five times in each interval. Except on a "
        "gateway, usage and health are sent less often in a large cloud: "
        "one second apart for every 25 hosts that a conductor has.",
    ),
    cfg.IntOpt(
        "resync_interval",
        default=60,
        min=1,
        help="Seconds between checks of the whole plan with a conductor. It "
        "bounds how long a change waits when its hint was lost.",
    ),
    cfg.IntOpt(
        "resolve_interval",
        default=30,
        min=1,
        help="Seconds between look-ups of each backend's name.",
    ),
    cfg.StrOpt(
        "integration_bridge",
        default="br-int",
        help="The Open vSwitch bridge that the agent plugs ports into.",
    ),
    cfg.StrOpt(
        "ovsdb_connection",
        sample_default="unix:/run/openvswitch/db.sock",
        help="How the agent reaches the local Open vSwitch database. When "
        "unset, ovs-vsctl uses its own default.",
    ),
]
