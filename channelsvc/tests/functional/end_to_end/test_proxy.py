"""Real clients, through the standalone's proxy and relay, into guests."""

import json
import os
import re
import signal
import socket
import subprocess

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import daemon, end_to_end
from channelsvc.tests.unit.proxy.base import read_all, read_until


class ProxyTest(end_to_end.EndToEndTestCase):
    CONFIG = "[agent]\nreport_interval = 2\n"

    def setUp(self):
        super().setUp()
        with self.alice.entered():
            self.port = self.backend(backends.http_backend, "blue", "").port
        channel = {
            "name": "web",
            "protocol": "tcp",
            "direction": "inbound",
            "callers": "guest_project",
            "ports": [self.port, 1],
            "visibility": "public",
        }
        made = self.service.request(
            "POST", "/channels", {"channel": channel}, version="1.1"
        )
        wanted = {
            "channel_id": made.json()["channel"]["id"],
            "network_id": self.blue.id,
        }
        bound = self.service.request(
            "POST", "/bindings", {"binding": wanted}, "alice", "1.1"
        )
        self.binding = self.await_status(bound.json()["binding"])
        self.url = f"http://{self.alice.instance_id}:{self.port}/"

    def curl(self, user, *arguments, port=None):
        host, own_port = self.service.proxy_address
        return daemon.run(
            *("curl", "--silent", "--noproxy", ""),
            *("--proxy", f"http://{host}:{port or own_port}"),
            *("--proxy-user", f"anyone:{self.service.tokens[user]}"),
            *arguments,
        )

    def forward_a_local_port(self):
        process = subprocess.Popen(
            [
                # A shell's background job inherits an ignored SIGINT.
                *("env", "--default-signal=INT"),
                *("openstack", "channel", "connect", "web", "--listen", "0"),
                f"--server={self.alice.instance_id}",
                f"--guest-port={self.port}",
            ],
            env=self.service.environment("alice"),
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        said = process.stderr.readline()
        return process, ("127.0.0.1", int(re.findall(r"port (\d+)", said)[0]))

    def usage_of_two(self):
        """Return the binding's usage, once two connections have ended."""
        usage = self.reread(self.binding)["usage"]
        counts = usage["connections"], usage["active_connections"]
        return usage if counts == (2, 0) else None

    def test_curl_and_the_command_reach_a_guest_until_it_is_unbound(self):
        padding = "--header", f"Padding: {'x' * 4000}"
        for way in [], ["--proxytunnel"]:
            answer = self.curl("alice", *way, *padding, self.url)
            self.assertEqual({"backend": "blue"}, json.loads(answer))
        usage = waiting.until(self.usage_of_two, "a usage report", 90)
        self.assertGreater(usage["bytes_to_guests"], 8000)
        self.assertIn(usage["bytes_from_guests"], range(2 * len(answer), 1000))
        self.assertIn("You may not dial", self.curl("bob", self.url))
        closed = f"http://{self.alice.address}:1/"
        self.assertIn("The guest refused", self.curl("alice", closed))

        process, local = self.forward_a_local_port()
        with socket.create_connection(local, 60) as sock:
            sock.sendall(b"GET / HTTP/1.1\r\n\r\n")
            sock.shutdown(socket.SHUT_WR)
            self.assertIn(b'"blue"', read_all(sock))
        with socket.create_connection(local, 60) as held:
            held.sendall(b"GET / HTTP/1.1\r\n\r\n")
            self.assertIn(b'"blue"', read_until(held, b"}\n"))
            self.unbind(self.binding)
            self.assertRaises(ConnectionResetError, held.recv, 1)
        self.assertIn("You may not dial", self.curl("alice", self.url))
        process.send_signal(signal.SIGINT)
        self.assertEqual(0, process.wait(60))

    def test_a_second_proxy_serves_without_agent_conductor_or_broker(self):
        settings = self.write_file(
            "[DEFAULT]\ntransport_url = rabbit://127.0.0.1:1/\n"
            "[api]\nauth_strategy = static\n"
            "[proxy]\nport = 19796\nmetrics_port = 19797\n"
            "[database]\nconnection = "
            f"sqlite:///{self.service.state_path}/channelsvc.sqlite\n"
        )
        second = self.service.program("proxy", f"--config-file={settings}")
        self.addCleanup(second.kill)
        second.start()
        waiting.until(
            lambda: daemon.succeeds(
                "curl", "--fail", "http://127.0.0.1:19796/healthcheck"
            ),
            "the second proxy",
            daemon.PATIENCE,
        )
        self.service.kill()
        self.assertIn("blue", self.curl("alice", self.url, port=19796))
        self.assertIn(
            'requests_total{kind="forward",reason="finished"} 1.0',
            daemon.run("curl", "--silent", "http://127.0.0.1:19797/metrics"),
        )
        os.kill(second.pid, signal.SIGTERM)
        waiting.until(lambda: not second.pid, "the proxy to stop")
