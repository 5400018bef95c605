"""Operating statuses, as tenants see them while backends fail and return."""

import contextlib
import json
import socket
import urllib.request
import uuid

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import daemon, end_to_end, remote_backends
from channelsvc.tests.remote_backends import ADDRESS

_MAKERS = {
    "http": backends.http_backend,
    "tcp": backends.tcp_backend,
    "udp": backends.udp_backend,
}
_SPARE = "192.0.2.3"


class OperatingStatusTest(end_to_end.EndToEndTestCase):
    CONFIG = (
        "[agent]\nreport_interval = 1\n"
        "[relay]\nconnect_timeout = 1\n[haproxy]\nconnect_timeout = 1\n"
    )

    def setUp(self):
        super().setUp()
        self.remote = self.useFixture(remote_backends.RemoteBackends(_SPARE))
        # What each binding's guest dials, by the binding's id.
        self.dials = {}

    def offer(self, protocol, port, *addresses, **fields):
        """Return alice's binding of a new channel, and its backends."""
        started = [
            self.remote.start(_MAKERS[protocol], "backend", address)
            for address in addresses or [ADDRESS]
        ]
        for each in started:  # So that it can return despite TIME_WAIT.
            each.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if protocol != "http":
            fields["proxy_protocol"] = True
        listed = [
            {"host": each.server_address[0], "port": each.port}
            for each in started
        ]
        fields.setdefault("backends", listed)
        channel = self.channel(protocol, port, started[0], **fields)
        return self.bind_for(self.alice, self.blue, channel, port), started

    def bind_for(self, guest, network, channel, port):
        binding = self.bind(channel, network)
        self.dials[binding["id"]] = guest, channel["protocol"], port
        return binding | {"channel": channel}

    def restart(self, backend):
        """Listen again where a stopped backend did."""
        with self.remote.machine.entered():
            backend.socket = socket.socket(type=backend.socket_type)
        backend.allow_reuse_address = True
        backend.server_bind()
        backend.server_activate()
        backend.start()

    def dial(self, binding):
        guest, protocol, port = self.dials[binding["id"]]
        kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
        with (
            contextlib.suppress(OSError),
            guest.connect(port, kind=kind) as connection,
        ):
            connection.settimeout(0.1)
            connection.send(b"GET / HTTP/1.0\r\nHost: channel\r\n\r\n")
            connection.recv(4096)

    def shown(self, binding, part=""):
        """Return what the binding's own project is shown."""
        response = self.service.request(
            "GET",
            f"/bindings/{binding['id']}{part}",
            user=binding["project_id"],
            version="1.1",
        )
        self.assertNotIn("192.0.2.", response.text)
        (found,) = response.json().values()
        return found

    def await_operating(self, status, *bindings, dialling=True):
        seen = {}

        def reached():
            for binding in bindings:
                if dialling and seen.get(binding["id"]) != status:
                    self.dial(binding)
                seen[binding["id"]] = self.shown(binding)["operating_status"]
            return set(seen.values()) == {status}

        try:
            waiting.until(reached, status, timeout=40)
        except TimeoutError:
            found = [(x["channel_name"], seen[x["id"]]) for x in bindings]
            self.fail(f"Not all became {status}: {found}")

    def test_backends_that_refuse_fall_silent_and_come_back(self):
        check = {"type": "tcp", "interval": 1}
        offers = [
            self.offer("http", 8082),
            self.offer("tcp", 1688),
            self.offer("udp", 8125),
            self.offer("http", 8083, health_check=check),
            self.offer("tcp", 1689, health_check=check),
        ]
        every = [binding for binding, _ in offers]
        plain, checked = every[:3], every[3:]
        pairs = [
            self.offer(protocol, 9000 + number, ADDRESS, _SPARE)
            for number, protocol in enumerate(_MAKERS)
        ]
        idle = self.bind_for(self.bob, self.red, plain[1]["channel"], 1688)

        def await_all(status):
            self.await_operating(status, *plain)
            self.await_operating(status, *checked, idle, dialling=False)

        self.await_operating("ONLINE", *checked, dialling=False)
        self.await_operating("UNKNOWN", *plain, dialling=False)
        await_all("ONLINE")

        stopped = [started[0] for _, started in offers + pairs]
        for backend in stopped:
            backend.stop()
        await_all("OFFLINE")
        self.await_operating("DEGRADED", *(binding for binding, _ in pairs))
        for found in self.shown(idle), self.shown(idle, "/diagnosis"):
            detail = found["operating_status_detail"]
            self.assertEqual("no backend answers", detail)
        self.assertEqual("ACTIVE", self.shown(idle)["status"])
        self.assertNotIn("operating_status", self.reread(idle))
        listing = self.service.openstack(
            "bob",
            *("channel", "binding", "list", "-f", "json"),
            *("--operating-status", "OFFLINE"),
        )
        (row,) = json.loads(listing.stdout)
        self.assertEqual("OFFLINE", row["Operating Status"])
        self.assertIn(
            f'operating_bindings{{channel_id="{idle["channel_id"]}",'
            'operating_status="OFFLINE"} 2.0',
            self.metrics(),
        )

        for backend in stopped:
            self.restart(backend)
        diagnosed = self.service.openstack(
            "bob", "channel", "diagnose", "tcp-1688", self.red.id
        )
        self.assertEqual(0, diagnosed.returncode, diagnosed.stderr)
        self.assertIn("By recent traffic it is OFFLINE", diagnosed.stderr)
        await_all("ONLINE")

        # Its replies are lost, so not even an ICMP error comes back.
        route = f"blackhole {remote_backends.HOST_ADDRESS}/32"
        self.remote.machine.ip(f"route add {route}")
        await_all("OFFLINE")
        hop = self.hop(plain[2], "backend_connection")
        self.assertIn("lately had no answer", hop["detail"])
        self.remote.machine.ip(f"route delete {route}")
        daemon.run("ip", "neighbour", "flush", "dev", "services")
        await_all("ONLINE")

    def hop(self, binding, name):
        hops = self.shown(binding, "/diagnosis")["hops"]
        return next(each for each in hops if each["name"] == name)

    def metrics(self):
        with urllib.request.urlopen("http://127.0.0.1:9798/metrics") as answer:
            return answer.read().decode()

    def test_what_one_guest_brings_about_stays_with_its_binding(self):
        hostile, bystanders = [], []
        for protocol, closed in ("http", 8082), ("tcp", 1688), ("udp", 8125):
            port = self.remote.start(_MAKERS[protocol]).port
            binding, _ = self.offer(
                protocol,
                closed,
                ports=[port, closed],
                backends=[{"host": ADDRESS}],
            )
            hostile.append(binding)
            channel = binding["channel"]
            bystanders.append(self.bind_for(self.bob, self.red, channel, port))
        self.await_operating("ONLINE", *bystanders)
        self.await_operating("OFFLINE", *hostile)
        self.assertEqual(
            ["ONLINE"] * 3,
            [self.shown(each)["operating_status"] for each in bystanders],
        )

        # A port with security off could send from bob's address.
        inventory = self.red.inventory()
        unfiltered = {
            "id": str(uuid.uuid4()),
            "fixed_ips": ["10.0.0.99"],
            "project_id": "alice",
            "port_security_enabled": False,
        }
        inventory["ports"] = [*inventory["ports"], unfiltered]
        self.service.write_inventory([self.blue.inventory(), inventory])
        self.await_operating("DEGRADED", *bystanders)
        found = self.shown(bystanders[0])
        self.assertIn("their identity", found["operating_status_detail"])
        self.assertIn(
            f'refusing_bindings{{channel_id="{found["channel_id"]}"}} 1.0',
            self.metrics(),
        )
        self.publish()
        self.await_operating("ONLINE", *bystanders, dialling=False)

        # The inventory cannot show this one: it has no port there.
        web = bystanders[0]
        stranger = self.red.add_guest("10.0.0.98")
        self.dials[web["id"]] = stranger, *self.dials[web["id"]][1:]
        self.await_operating("DEGRADED", web)
        self.assertEqual("warning", self.hop(web, "identity")["result"])
