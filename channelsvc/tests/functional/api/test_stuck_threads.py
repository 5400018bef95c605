"""A thread that is stuck in a running API or conductor does not go unseen."""

from concurrent import futures
import os
import socket
import sqlite3
import sys

import fixtures
import requests

from channelsvc import stuck_threads
from channelsvc.api.server import Server
from channelsvc.inventory import keystone
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import api, daemon

HURRIED_CONDUCTOR = """
from channelsvc import stuck_threads
from channelsvc.cmd import conductor
stuck_threads.REPORT_AFTER, stuck_threads.REPLACE_AFTER = 1, 2
conductor.main()
"""


class StuckThreadsTest(api.ApiTestCase):
    def lock_the_database(self):
        """Make every writer wait, until the result is closed."""
        path = self.api.directory / "channelsvc.db"
        holder = sqlite3.connect(path, timeout=60)
        self.addCleanup(holder.close)
        holder.execute("BEGIN IMMEDIATE")
        return holder

    def test_a_stuck_conductor_is_reported_and_then_left_to_systemd(self):
        directory = self.api.directory
        systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(systemd.close)
        systemd.bind(address := os.path.join(directory, "notify"))
        systemd.settimeout(60)
        inventory = self.write_file("networks: []")
        extra = self.write_file(f"[inventory]\nfile = {inventory}\n")
        conductor = daemon.Daemon(
            "conductor",
            [
                *(sys.executable, "-c", HURRIED_CONDUCTOR),
                f"--config-file={self.api.config_file}",
                f"--config-file={extra}",
            ],
            directory,
            {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "500000"},
        )
        self.addCleanup(conductor.kill)
        conductor.launch()
        self.assertEqual(b"READY=1", systemd.recv(1000))

        holder = self.lock_the_database()
        while b"Renewing the lease" not in (status := systemd.recv(1000)):
            pass
        self.assertIn(b"STATUS=Stuck: ", status)
        log = conductor.log.read_text()
        self.assertIn("Renewing the lease has been stuck", log)
        self.assertIn("in renew\n", log)

        # One is due every 0.05 s, so 20 more would reach REPLACE_AFTER.
        heard = []
        systemd.settimeout(1)
        with self.assertRaisesRegex(TimeoutError, "timed out"):
            while heard.count(b"WATCHDOG=1") <= 21:
                heard.append(systemd.recv(1000))
        holder.close()
        systemd.settimeout(60)
        while systemd.recv(1000) != b"WATCHDOG=1":
            pass

    def test_a_stuck_request_shows_in_the_log_health_and_metrics(self):
        log = self.useFixture(fixtures.FakeLogger(stuck_threads.LOG.name))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.api.conf.set_override("metrics_port", port, "api")
        exporter = Server(self.api.conf, transport.connect(self.api.conf))
        exporter.start()
        self.addCleanup(exporter.stop)

        def shown():
            url = f"{self.api.url}/healthcheck"
            health = requests.get(url, timeout=60).json()["status"]
            text = requests.get(f"http://127.0.0.1:{port}", timeout=60).text
            return health, "\nchannelsvc_api_stuck_threads 1.0" in text

        with futures.ThreadPoolExecutor(1) as pool:
            holder = self.lock_the_database()
            request = pool.submit(self.channel)

            def reported():
                stuck_threads.check(stuck_threads.REPORT_AFTER)
                return shown() == ("DEGRADED", True)

            waiting.until(reported, "the report")
            self.assertRegex(log.output, r"Request req-\S+ has been stuck")
            holder.close()
            request.result()
        stuck_threads.check()
        self.assertEqual(("OK", False), shown())
        self.assertIn("is no longer stuck", log.output)

    def test_a_long_job_that_gets_answers_is_not_stuck(self):
        conf = self.api.conf
        conf.set_override("auth_type", "none", "neutron")
        session = keystone.load_session(conf, "neutron")

        def query():
            with self.api.database.reading() as connection:
                connection.exec_driver_sql("SELECT 1")

        silent = self.enterContext(socket.create_server(("127.0.0.1", 0)))

        def time_out():
            url = f"http://127.0.0.1:{silent.getsockname()[1]}"
            with self.assertRaisesRegex(Exception, "timed out"):
                session.get(url, timeout=0.01)

        for step, stuck in (
            (time_out, 0),
            (query, 0),
            (lambda: session.get(self.api.url, raise_exc=False), 0),
            (lambda: None, 1),
        ):
            with stuck_threads.watched("A long job"):
                for _ in range(3):
                    step()
                    stuck_threads.check(stuck_threads.REPORT_AFTER / 2)
                self.assertEqual(stuck, stuck_threads.count())

    def test_waiting_for_the_broker_is_logged_and_restarts_nothing(self):
        log = self.useFixture(fixtures.FakeLogger(stuck_threads.LOG.name))
        with stuck_threads.watched("Sending", vital=False):
            stuck_threads.check(stuck_threads.REPLACE_AFTER)
            self.assertEqual(0, stuck_threads.count())
        self.assertIn("Sending has been stuck", log.output)
