"""An Open vSwitch with nothing of Neutron's, for an agent to plug into."""

from channelsvc.sandbox import seal
from channelsvc.tests import daemon


def servers(directory, *options):
    """Return its two processes, to start in order.

    ``OVS_RUNDIR`` must name the directory. ``options`` are for ovs-vswitchd.
    """
    seal.require()
    database = directory / "conf.db"
    daemon.run("ovsdb-tool", "create", database)
    return [
        daemon.Daemon(
            name,
            [name, "-vsyslog:off", *arguments],
            directory,
            ready=lambda: daemon.succeeds("ovs-vsctl", "--no-wait", "init"),
        )
        for name, *arguments in (
            ("ovsdb-server", database, f"--remote=punix:{directory}/db.sock"),
            ("ovs-vswitchd", "--disable-system", *options),
        )
    ]


def vsctl(words):
    return daemon.run("ovs-vsctl", *words.split())


def add_integration_bridge():
    vsctl("add-br br-int -- set Bridge br-int datapath_type=netdev")
