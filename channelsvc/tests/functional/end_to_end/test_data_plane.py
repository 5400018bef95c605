"""Each data plane setting, from the API to a guest and back to operators.

The parts' own tests have the details. These show that they are joined, and
share a service since starting one is most of their cost.
"""

import collections
import ipaddress
import json
import pathlib
import socket
import subprocess
import time

from prometheus_client.parser import text_string_to_metric_families
import requests

from channelclient import signature
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import certificates, end_to_end
from channelsvc.tests.functional.haproxy import peers

WEB, LINES = 8082, 1688
SYSLOG = ("127.0.0.1", 5514)


def at(backend, **fields):
    return {"host": "127.0.0.1", "port": backend.port} | fields


class DataPlaneTest(end_to_end.EndToEndTestCase):
    TIMEOUT = 600

    @property
    def CONFIG(self):
        self.records = pathlib.Path(self.temp_dir(), "access.json")
        return (
            "[agent]\nreport_interval = 2\nresolve_interval = 1\n"
            f"[relay]\naccess_log = {self.records}\n"
            f"[haproxy]\naccess_log = {SYSLOG[0]}:{SYSLOG[1]}\n"
        )

    def test_every_setting_acts_on_a_guest(self):
        self.web, self.lines = self.web_channel(WEB), self.line_channel(LINES)
        self.bindings = {
            (channel["id"], network): self.bind(channel, network)
            for channel in (self.web, self.lines)
            for network in self.networks
        }
        self.check_stable_sources_and_records()
        self.check_limits_and_metrics()
        self.check_bandwidth()
        for channel, make in (
            (self.web, backends.http_backend),
            (self.lines, backends.tcp_backend),
        ):
            self.check_backends(channel, make)
        self.check_names()
        self.check_http_settings()

    def change(self, channel, **fields):
        self.edit(channel, **fields)
        for network in self.networks:
            self.await_status(self.bindings[channel["id"], network])

    def shown(self, channel):
        return self.reread(self.bindings[channel["id"], self.blue])

    def call(self, channel, guest):
        """Return the backend that answers, and the source that it is told."""
        if channel is self.web:
            seen = self.seen_as(guest, WEB)
            return seen["backend"], seen["x-forwarded-for"]
        with guest.connect(LINES) as connection:
            seen = self.say(connection)
        return seen["backend"], seen["ip"]

    def spread(self, channel, calls):
        return collections.Counter(
            self.call(channel, self.alice)[0] for _ in range(calls)
        )

    def web_guest(self, guest):
        return peers.Guest(self.connect(guest, WEB))

    def ask(self, *arguments, **options):
        guest = self.web_guest(self.alice)
        response = guest.ask(*arguments, **options)
        guest.close()
        return response

    def metric(self, name, channel, **labels):
        page = requests.get("http://127.0.0.1:9798/metrics", timeout=60).text
        labels["channel_id"] = channel["id"]
        return sum(
            sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if (sample.name, sample.labels) == (f"channelsvc_{name}", labels)
        )

    def check_stable_sources_and_records(self):
        both = self.web, self.lines
        for channel in both:
            self.change(channel, source_address="stable")
        with socket.socket(type=socket.SOCK_DGRAM) as syslog:
            syslog.bind(SYSLOG)
            syslog.settimeout(60)
            alice, bob = (
                {self.call(channel, guest)[1] for channel in both}
                for guest in (self.alice, self.bob)
            )
            while b"{" not in (line := syslog.recv(8192)):
                pass
        self.assertEqual([1, 1, 2], [len(alice), len(bob), len(alice | bob)])
        self.assertIn(
            ipaddress.ip_address(*alice), ipaddress.ip_network("fd00::/8")
        )
        request = json.loads(line[line.index(b"{") :])
        self.assertEqual(
            [self.alice.port_id, "GET", 200, *alice],
            [request[x] for x in ("port_id", "method", "status", "source")],
        )
        waiting.until(
            lambda: self.records.read_text().count("\n") == 4, "four records"
        )
        self.assertEqual(
            {
                (channel["id"], guest.instance_id, guest.address)
                for channel in both
                for guest in (self.alice, self.bob)
            },
            {
                (each["channel_id"], each["instance_id"], each["source"])
                for each in map(
                    json.loads, self.records.read_text().splitlines()
                )
            },
        )

    def assert_busy(self, response):
        self.assertEqual(
            (503, ["1"]), (response.status, response.get("Retry-After"))
        )

    def check_limits_and_metrics(self):
        for channel in self.web, self.lines:
            self.change(channel, limits={"connections_per_guest": 1})
        trickling = self.web_guest(self.alice)
        trickling.send(b"GET / HTTP/1.1\r\nX: ")
        self.assert_busy(self.ask())
        self.call(self.web, self.bob)
        trickling.close()

        with self.alice.connect(LINES) as held:
            self.say(held)
            with self.assertRaisesRegex(ConnectionError, "reset|Broken"):
                self.call(self.lines, self.alice)
            self.call(self.lines, self.bob)
            waiting.until(
                lambda: self.shown(self.lines)["usage"]["refused"] == 1,
                "the refusal to be reported",
            )
            usage = self.shown(self.lines)["usage"]
        self.assertEqual(
            [1, 2, 12],
            [
                usage["active_connections"],
                usage["connections"],
                usage["bytes_from_guests"],
            ],
        )
        self.assertEqual(
            1, self.metric("refused_total", self.lines, reason="guest_limit")
        )

        self.change(
            self.web,
            limits={"connections_per_guest": None, "rate_per_guest": 1},
        )
        self.assert_busy(
            waiting.until(
                lambda: (answer := self.ask()).status != 200 and answer,
                "the rate to be exceeded",
            )
        )
        self.call(self.web, self.bob)
        self.assertEqual(
            1, self.metric("http_refused_total", self.web, reason="rate_limit")
        )
        self.change(self.web, limits=None)

    def check_bandwidth(self):
        limits = {
            "connections_per_guest": None,
            "bytes_per_second_per_guest": 20_000,
        }
        self.change(self.lines, limits=limits)
        began = time.monotonic()
        with self.alice.connect(LINES) as connection:
            self.say(connection, "x" * 20_000)
        # Each way takes a second, less the burst. Slowness cannot fail this.
        self.assertGreater(time.monotonic() - began, 1.2)
        self.change(self.lines, limits=None)

    def check_backends(self, channel, make):
        light, heavy, spare = (
            self.backend(make, name) for name in ("light", "heavy", "spare")
        )
        listed = [at(light), at(heavy, weight=3), at(spare, backup=True)]
        self.change(channel, backends=listed)
        self.assertEqual({"light": 2, "heavy": 6}, self.spread(channel, 8))
        self.change(channel, balance="source")
        (chosen,) = self.spread(channel, 8)

        first, second = (light, heavy) if chosen == "light" else (heavy, light)
        first.stop()
        self.assertEqual({second.name: 3}, self.spread(channel, 3))
        # No guest calls, so only a probe can find this one dead.
        self.change(channel, health_check={"type": "tcp", "interval": 1})
        second.stop()
        waiting.until(
            lambda: (
                {
                    each["port"]: each["healthy"]
                    for each in self.shown(channel)["backends"]
                }
                == {light.port: False, heavy.port: False, spare.port: True}
            ),
            "the probes' results",
        )
        self.assertEqual({"spare": 3}, self.spread(channel, 3))

    def check_names(self):
        hosts = pathlib.Path(self.write_file("127.0.0.1 moving.test\n"))
        # In this test's own mount namespace.
        subprocess.run(["mount", "--bind", hosts, "/etc/hosts"], check=True)
        self.addCleanup(subprocess.run, ["umount", "/etc/hosts"], check=True)
        old = self.backend(peers.Backend, "old", None, "127.0.0.1", 0, None)
        self.backend(peers.Backend, "new", None, "127.0.0.2", old.port, None)
        named = [{"host": "moving.test", "port": old.port}]
        self.change(self.web, backends=named)
        self.change(self.lines, backends=named, proxy_protocol=False)

        def answers():
            with self.alice.connect(LINES) as connection:
                return {self.ask().body, peers.Guest(connection).ask().body}

        waiting.until(lambda: answers() == {b"old"}, "the first address")
        hosts.write_text("127.0.0.2 moving.test\n")
        waiting.until(lambda: answers() == {b"new"}, "the second address")

    def check_http_settings(self):
        authority = certificates.Authority()
        context = authority.issue("mimir.test").as_server(authority)
        backend = self.backend(
            peers.Backend, "tls", None, "127.0.0.1", 0, context
        )
        tls = authority.issue("client").as_client() | {
            "ca_certificate": authority.certificate,
            "server_name": "mimir.test",
        }
        self.change(
            self.web,
            backends=[at(backend)],
            health_check=None,
            signing_secret="new",
            http={
                "tls": tls,
                "host": "mimir.test",
                "allow": [{"methods": ["PUT"], "path_prefix": "/push"}],
            },
        )
        # A later edit must keep the secrets that it does not mention.
        self.change(self.web, http={"max_body": 10})
        self.assertEqual(
            [200, 413, 403, 403, 403],
            [
                self.ask(path, method=method, body=bytes(size)).status
                for method, path, size in (
                    ("PUT", "/push/a", 10),
                    ("PUT", "/push/a", 11),
                    ("GET", "/push/a", 0),
                    ("PUT", "/push/%2e%2e/admin", 0),
                    ("PUT", "http://channel/admin", 0),
                )
            ],
        )
        (seen,) = backend.seen
        self.assertEqual(["mimir.test"], seen.get("Host"))
        caller = signature.verify(dict(seen.headers), ["old", "new"])
        self.assertEqual(self.alice.instance_id, caller.instance_id)
