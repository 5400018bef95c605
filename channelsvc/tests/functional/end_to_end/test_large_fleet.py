"""A real host among enough others to send heartbeats and be summarised."""

import contextlib
import sqlite3

from channelsvc.conductor.heartbeats import FEWEST_HOSTS
from channelsvc.model.wire.report import SUMMARISED_FROM
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import end_to_end


class LargeFleetTest(end_to_end.EndToEndTestCase):
    # The least intervals with which there are checks. Each heartbeat is one.
    CONFIG = "[agent]\nreport_interval = 3\nresync_interval = 8\n"

    def sql(self, statement, *values):
        path = self.service.state_path / "channelsvc.sqlite"
        database = sqlite3.connect(path, timeout=60)
        with contextlib.closing(database), database:
            return database.execute(statement, values).fetchall()

    def await_heartbeats(self):
        """Wait until the host is heard twice with no report in between."""
        heard = {}

        def heard_twice():
            [(sequence, at)] = self.sql(
                "SELECT report_sequence, reported_at FROM agents "
                "WHERE host = 'sandbox'"
            )
            heard.setdefault(sequence, set()).add(at)
            return sequence is not None and len(heard[sequence]) > 2

        waiting.until(heard_twice, "two heartbeats", timeout=120)

    def test_an_idle_host_stays_active_and_follows_a_change_with_no_hint(self):
        for number in range(FEWEST_HOSTS):
            self.sql(
                "INSERT INTO agents (host, version, gateway, report_interval, "
                "created_at, reported_at, steady_since) "
                "VALUES (?, '1', 0, 10, 0, 0, 0)",
                f"retired{number}",
            )
        backend = self.backend(backends.tcp_backend)
        for port in range(2000, 2000 + (SUMMARISED_FROM + 1) // 2):
            channel = self.channel("tcp", port, backend)
            for network in self.blue, self.red:
                body = {"channel_id": channel["id"], "network_id": network.id}
                made = self.api("POST", "/bindings", {"binding": body})
        binding = self.await_status(made["binding"])

        self.await_heartbeats()
        self.await_status(binding)
        self.assertEqual([], self.sql("SELECT * FROM binding_reports"))
        self.assertTrue(end_to_end.accepts(self.bob, port))

        self.sql("DELETE FROM bindings WHERE id = ?", binding["id"])
        self.sql("UPDATE networks SET revision = revision + 1")
        waiting.until(
            lambda: not end_to_end.accepts(self.bob, port), "the port to close"
        )
        self.assertTrue(end_to_end.accepts(self.alice, port))
