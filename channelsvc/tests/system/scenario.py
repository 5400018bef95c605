"""The steps that the tests of the cloud's and the standalone's units share."""

import gzip
import json
import socket

from channelsvc.sandbox import waiting
from channelsvc.tests import base, daemon, servers
from channelsvc.tests.system import guide, held_traffic, traffic

ACCESS_LOG = "/var/log/channelsvc/access.json"


class UnitsTestCase(base.SealedTestCase):
    """A guest whose HTTP, TCP and UDP traffic must survive every step."""

    TIMEOUT = 1500

    def setUp(self):
        super().setUp()
        self.network = self.make_network()
        self.guest = self.network.add_guest("10.0.0.10")
        self.backends = self.useFixture(traffic.Backends())
        self._ports = iter(range(7000, 7100))

    def make_cloud_host(self):
        """Return an empty host, beside a database and a broker."""
        database = self.useFixture(servers.MariaDB())
        broker = self.useFixture(servers.StrictRabbitMQ())
        # The fixture has the guide's account already.
        broker.control("delete_user", "channelsvc")
        return self.useFixture(
            guide.CloudHost(database, broker, [self.network])
        )

    def start_cloud_host(self, host):
        host.install()
        host.on_broker(host.file("rabbitmq.sh"))
        host.configure()
        host.start()
        host.run("systemctl enable --now channelsvc-bridge")

    def hold_traffic(self, host):
        self.host = host
        self.held = self.useFixture(
            held_traffic.HeldTraffic(host, self.backends, self.network)
        )

    def check_serving(self):
        """A new HTTP channel, which reloads HAProxy, is served too."""
        port = next(self._ports)
        self.backends.offer(self.host, self.network, "http", port)
        seen = held_traffic.request(self.guest, port)
        self.assertIn(self.guest.port_id, seen.values())
        self.held.check()

    def kill(self, *units):
        """Kill their main processes, and wait for systemd to start others."""
        host = self.host
        killed = {unit: host.show(unit, "MainPID") for unit in units}
        host.run(f"kill -KILL {' '.join(killed.values())}")
        self.held.check()
        waiting.until(
            lambda: all(
                host.show(unit, "MainPID") not in (pid, "0")
                and host.show(unit, "ActiveState") == "active"
                for unit, pid in killed.items()
            ),
            f"systemd to start {units} again",
            daemon.PATIENCE,
        )

    def reinstall_units(self):
        """It keeps the configuration, and systemd reads the units again."""
        listing = "ls -l /etc/channelsvc; cat /etc/channelsvc/*.conf"
        before = self.host.run(listing)
        self.host.type(self.host.file("units.sh"))
        self.assertEqual(before, self.host.run(listing))
        stale = self.host.show("'channelsvc-*'", "NeedDaemonReload")
        self.assertEqual({"no"}, set(stale.split()))
        self.check_serving()

    def record_of_a_connection(self, port):
        """Connect and hang up, and return the relay's access record."""
        with self.guest.connect(port, timeout=daemon.PATIENCE) as connection:
            source = connection.getsockname()[1]
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(4096):
                pass

        def find():
            for record in self._records():
                ports = record["source_port"], record["destination_port"]
                if ports == (source, port):
                    return record
            return None

        return waiting.until(find, "its access record", daemon.PATIENCE)

    def rotate_logs(self):
        """Earlier records are in the archive, and later ones in the file."""
        host, port = self.host, traffic.PORTS["tcp"]
        earlier = self.record_of_a_connection(port)
        said = host.run("logrotate --force /etc/logrotate.d/channelsvc")
        self.assertEqual("", said)
        with gzip.open(host.path(f"{ACCESS_LOG}.1.gz")) as archive:
            self.assertIn(earlier, map(json.loads, archive))
        self.record_of_a_connection(port)
        self.assertNotIn(earlier, self._records())

    def _records(self):
        text = self.host.path(ACCESS_LOG).read_text()
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def check_no_traceback(self):
        self.assertNotIn("Traceback", self.host.journal())
        logs = "/var/lib/channelsvc/*/*.log*"
        self.assertNotIn(
            "Traceback",
            self.host.run(f"shopt -s nullglob; zcat -f {logs}"),
        )
