"""Alice publishes her VMs to bob, whose network has the same addresses."""

import contextlib
import json
import socketserver
import ssl
import subprocess

from channelsvc.model import status
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import certificates, tunnels
from channelsvc.tests.end_to_end import EndToEndTestCase
from channelsvc.tests.functional.haproxy import test_http2


def handler_of(make):
    backend = make("unused")
    backend.stop()
    return backend.RequestHandlerClass


class PortBackendTest(EndToEndTestCase):
    CONFIG = "[agent]\nreport_interval = 1\n[relay]\nconnect_timeout = 1\n"

    def setUp(self):
        super().setUp()
        self.allow(True)

    def api(self, method, path, body=None, user="admin", expect=None):
        response = self.service.request(method, path, body, user, "latest")
        self.assertLess(response.status_code, 300, response.text)
        return response.json() if response.content else None

    def allow(self, allowed):
        quota = {"quota": {"port_backends": allowed}}
        self.api("PATCH", "/quotas/alice", quota)

    def offer(self, protocol, *guests, **fields):
        """Publish port 22 of some guests as port 8082, and bind it to red."""
        channel = {
            "name": "shop",
            "protocol": protocol,
            "ports": [8082],
            "backends": [{"port_id": x.port_id, "port": 22} for x in guests],
        }
        made = self.api(
            "POST", "/channels", {"channel": channel | fields}, "alice"
        )["channel"]
        self.edit(made, visibility="public")
        return made, self.bind(made, self.red)

    def await_health(self, binding, *healthy):
        def reached():
            listed = self.reread(binding)["backends"]
            found = [x for x in listed if x["detail"] != status.UNCHECKED]
            return [x["healthy"] for x in found] == list(healthy) and found

        return waiting.until(reached, f"health {healthy}")

    def diagnose(self, binding):
        path = f"/bindings/{binding['id']}/diagnosis"
        return json.dumps(self.api("GET", path, user="admin"))

    def test_tcp_tells_the_caller_and_ends_with_the_projects_right(self):
        tunnels.serve(self, self.alice, 22, handler_of(backends.tcp_backend))
        _, binding = self.offer("tcp", self.alice, proxy_protocol=True)

        connection = self.connect(self.bob, 8082)
        answer = self.say(connection)
        self.assertEqual(
            (self.alice.name, "bob", self.bob.port_id),
            (answer["backend"], answer["project_id"], answer["port_id"]),
        )
        [health] = self.await_health(binding, True)
        self.assertEqual(self.alice.port_id, health["host"])
        self.assertRaises(ConnectionRefusedError, self.alice.connect, 8082)

        self.allow(False)
        self.assert_cut_off(connection)
        detail = self.await_status(binding, "ERROR")["status_detail"]
        self.assertIn("not one that the channel may use", detail)
        self.allow(True)
        self.await_status(binding)
        self.say(self.connect(self.bob, 8082))

    def test_an_address_that_changed_hands_does_not_lead_to_its_holder(self):
        tunnels.serve(self, self.alice)
        _, binding = self.offer("tcp", self.alice)
        self.assertEqual(
            self.alice.name, tunnels.greeting(self.connect(self.bob, 8082))[0]
        )

        # Neither the inventory nor any plan knows of this yet.
        self.alice.ip("address flush dev eth0")
        holder = self.blue.add_guest("10.0.0.10")
        tunnels.serve(self, holder)
        self.blue.site.ip("neighbour flush all")
        self.assertRaises(
            ConnectionError,
            lambda: tunnels.greeting(self.connect(self.bob, 8082)),
        )

        self.alice.address = "10.0.0.20"
        self.alice.ip(
            "address add 10.0.0.20/24 dev eth0",
            "route add 169.254.169.254/32 via 10.0.0.2",
        )
        tunnels.serve(self, self.alice)
        self.publish()
        name, _ = waiting.until(
            lambda: tunnels.greeting(self.connect(self.bob, 8082)), "the move"
        )
        self.assertEqual(self.alice.name, name)

        self.blue.guests.remove(self.alice)
        self.addCleanup(self.alice.delete)
        self.publish()
        self.await_status(binding, "ERROR")
        self.assertRaises(
            ConnectionError,
            lambda: tunnels.greeting(self.connect(self.bob, 8082)),
        )

    def test_http_avoids_a_dead_backend_and_diagnose_names_it(self):
        handler = handler_of(backends.http_backend)
        dead = self.blue.add_guest("10.0.0.11")
        self.publish()
        tunnels.serve(self, self.alice, 22, handler)
        channel, binding = self.offer("http", self.alice, dead)

        self.await_health(binding, True, False)
        for _ in range(4):
            seen = self.seen_as(self.bob)
            self.assertEqual(
                (self.alice.name, "bob"),
                (seen["backend"], seen["x-channel-project-id"]),
            )
        self.assertIn("refused", self.diagnose(binding))

        tunnels.serve(self, dead, 22, handler)
        self.await_health(binding, True, True)
        names = {self.seen_as(self.bob)["backend"] for _ in range(4)}
        self.assertEqual({self.alice.name, dead.name}, names)

        sockets = self.service.state_path / "haproxy"
        self.assertEqual(4, len(list(sockets.glob("haproxy-*.sock"))))
        self.api("DELETE", f"/channels/{channel['id']}?cascade=true")
        waiting.until(
            lambda: not list(sockets.glob("haproxy-*.sock")), "no socket"
        )

    def test_tls_is_passed_through_and_http2_is_carried(self):
        root = certificates.Authority()
        context = root.issue("shop.example").as_server()

        class Secured(socketserver.StreamRequestHandler):
            def setup(self):
                self.request = context.wrap_socket(self.request, True)
                super().setup()

            def handle(self):
                self.wfile.write(self.rfile.readline())
                with contextlib.suppress(OSError):
                    self.rfile.read()

        tunnels.serve(self, self.alice, 22, Secured)
        names = ["shop.example", "other.example"]
        channel, _ = self.offer("tls", self.alice, hostnames=names)
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.load_verify_locations(cadata=root.certificate)
        secured = trusting.wrap_socket(
            self.connect(self.bob, 8082), server_hostname=names[0]
        )
        self.addCleanup(secured.close)
        secured.sendall(b"hello\n")
        self.assertEqual(b"hello\n", secured.recv(100))
        self.edit(channel, hostnames=names[1:])
        self.assert_cut_off(secured)

        server = tunnels.serve(self, self.alice, 50051, test_http2.Handler)
        server.seen = []
        _, binding = self.offer(
            "http",
            name="rpc",
            backends=[{"port_id": self.alice.port_id, "port": 50051}],
            hostnames=["rpc.example"],
            http={"backend_protocol": "h2"},
            health_check={"type": "http", "path": "/up", "interval": 1},
        )
        self.await_health(binding, True)
        waiting.until(lambda: server.seen, "a health check")
        curl = self.bob.command(
            *("curl", "-qfsS", "--noproxy", "*", "--http2-prior-knowledge"),
            *("-H", "Host: rpc.example", "http://169.254.169.254:8082/call"),
        )
        waiting.until(
            lambda: subprocess.run(curl).returncode == 0, "an answer"
        )
        call = next(
            x for x in map(dict, server.seen) if x.get(":path") == "/call"
        )
        self.assertEqual("bob", call["x-channel-project-id"])

    def test_http_with_one_backend_shows_its_health_and_takes_tls(self):
        channel, binding = self.offer("http", self.alice)
        self.assertIn(self.get(self.bob)[0], (502, 503))
        self.await_health(binding, False)

        root = certificates.Authority()
        context = root.issue("shop.example").as_server()

        class Secured(handler_of(backends.http_backend)):
            def setup(self):
                self.request = context.wrap_socket(self.request, True)
                super().setup()

        tunnels.serve(self, self.alice, 22, Secured)
        tls = {
            "ca_certificate": root.certificate,
            "server_name": "shop.example",
        }
        check = {"type": "http", "interval": 1}
        self.edit(channel, http={"tls": tls}, health_check=check)
        self.await_status(binding)
        self.await_health(binding, True)
        self.assertEqual(self.alice.name, self.seen_as(self.bob)["backend"])

        self.edit(
            channel, http={"tls": tls | {"server_name": "other.example"}}
        )
        self.await_status(binding)
        self.assertIn("not for the name other.example", self.diagnose(binding))
