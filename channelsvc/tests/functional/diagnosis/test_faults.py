"""Real faults are named, and the commands that are offered mend them."""

import contextlib
import json
import os
import signal
import socket
import subprocess

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import backends
from channelsvc.sandbox.topology import DEVICE
from channelsvc.tests import certificates
from channelsvc.tests.functional.diagnosis import base


class FaultTest(base.DiagnosisTestCase):
    """Each test tries several faults, since a service is slow to start."""

    CONFIG = "[agent]\nreport_interval = 2\nresolve_interval = 1\n"

    def unused_port(self):
        held = socket.socket()
        self.addCleanup(held.close)
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]

    def test_the_command_and_faults_on_the_host(self):
        channel = self.line_channel()
        binding = self.bind(channel, self.blue)
        self.await_hop(binding, "limits", "passed")
        command = "channel", "diagnose", channel["name"], self.blue.name
        done = self.service.openstack(
            "alice", *command, "--port", self.alice.port_id, "-f", "json"
        )
        self.assertEqual((0, ""), (done.returncode, done.stderr))
        self.assertEqual(
            {
                "route": "unchecked",
                "security_group": "unchecked",
                "backend_tls": "not_applicable",
            },
            {
                row["Hop"]: row["Result"]
                for row in json.loads(done.stdout)
                if row["Result"] != "passed"
            },
        )

        with self.blue.site.entered():
            squatter = socket.create_server((LINK_LOCAL_IPV4, 1689))
        self.addCleanup(squatter.close)
        self.edit(channel, ports=[1689])
        remedy = self.await_fault(binding, "listener", "already in use")
        done = self.service.openstack("alice", *command)
        self.assertEqual(1, done.returncode)
        self.assertIn("Failed at listener: on 1 host: TCP port", done.stderr)
        self.assertNotIn(remedy, done.stderr)
        done = self.service.openstack("admin", *command)
        self.assertIn(f"  {remedy}\n", done.stderr)
        self.assert_discreet(binding, "listener")
        self.mend(remedy, PORT=1690)
        self.await_hop(binding, "listener", "passed")

        address = f"{LINK_LOCAL_IPV4}/32 dev {DEVICE}"
        self.blue.site.ip(f"address delete {address}")
        self.await_fault(binding, "site", f"{LINK_LOCAL_IPV4}")
        self.blue.site.ip(f"address add {address}")
        self.await_hop(binding, "site", "passed")
        self.blue.delete_site()
        self.await_fault(binding, "site", "no host has a site")

        in_port_mode = self.bind(channel, self.red, "ERROR", mode="port")
        self.await_fault(in_port_mode, "site", "needs Neutron")

    def test_limits(self):
        for port, limit in enumerate(["guest", "network"], 1700):
            limits = {f"connections_per_{limit}": 1}
            channel = self.line_channel(port, limits=limits)
            binding = self.bind(channel, self.blue)
            other = self.bind(channel, self.red)
            self.await_hop(binding, "limits", "passed")
            self.say(self.connect(self.alice, port))
            with contextlib.suppress(ConnectionResetError):
                self.assert_cut_off(self.connect(self.alice, port))
            remedy = self.await_fault(binding, "limits", f"of a {limit}")
            # Wrong blame would pass by itself, since it lasts only a minute.
            self.await_hop(
                other, "limits", "passed", never=["failed", "warning"]
            )
            self.mend(remedy, MORE=5)
            self.await_hop(binding, "limits", "passed")
            self.say(self.connect(self.alice, port))

        web = self.web_channel(limits={"rate_per_guest": 1})
        binding = self.bind(web, self.blue)
        self.await_hop(binding, "limits", "passed")
        self.assertIn(503, [self.get(self.alice)[0] for _ in range(20)])
        remedy = self.await_fault(binding, "limits", "rate of a guest")
        self.assertIn("--rate-per-guest", remedy)
        self.await_hop(self.bind(web, self.red), "limits", "warning", "rate")

        sink = self.backend(backends.udp_backend)
        limits = {"bytes_per_second_per_guest": 1000}
        channel = self.channel(
            "udp", 8125, sink, limits=limits, proxy_protocol=True
        )
        binding = self.bind(channel, self.blue)
        self.await_hop(binding, "limits", "passed")
        flow = self.connect(self.alice, 8125, kind=socket.SOCK_DGRAM)
        for _ in range(200):
            flow.send(bytes(1000))
        self.await_fault(binding, "limits", "bandwidth")

        relay = self.pid_of("relay")
        os.kill(relay, signal.SIGSTOP)
        self.addCleanup(os.kill, relay, signal.SIGCONT)
        self.await_hop(other, "limits", "unchecked")

    def test_backends(self):
        live = self.backend(backends.http_backend)
        channel = self.channel("http", 8082, live)
        binding = self.bind(channel, self.blue)
        good = {"host": "127.0.0.1", "port": live.port}
        dead = {"host": "127.0.0.1", "port": self.unused_port()}

        self.edit(channel, backends=[{"host": "secret.invalid"}])
        self.await_fault(binding, "backend_name", "secret.invalid: its name")
        self.await_hop(binding, "backend_connection", "unchecked")
        self.assert_discreet(binding, "backend_name", "secret")
        self.edit(channel, backends=[{"host": "secret.invalid"}, good])
        self.await_hop(binding, "backend_name", "warning")

        self.edit(channel, backends=[dead, good])
        self.await_hop(binding, "backend_connection", "warning")
        self.edit(channel, backends=[dead])
        remedy = self.await_fault(
            binding, "backend_connection", f"{dead['port']}: connection refu"
        )
        self.assert_discreet(binding, "backend_connection", dead["port"])
        self.mend(remedy, **{"HOST:PORT": live.address})
        self.await_hop(binding, "backend_connection", "passed")

        # It accepts connections, and then says nothing that is HTTP.
        mute = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(mute.close)
        self.edit(
            channel,
            backends=[good | {"port": mute.getsockname()[1]}],
            health_check={"type": "http", "interval": 1},
        )
        self.await_fault(binding, "backend_connection", "marked as down")

        datagrams = self.backend(backends.udp_backend)
        binding = self.bind(self.channel("udp", 8125, datagrams), self.blue)
        self.await_hop(binding, "backend_connection", "unchecked", "UDP")
        datagrams.stop()
        self.connect(self.alice, 8125, kind=socket.SOCK_DGRAM).send(b"a:1|c")
        self.await_fault(binding, "backend_connection", "marked as down")

        self.check_the_guard()

    def check_the_guard(self):
        def delegate(cidr):
            body = {"quota": {"backend_cidrs": [cidr]}}
            self.api("PATCH", "/quotas/bob", body)

        address = "192.0.2.7"
        ip = ["ip", "address", "add", f"{address}/32", "dev", "lo"]
        subprocess.run(ip, check=True)
        self.addCleanup(subprocess.run, [*ip[:2], "delete", *ip[3:]])
        server = socket.create_server((address, 0))
        self.addCleanup(server.close)
        server.setblocking(False)
        delegate("192.0.2.0/24")
        backend = {"host": address, "port": server.getsockname()[1]}
        fields = {"name": "own", "protocol": "tcp", "ports": [22]}
        body = {"channel": fields | {"backends": [backend]}}
        channel = self.api("POST", "/channels", body, "bob")["channel"]
        delegate("198.51.100.0/24")
        binding = self.bind(channel, self.red, "ERROR")
        remedy = self.await_fault(
            binding, "backend_name", "not one that the channel", user="bob"
        )
        self.assertRaises(BlockingIOError, server.accept)
        self.mend(remedy, CIDR="192.0.2.0/24")
        self.await_hop(binding, "backend_connection", "passed", user="bob")
        server.accept()[0].close()

    def tls_backend(self, context):
        backend = self.backend(backends.http_backend)
        plain = backend.finish_request

        def secured(connection, address):
            copy = connection.dup()
            with context.wrap_socket(copy, server_side=True) as wrapped:
                plain(wrapped, address)

        backend.finish_request = secured
        return backend

    def test_tls_is_judged_as_haproxy_judges_it(self):
        authority, stranger = (certificates.Authority() for _ in range(2))
        server = authority.issue("*.example.com").as_server(authority)
        backend = self.tls_backend(server)
        plain = self.backend(backends.http_backend)
        tls = {"ca_certificate": stranger.certificate}
        channel = self.channel("http", 8082, plain, http={"tls": tls})
        binding = self.bind(channel, self.blue)
        client = authority.issue("client")
        for words, blanks in {
            "no backend can": {"https://HOST:PORT": backend.address},
            "not trusted": {"FILE": self.write_file(authority.certificate)},
            "not for the name": {"NAME": "secret.example.com"},
            "certificate required": {
                "FILE": self.write_file(client.certificate),
                "KEY_FILE": self.write_file(client.key),
            },
        }.items():
            remedy = self.await_fault(binding, "backend_tls", words)
            self.assertGreaterEqual(self.get(self.alice)[0], 500)
            self.assert_discreet(binding, "backend_tls", "secret")
            self.mend(remedy, **blanks)
            self.await_status(binding)
        self.await_hop(binding, "backend_tls", "passed")
        self.assertEqual(200, self.get(self.alice)[0])

        # An address counts when a certificate gives it as a name.
        backend = self.tls_backend(authority.issue("127.0.0.1").as_server())
        self.edit(
            channel,
            backends=[{"host": "127.0.0.1", "port": backend.port}],
            http={"tls": {"server_name": None}},
        )
        self.await_status(binding)
        self.await_hop(binding, "backend_tls", "passed")
        self.assertEqual(200, self.get(self.alice)[0])

        old = certificates.Authority(days_ago=3)
        backend = self.tls_backend(old.issue("127.0.0.1").as_server())
        self.edit(
            channel,
            backends=[{"host": "127.0.0.1", "port": backend.port}],
            http={"tls": {"ca_certificate": old.certificate}},
        )
        self.await_fault(binding, "backend_tls", "expired")
