"""Two conductors share a stock Neutron's networks, as in a large cloud."""

import collections
import time

from channelsvc import conf as options
from channelsvc.conductor.sync.share import Share
from channelsvc.db.engine import Database
from channelsvc.db.observed import members, networks
from channelsvc.sandbox import waiting
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import infrastructure
from channelsvc.tests.cloud.lab.workloads import tenants

# With this audit, a share of two networks is too large to read whole.
LARGE = """
[inventory]
rely_on_notifications = true
poll_interval = 1
audit_rate = 1
"""


class SharedPollingTest(base.CloudTestCase):
    def setUp(self):
        super().setUp()
        conductors = self.stop("channelsvc-conductor")
        for each in conductors:
            self.addCleanup(each.stop)
        for host in hosts.ALL:
            path = host.root / "etc/channelsvc/channelsvc.conf"
            self.addCleanup(path.write_text, path.read_text())
            path.write_text(path.read_text() + LARGE)
        self.start(conductors)
        conf = options.new()
        conf(["--config-file=/etc/channelsvc/channelsvc.conf"])
        self.database = Database(conf)
        self.addCleanup(self.database.close)

    def states(self):
        with self.database.reading() as connection:
            running = members.every(connection)
        return {x.name: x.state for x in running if x.expires_at > time.time()}

    def stored_mtus(self, network_ids):
        with self.database.reading() as connection:
            found = networks.get_many(connection, network_ids)
        return {each.mtu for each in found.values()}

    def test_they_rely_on_notifications_and_one_covers_for_the_other(self):
        waiting.until(lambda: len(self.states()) == 2, "both to join", 120)
        names = frozenset(self.states())
        channel, ids, owned = self.web_channel(), [], collections.Counter()
        while min(owned[name] for name in names) < 2:
            network = tenants.Network(self.alice, dhcp=False)
            self.bind(channel, network, status=None)
            ids.append(network.id)
            owned.update(x for x in names if ids[-1] in Share(x, names, False))
        waiting.until(
            lambda: self.states() == dict.fromkeys(names, "notifications"),
            "both to rely on notifications",
            120,
        )
        self.assertEqual([], self.admin.network.get("/ports?device_owner="))

        # Not `self.kill`, which would start it only to be stopped again.
        cloud.services()[hosts.GATEWAY.name_for("channelsvc-conductor")].kill()
        # This spares the wait for its leases. The survivor renews its own.
        infrastructure.DATABASE.execute(
            "update channelsvc.leases set expires_at = 0"
        )
        # Neither a notification nor a revision tells of this, so each network
        # must be read by the conductor whose share it is.
        infrastructure.DATABASE.execute(
            "update neutron.networks set mtu = 1300"
        )
        waiting.until(
            lambda: (
                self.stored_mtus(ids) == {1300} and len(self.states()) == 1
            ),
            "the survivor to read every network",
            120,
        )
