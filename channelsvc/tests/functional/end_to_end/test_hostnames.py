"""Channels that share a port by name, as curl and hostile guests find them.

The checks share a service, since starting one is most of their cost.
"""

import json
import subprocess
import time

from channelsvc.model.intent.binding import LINK_LOCAL_IPV6
from channelsvc.relay.worker.tcp import named_listener, server_name
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import certificates, end_to_end
from channelsvc.tests.client_hello import client_hello
from channelsvc.tests.functional.haproxy import peers

PORT = 443


def request(*hosts, target="/"):
    lines = [f"GET {target} HTTP/1.1", *(f"Host: {each}" for each in hosts)]
    return "\r\n".join([*lines, "", ""]).encode()


class NamesTestCase(end_to_end.EndToEndTestCase):
    VERSION = "1.2"

    def setUp(self):
        super().setUp()
        self.authority = certificates.Authority()
        self.ca_file = self.write_file(self.authority.certificate)

    def curl(self, guest, url, *options):
        """Return curl's exit status, and the body or else the error."""
        done = subprocess.run(
            guest.command(
                *("curl", "-qfsS", "--max-time", "20", "--noproxy", "*"),
                *("--connect-to", f"::169.254.169.254:{PORT}"),
                *("--cacert", str(self.ca_file), *options, url),
            ),
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout or done.stderr

    def assert_fails(self, words, *arguments):
        status, error = self.curl(*arguments)
        self.assertNotEqual(0, status, error)
        self.assertIn(words, error)


class HostnamesTest(NamesTestCase):
    def passed_through(self, name):
        context = self.authority.issue(name).as_server()
        backend = peers.Backend(name, None, "127.0.0.1", 0, context)
        self.addCleanup(backend.stop)
        return self.channel("tls", PORT, backend, hostnames=[name])

    def web(self, name):
        backend = self.backend(backends.http_backend, name)
        return self.channel("http", PORT, backend, hostnames=[name.upper()])

    def guest(self, data=b"", guest=None):
        opened = peers.Guest(self.connect(guest or self.alice, PORT))
        self.addCleanup(opened.close)
        opened.send(data)
        return opened

    def test_a_name_opens_its_own_binding_and_no_other(self):
        self.bound = {
            name: self.bind(make(name), self.blue)
            for name, make in (
                ("a.test", self.web),
                ("b.test", self.web),
                ("c.test", self.passed_through),
                ("d.test", self.passed_through),
            )
        }
        self.bind(self.web("red.test"), self.red)
        self.bind(self.passed_through("red-tls.test"), self.red)
        self.check_real_clients()
        self.check_ipv6()
        self.check_wrong_and_absent_names()
        self.check_oversized_names()
        self.check_kept_alive_connections()
        self.check_slow_names()
        self.check_admission_and_unbinding()

    def check_real_clients(self):
        # The kernel picks the accepting socket, so each name is tried often.
        for name in ("a.test", "B.Test.") * 4:
            status, body = self.curl(self.alice, f"http://{name}:{PORT}/")
            self.assertEqual(0, status, body)
            seen = json.loads(body)
            self.assertEqual(name.lower().rstrip("."), seen["backend"])
            self.assertEqual("alice", seen["x-channel-project-id"])
        for name in ("c.test", "d.test") * 2:
            for version in "1.2", "1.3":
                url = f"https://{name}/"
                self.assertEqual(
                    (0, name), self.curl(self.alice, url, "--tls-max", version)
                )

    def check_ipv6(self):
        for name in ("a.test", "b.test") * 4:
            seen = self.seen_as(
                self.alice, PORT, {"Host": name}, host=LINK_LOCAL_IPV6
            )
            self.assertEqual(
                (name, self.alice.port_id),
                (seen["backend"], seen["x-channel-port-id"]),
            )
        # A handshake, or an alert.
        for name, record in ("c.test", b"\x16"), ("red-tls.test", b"\x15"):
            with self.alice.connect(PORT, LINK_LOCAL_IPV6) as connection:
                connection.sendall(client_hello(name))
                self.assertEqual(record, connection.recv(1))
        self.assertEqual(
            421, self.get(self.alice, PORT, host=LINK_LOCAL_IPV6)[0]
        )

    def check_wrong_and_absent_names(self):
        self.assertEqual(0, self.curl(self.bob, "http://red.test/")[0])
        self.assertEqual(0, self.curl(self.bob, "https://red-tls.test/")[0])
        for name in "x.test", "red.test", "c.test", "169.254.169.254":
            self.assert_fails("421", self.alice, f"http://{name}/")
        for name in "x.test", "red-tls.test", "a.test", "169.254.169.254":
            url = f"https://{name}/"
            self.assert_fails("unrecognized name", self.alice, url)
        body = b"Host: a.test\r\n"
        self.assertEqual(421, self.guest(request() + body).read().status)
        # Clean-up fails the test if this one puts a traceback in a log.
        hello = client_hello("c.test").replace(b"c.test", b"\xff.test")
        self.assertEqual(b"\x15", self.guest(hello).socket.recv(1))

    def check_oversized_names(self):
        head = b"GET / HTTP/1.1\r\nHost: ".ljust(server_name.MAX_BYTES, b"a")
        self.assertEqual(421, self.guest(head).read().status)
        # A ClientHello of 100,000 bytes, in records of 16,000.
        record = b"\x16\x03\x01\x3e\x80"
        hello = record + b"\x01\x01\x86\xa0".ljust(16000, b"\0") + record
        endless = self.guest(hello.ljust(server_name.MAX_BYTES, b"\0"))
        self.assertEqual(b"\x15", endless.socket.recv(1))

    def check_kept_alive_connections(self):
        for second in (
            request("b.test"),
            request("red.test"),
            request("a.test.b.test"),
            request("a.test, b.test"),
            request("a.test", "b.test"),
            request("a.test", target="http://b.test/"),
            request(),
        ):
            guest = self.guest(request("a.test"))
            self.assertEqual(200, guest.read().status)
            guest.send(second)
            self.assertIn(guest.read().status, (400, 421), second)
            self.assertIsNone(guest.read())

    def check_slow_names(self):
        patient = self.guest()
        for byte in request("a.test"):
            patient.send(bytes([byte]))
            time.sleep(0.002)  # So that each is a segment of its own.
        self.assertEqual(200, patient.read().status)

        starts = b"", request("a.test")[:-6], client_hello("c.test")[:-1]
        held = [
            self.guest(starts[index % 3])
            for index in range(named_listener.MAX_UNNAMED)
        ]
        waiting.until(self.is_turned_away, "the limit on unnamed connections")
        self.assertEqual(0, self.curl(self.bob, "http://red.test/")[0])
        for each in held:
            self.assert_cut_off(each.socket)
        waiting.until(lambda: not self.is_turned_away(), "room again")

    def is_turned_away(self):
        # It stays open, since it may have taken the last place itself.
        try:
            self.connect(self.alice, PORT, timeout=0.5).recv(1)
        except ConnectionResetError:
            return True
        except TimeoutError:
            pass
        return False

    def check_admission_and_unbinding(self):
        other = self.blue.add_guest("10.0.0.11")
        self.publish()
        waiting.until(
            lambda: self.curl(other, "http://a.test/")[0] == 0, "the new guest"
        )
        for name in "a.test", "c.test":
            path = f"/bindings/{self.bound[name]['id']}"
            self.api("PATCH", path, {"binding": {"port_ids": [other.port_id]}})
            self.await_status(self.bound[name])
        for _ in range(4):
            self.assert_fails("403", self.alice, "http://a.test/")
            self.assert_fails("reset", self.alice, "https://c.test/")
            self.assertEqual(0, self.curl(other, "https://c.test/")[0])

        doomed = self.guest(request("a.test"), other)
        kept = [self.guest(request("b.test")) for _ in range(16)]
        undecided = [self.guest(b"") for _ in range(16)]
        for each in doomed, *kept:
            self.assertEqual(200, each.read().status)
        self.unbind(self.bound["a.test"])
        self.assert_cut_off(doomed.socket)
        for each in kept + undecided:
            each.send(request("b.test"))
            self.assertEqual(200, each.read().status)
        self.assert_fails("421", other, "http://a.test/")
