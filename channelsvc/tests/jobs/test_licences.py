"""Stand-ins for the traffic of KMS and FlexLM, which are proprietary."""

import json
import os
import pathlib
import select

import fixtures

from channelsvc.tests import daemon
from channelsvc.tests.jobs import base


class KmsTest(base.JobTestCase):
    def setUp(self):
        # The relay writes here once it has given up root.
        logs = self.useFixture(fixtures.TempDir()).path
        os.chmod(logs, 0o777)
        self.records = pathlib.Path(logs, "access.json")
        self.CONFIG = f"[relay]\naccess_log = {self.records}\n"
        super().setUp()

    def admissions(self):
        lines = self.records.read_text().splitlines()
        return {
            (record["instance_id"], record["admitted"])
            for record in map(json.loads, lines)
        }

    def test_only_listed_guests_activate_and_each_leaves_a_record(self):
        unlicensed = self.blue.add_guest("10.0.0.11")
        self.publish(self.make_network("marker"))
        host = self.tcp_server("127.0.0.1", 1688)
        self.bind(self.offer("kms"), self.blue, port_ids=[self.alice.port_id])

        with self.assertRaisesRegex(ConnectionError, "reset"):
            self.connect(unlicensed, 1688).recv(1)
        client = self.connect(self.alice, 1688)
        # An RPC bind and its answer, then a request and its answer.
        client.sendall(opening := os.urandom(72))
        server = self.accept(host)
        self.assertEqual(opening, server.recv(1000))
        self.assert_carried(server, client, os.urandom(60))
        self.assert_carried(client, server, os.urandom(292))
        self.assert_carried(server, client, os.urandom(300))
        client.close()
        self.assert_cut_off(server)
        server.close()

        self.await_true(lambda: len(self.admissions()) > 1, "two records")
        self.assertEqual(
            {(self.alice.instance_id, True), (unlicensed.instance_id, False)},
            self.admissions(),
        )


class FlexLmTest(base.JobTestCase):
    HOSTS = "127.0.0.2", "127.0.0.3", "127.0.0.4"

    def setUp(self):
        super().setUp()
        self.servers = [
            self.tcp_server(host, port)
            for host in self.HOSTS
            for port in (27000, 27001)
        ]
        self.bind(self.offer("flexlm", *self.HOSTS), self.blue)

    def dial(self, port):
        """Return both ends of a new connection."""
        client = self.connect(self.alice, port)
        client.sendall(b"?")
        (server,), _, _ = select.select(self.servers, [], [], base.PATIENCE)
        accepted = self.accept(server)
        self.assertEqual(b"?", accepted.recv(1))
        return client, accepted

    def test_the_port_that_lmgrd_names_leads_to_the_same_server(self):
        hosts = set()
        for _ in self.HOSTS:
            client, lmgrd = self.dial(27000)
            lmgrd.sendall(b"27001")
            client, vendor = self.dial(int(client.recv(5)))
            self.assert_carried(vendor, client, os.urandom(147))
            host, port = lmgrd.getsockname()
            self.assertEqual(27000, port)
            self.assertEqual((host, 27001), vendor.getsockname())
            hosts.add(host)
        self.assertEqual(1, len(hosts))

    def test_an_idle_holder_is_probed_and_its_end_is_passed_on(self):
        client, vendor = self.dial(27001)
        sockets = self.blue.site.command("ss", "-Htno", "sport = :27001")
        self.await_true(
            lambda: "keepalive" in daemon.run(*sockets), "a keep-alive timer"
        )

        self.assert_carried(client, vendor, b"heartbeat")
        client.close()

        self.assert_cut_off(vendor)
