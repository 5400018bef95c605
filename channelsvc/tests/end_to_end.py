"""The base of end-to-end tests: a real standalone service and guests."""

import json
import subprocess

from testtools import content, matchers

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import base
from channelsvc.tests.deployment import Deployment


def accepts(guest, port):
    """Tell whether a guest's connection to a port is accepted."""
    try:
        guest.connect(port).close()
    except ConnectionRefusedError:
        return False
    return True


class EndToEndTestCase(base.SealedTestCase):
    """Two tenants, alice on ``blue`` and bob on ``red``, both at 10.0.0.10."""

    CONFIG = ""
    VERSION = "1.0"

    def setUp(self):
        super().setUp()
        self.blue = self.make_network("blue", "alice")
        self.red = self.make_network("red", "bob")
        self.networks = [self.blue, self.red]
        self.alice = self.blue.add_guest("10.0.0.10")
        self.bob = self.red.add_guest("10.0.0.10")
        self.service = Deployment(self.temp_dir(), self.networks, self.CONFIG)
        self.addCleanup(self._stop)
        self.service.start()

    def _stop(self):
        self.service.kill()
        stopped = subprocess.run(
            self.service.command("standalone", "--stop"),
            capture_output=True,
            text=True,
        )
        for log in self.service.directory.rglob("*.log"):
            text = log.read_text(errors="replace")
            self.addDetail(log.name, content.text_content(text[-8000:]))
            self.expectThat(
                text.count("Traceback"), matchers.Equals(0), log.name
            )
        self.assertEqual(0, stopped.returncode, stopped.stderr)

    def api(self, method, path, body=None, user="admin", expect=None):
        """Call the API, check the status, and return the decoded body."""
        response = self.service.request(method, path, body, user, self.VERSION)
        if expect is None:
            self.assertLess(response.status_code, 300, response.text)
        else:
            self.assertEqual(expect, response.status_code, response.text)
        return response.json() if response.content else None

    def backend(self, make, *arguments):
        """Start a backend that goes when the test ends."""
        backend = make(*(arguments or ["backend"]))
        self.addCleanup(backend.stop)
        return backend

    def channel(self, protocol, port, backend, user="admin", **fields):
        channel = {
            "name": f"{protocol}-{port}",
            "protocol": protocol,
            "ports": [port],
            "backends": [{"host": "127.0.0.1", "port": backend.port}],
            "visibility": "public",
        } | fields
        return self.api("POST", "/channels", {"channel": channel}, user)[
            "channel"
        ]

    def web_channel(self, port=8082, **fields):
        backend = self.backend(backends.http_backend)
        return self.channel("http", port, backend, **fields)

    def line_channel(self, port=1688, name="backend", **fields):
        """A TCP channel whose backend answers each line with the caller."""
        backend = self.backend(backends.tcp_backend, name)
        return self.channel(
            "tcp", port, backend, proxy_protocol=True, **fields
        )

    def edit(self, channel, **fields):
        self.api("PATCH", f"/channels/{channel['id']}", {"channel": fields})

    def bind(self, channel, network, status="ACTIVE", **fields):
        """Bind as the network's owner, and wait for a status."""
        binding = {"channel_id": channel["id"], "network_id": network.id}
        made = self.api(
            "POST",
            "/bindings",
            {"binding": binding | fields},
            network.project_id,
        )
        return self.await_status(made["binding"], status)

    def unbind(self, binding):
        self.api("DELETE", f"/bindings/{binding['id']}")

    def reread(self, binding):
        return self.api("GET", f"/bindings/{binding['id']}")["binding"]

    def await_status(self, binding, status="ACTIVE"):
        seen = {}

        def reached():
            seen.update(self.reread(binding))
            return seen["status"] == status

        try:
            waiting.until(reached, status, timeout=60)
        except TimeoutError:
            self.fail(f"The binding never became {status}: {seen}")
        return seen

    def publish(self, *networks):
        """Rewrite the inventory file, and wait until the API has them all."""
        self.networks += networks
        self.service.write_inventory(n.inventory() for n in self.networks)
        waiting.until(
            lambda: (
                len(self.api("GET", "/networks")["networks"])
                == len(self.networks)
            ),
            "the new inventory",
        )

    def connect(self, guest, port, **options):
        connection = guest.connect(port, **options)
        self.addCleanup(connection.close)
        return connection

    def get(self, guest, port=8082, headers=None, **options):
        """Make one request; return the status and the body."""
        connection = guest.http(port, **options)
        try:
            connection.request("GET", "/", headers=headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def seen_as(self, guest, port=8082, headers=None, **options):
        """Return the headers with which a request reached the backend."""
        status, body = self.get(guest, port, headers, **options)
        self.assertEqual(200, status, body)
        return json.loads(body)

    def say(self, connection, line="hello"):
        connection.sendall(f"{line}\n".encode())
        with connection.makefile("rb") as stream:
            answer = json.loads(stream.readline())
        self.assertEqual(line, answer["said"])
        return answer

    def assert_cut_off(self, connection):
        """The connection ends; a time-out fails the test."""
        try:
            self.assertEqual(b"", connection.recv(100))
        except ConnectionResetError:
            return

    def await_refused(self, guest, port):
        waiting.until(
            lambda: not accepts(guest, port), f"port {port} to close"
        )

    def pid_of(self, part):
        return self.service.pid_of(part)

    def replace_relay(self):
        """Have a new relay take over, and return the old one's pid."""
        old = self.pid_of("relay")
        subprocess.run(
            self.service.command("relay", "--detach"),
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.assertNotEqual(old, self.pid_of("relay"))
        return old
