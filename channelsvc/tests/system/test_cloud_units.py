"""install/cloud.rst, followed under a real systemd."""

from channelsvc.tests import base, servers
from channelsvc.tests.system import guide, traffic


class CloudUnitsTest(base.SealedTestCase):
    TIMEOUT = 1200

    def test_the_life_of_a_host(self):
        network = self.make_network()
        guest = network.add_guest("10.0.0.10")
        backends = self.useFixture(traffic.Backends())
        database = self.useFixture(servers.MariaDB())
        broker = self.useFixture(servers.StrictRabbitMQ())
        host = self.useFixture(guide.CloudHost(database, broker, [network]))
        host.install()
        host.configure()
        host.start()
        for protocol in traffic.PORTS:
            backends.offer(host, network, protocol)
        held = self.useFixture(traffic.Connections(guest))
        host.run("systemctl reload channelsvc-relay")
        held.check()
