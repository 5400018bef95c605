"""Draining, live connections and access records, as the manual has them."""

import json
import pathlib
import subprocess
import threading

import requests

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import end_to_end, manual
from channelsvc.tests.functional.haproxy import peers

LINES, WEB, SHOP = 1688, 8082, 8083


class DrainingTest(end_to_end.EndToEndTestCase):
    VERSION = "1.2"
    TIMEOUT = 600

    @property
    def CONFIG(self):
        self.logs = pathlib.Path(self.temp_dir())
        return (
            "[agent]\nreport_interval = 1\n"
            f"[relay]\naccess_log = {self.logs}/access.json\n"
            f"open_log = {self.logs}/open.json\n"
        )

    def test_backends_are_drained_while_guests_use_them(self):
        self.check_tcp()
        self.check_http()
        self.check_port_backend()

    def drain(self, channel, binding, *drain):
        listed = [
            each | {"drain": flag}
            for each, flag in zip(channel["backends"], drain, strict=True)
        ]
        self.edit(channel, backends=listed)
        self.await_status(binding)

    def live(self, channel, query=""):
        """Return the first list in which no host is missing."""
        path = f"/channels/{channel['id']}/connections?{query}"

        def whole():
            found = self.api("GET", path)
            return not found["unanswered_hosts"] and found

        return waiting.until(whole, "the host's answer")

    def await_counts(self, channel, *counts):
        def seen():
            return [x["connections"] for x in self.live(channel)["backends"]]

        waiting.until(lambda: seen() == list(counts), f"counts of {counts}")

    def await_holders(self, channel, query, *holders):
        """Wait for each connection's port, backend and backend's port."""

        def seen():
            return [
                (x["port_id"], x["backend"], x["backend_port"])
                for x in self.live(channel, query)["connections"]
            ]

        waiting.until(lambda: seen() == list(holders), f"{holders}")

    def records(self, name, channel):
        lines = (self.logs / name).read_text().split("\n")[:-1]
        found = map(json.loads, lines)
        return [x for x in found if x["channel_id"] == channel["id"]]

    def check_tcp(self):
        old, new = (self.backend(backends.tcp_backend, x) for x in "ab")
        channel = self.channel(
            "tcp",
            LINES,
            old,
            proxy_protocol=True,
            backends=[
                {"host": "127.0.0.1", "port": old.port},
                {"host": "127.0.0.1", "port": new.port, "backup": True},
            ],
        )
        self.bind(channel, self.red)
        binding = self.bind(channel, self.blue)
        held = self.connect(self.alice, LINES)
        self.assertEqual("a", self.say(held)["backend"])
        self.drain(channel, binding, True, False)
        with self.bob.connect(LINES) as brief:
            self.assertEqual("b", self.say(brief)["backend"])
            self.await_counts(channel, 1, 1)
            self.await_holders(
                channel,
                f"backend=127.0.0.1&backend_port={old.port}",
                (self.alice.port_id, "127.0.0.1", old.port),
            )
        self.await_counts(channel, 1, 0)
        self.check_records(channel)
        metric = f'draining_connections{{channel_id="{channel["id"]}"}} 1.0'
        waiting.until(
            lambda: (
                metric
                in requests.get(
                    "http://127.0.0.1:9798/metrics", timeout=60
                ).text
            ),
            "the metric",
        )

        self.drain(channel, binding, True, True)
        self.assertRaises(
            ConnectionError, lambda: self.connect(self.bob, LINES).recv(1)
        )
        shown = self.await_status(binding)
        self.assertEqual("OFFLINE", shown["operating_status"])
        self.assertIn("drained", shown["operating_status_detail"])
        found = self.api("GET", f"/bindings/{binding['id']}/diagnosis")
        self.assertIn("--undrain-backend", json.dumps(found))
        self.assertEqual("a", self.say(held)["backend"])
        held.close()
        self.await_counts(channel, 0, 0)

    def check_records(self, channel):
        """Alice's connection is open, and bob's has ended."""
        waiting.until(
            lambda: len(self.records("open.json", channel)) == 2, "openings"
        )
        [ended] = waiting.until(
            lambda: self.records("access.json", channel), "bob's record"
        )
        self.assertEqual("bob", ended["project_id"])
        self.assertNotIn("event", ended)
        with (self.logs / "access.json.1").open("w") as rotated:
            for other in (
                {"project_id": "rotated"},
                {"project_id": "long-ago", "time": "2001-01-01T00:00:00"},
                {"project_id": "refused", "admitted": False},
                {"project_id": "elsewhere", "channel_id": "another"},
            ):
                print(json.dumps(ended | other), file=rotated)
            print('{"cut short', file=rotated)
        subprocess.run(["gzip", rotated.name], check=True)
        [command] = manual.blocks("user/connections.rst", "bash")
        command = command.replace("/var/log/channelsvc", str(self.logs))
        output = subprocess.check_output(
            ["bash", "-c", f"CHANNEL={channel['id']}; {command}"], text=True
        )
        self.assertEqual(
            ["alice", "bob", "rotated"],
            [line.split("\t")[0] for line in output.splitlines()],
        )

    def stalling(self):
        """Return a behaviour that answers once ``self.release`` is set."""
        self.arrived, self.release = threading.Event(), threading.Event()
        self.addCleanup(self.release.set)

        def behaviour(message, reader, writer):
            self.arrived.set()
            self.release.wait(300)
            peers.answer(writer, b"slow")

        return behaviour

    def check_http(self):
        old, new = (
            self.backend(peers.Backend, name, behaviour, "127.0.0.1", 0, None)
            for name, behaviour in (("old", self.stalling()), ("new", None))
        )
        listed = [old.address, new.address | {"backup": True}]
        channel = self.channel("http", WEB, old, backends=listed)
        binding = self.bind(channel, self.blue)
        guest = peers.Guest(self.connect(self.alice, WEB))
        guest.send(peers.request())
        self.assertTrue(self.arrived.wait(120))
        self.drain(channel, binding, True, False)
        idle = peers.Guest(self.connect(self.alice, WEB))
        self.assertEqual(b"new", idle.ask().body)
        self.await_counts(channel, 1, 0)
        busy = self.alice.port_id, "127.0.0.1", old.port
        self.await_holders(channel, "", busy, (busy[0], None, None))
        self.await_holders(channel, f"backend_port={old.port}", busy)
        self.release.set()
        self.assertEqual(b"slow", guest.read().body)
        self.assertEqual(b"new", idle.ask().body)
        self.await_counts(channel, 0, 0)
        self.drain(channel, binding, True, True)
        self.assertEqual(503, self.get(self.alice, WEB)[0])
        self.drain(channel, binding, False, True)
        self.assertEqual((200, b"slow"), self.get(self.alice, WEB))

    def check_port_backend(self):
        behaviour = self.stalling()
        with self.alice.entered():
            self.backend(peers.Backend, "vm", behaviour, "10.0.0.10", 80, None)
        quota = {"quota": {"port_backends": True}}
        self.api("PATCH", "/quotas/alice", quota)
        shop = {
            "name": "shop",
            "protocol": "http",
            "ports": [SHOP],
            "backends": [{"port_id": self.alice.port_id, "port": 80}],
        }
        channel = self.api("POST", "/channels", {"channel": shop}, "alice")[
            "channel"
        ]
        self.edit(channel, visibility="public")
        binding = self.bind(channel, self.red)
        guest = peers.Guest(self.connect(self.bob, SHOP))
        guest.send(peers.request())
        self.assertTrue(self.arrived.wait(120))
        self.drain(channel, binding, True)
        self.assertEqual(503, self.get(self.bob, SHOP)[0])
        self.await_counts(channel, 1)
        self.await_holders(
            channel,
            f"backend={self.alice.port_id}",
            (self.bob.port_id, self.alice.port_id, 80),
        )
        self.release.set()
        self.assertEqual(b"slow", guest.read().body)
        self.await_counts(channel, 0)
