"""The Neutron inventory over real SQL, talking HTTP to the stand-in."""

import fixtures

from channelsvc.inventory import nova
from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.neutron_api import NeutronApi
from channelsvc.tests import stand_in
from channelsvc.tests.unit.conductor import base


class CloudTestCase(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.useFixture(
            fixtures.MonkeyPatch("channelsvc.inventory.nova.WAIT_SECONDS", 60)
        )
        self.cloud = self.useFixture(stand_in.Cloud())
        self.cloud.clock = self.clock
        self.cloud.configure(self.conf)
        self.restart()

    def restart(self):
        """Forget all that a conductor holds in memory."""
        self.api = NeutronApi(self.conf, self.clock)
        servers = nova.Servers.configured(self.conf, self.clock)
        self.use(NeutronInventory(self.api, servers, ["operator"], self.clock))

    def read(self, network_id):
        self.sync.copy([network_id])
        return self.stored(network_id)
