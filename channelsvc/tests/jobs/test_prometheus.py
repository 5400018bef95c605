"""Prometheus in two tenants writes to one Prometheus."""

import requests

from channelsvc.tests.jobs import base

RECEIVER = "http://127.0.0.1:9091"


class RemoteWriteTest(base.JobTestCase):
    def start_receiver(self):
        return self.launch(
            "receiver",
            "prometheus",
            "--config.file=/dev/null",
            f"--storage.tsdb.path={self.directory}/received",
            "--web.listen-address=127.0.0.1:9091",
            "--web.enable-remote-write-receiver",
            ready=lambda: requests.get(f"{RECEIVER}/-/ready", timeout=60).ok,
        )

    def start_sender(self, guest, name, claimed):
        home = self.directory / name
        config = self.configure(
            "prometheus.yml", home, name=name, host=base.HOST, claimed=claimed
        )
        command = guest.command(
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={home}/data",
            "--web.listen-address=127.0.0.1:9090",
        )
        self.launch(name, *command)

    def senders(self):
        answer = requests.get(
            f"{RECEIVER}/api/v1/query", {"query": "up == 1"}, timeout=60
        )
        series = answer.json()["data"]["result"]
        return {each["metric"]["guest"] for each in series}

    def pushes(self):
        lines = (self.directory / "requests").read_text().splitlines()
        return {tuple(line.split()[:4]) for line in lines}

    def test_each_push_names_its_tenant_and_guests_cannot_query(self):
        servers = self.start_receiver(), self.serve_nginx(9090, "gateway.conf")
        channel = self.offer("prometheus-remote-write")
        for network in self.networks:
            self.bind(channel, network)
        for server in servers:
            server.wait()

        self.start_sender(self.alice, "alice", claimed="bob")
        self.start_sender(self.bob, "bob", claimed="admin")
        self.await_true(
            lambda: self.senders() == {"alice", "bob"}, "samples from both"
        )
        for method, path in (
            ("GET", "/api/v1/query?query=up"),
            ("POST", "/api/v1/query?query=up"),
            ("POST", "/api/v1/read"),
            ("GET", "/federate?match[]=up"),
            ("POST", "/api/v1/write/../query?query=up"),
        ):
            status = self.status_of(self.alice, 9090, method, path)
            self.assertEqual(403, status, path)

        self.await_true(lambda: len(self.pushes()) > 1, "records of both")
        self.assertEqual(
            {
                (self.alice.instance_id, "alice", "POST", "/api/v1/write"),
                (self.bob.instance_id, "bob", "POST", "/api/v1/write"),
            },
            self.pushes(),
        )
