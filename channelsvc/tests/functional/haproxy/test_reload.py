"""Changing channels under traffic, and finding HAProxy again."""

import concurrent.futures
import itertools
import os
import pathlib
import re
import signal
import threading

from channelsvc.agent.haproxy import driver
from channelsvc.host import privileges
from channelsvc.sandbox import waiting
from channelsvc.tests import certificates
from channelsvc.tests.functional.haproxy import base, peers


class ReloadTest(base.HAProxyTestCase):
    def change(self, backend, number):
        self.serve(
            base.channel(backend, http={"headers": {"X-Change": str(number)}})
        )

    def begin_upload(self, channel_id=base.CHANNEL):
        """Return a guest whose request is one byte short of its end."""
        guest = self.guest(channel_id)
        guest.send(peers.request("/", "Content-Length: 1", method="PUT"))
        return guest

    def test_reloads_lose_no_request(self):
        backend, done = self.backend(), threading.Event()
        self.change(backend, 0)

        def load(keep_alive):
            guest = self.connect()
            for _ in range(200_000):
                response = guest.ask(method="POST", body=b"x")
                self.assertEqual(200, response.status)
                if done.is_set():
                    break
                if response.get("Connection") == ["close"] or not keep_alive:
                    guest.close()
                    guest = self.connect()
            guest.close()

        with concurrent.futures.ThreadPoolExecutor() as pool:
            loads = [pool.submit(load, kept) for kept in (True, True, False)]
            try:
                for number in range(1, 21):
                    self.change(backend, number)
            finally:
                done.set()
        for each in loads:
            each.result()
        changes = {seen.get("X-Change")[0] for seen in backend.seen}
        self.assertGreater(len(changes), 10)

    def test_changed_backend_gets_new_requests_while_old_ones_finish(self):
        old = self.serve_one()
        uploading, kept = self.begin_upload(), self.guest()
        kept.ask()
        waiting.until(lambda: len(old.seen) == 2, "the upload to begin")
        self.serve(base.channel(self.backend("new")))
        self.assertEqual(b"new", self.ask().body)
        self.assertEqual(b"new", kept.ask().body)
        uploading.send(b"x")
        self.assertEqual(b"a", uploading.read().body)
        waiting.until(
            lambda: not self.master.processes().old_workers,
            "the old worker to end",
        )

    def test_kept_alive_connection_meets_the_new_rules(self):
        backend = self.serve_one(http={"headers": {"X-Old": "secret"}})
        guests = [
            self.guest(project_id="bob", source="10.0.0.7") for _ in range(3)
        ]
        for guest in guests:
            guest.ask()
        http = {"allow": [{"path_prefix": "/a"}], "headers": {"X-New": "{ip}"}}
        self.serve(base.channel(backend, http=http))

        self.assert_refused(guests[0], guests[0].ask("/b"), 403)
        self.assertEqual(200, guests[1].ask("/a", "X-New: forged").status)
        seen = backend.seen[-1]
        self.assertEqual(["10.0.0.7"], seen.get("X-New"))
        self.assertEqual(["bob"], seen.get("X-Channel-Project-Id"))
        self.assertEqual([], seen.get("X-Old"))
        self.serve()
        self.assert_refused(guests[2], guests[2].ask("/a"), 503)

    def test_kept_alive_connection_keeps_its_allowance_and_port(self):
        backend = self.serve_one()
        guest = self.guest(port=backend.port, guest_id="mine")
        guest.ask()
        self.serve(base.channel({"host": backend.host}))
        self.assertEqual(200, guest.ask().status)
        worker = self.master.processes().worker
        self.assertIn("|mine ", self.master.ask(worker, "show table rates"))

    def test_old_workers_do_not_pile_up(self):
        self.start(max_old_workers=3)
        backend = self.serve_one()
        uploading = self.begin_upload()
        waiting.until(lambda: backend.seen, "the upload to begin")
        for number in range(8):
            self.change(backend, number)
            self.assertEqual(200, self.guest().ask().status)
        waiting.until(
            lambda: len(self.master.processes().old_workers) == 3,
            "surplus workers to end",
        )
        uploading.send(b"x")
        self.assertEqual(200, uploading.read().status)

    def test_requests_outlast_many_changes_to_another_channel(self):
        backend = self.serve_one()
        other, uploads = base.new_id(), []
        for number in range(1, 21):
            uploads.append(self.begin_upload())
            waiting.until(
                lambda: len(backend.seen) == len(uploads), "it to begin"
            )
            self.serve(
                base.channel(backend),
                base.channel(backend, id=other, idle_timeout=number),
            )
        for upload in uploads:
            upload.send(b"x")
            self.assertEqual(200, upload.read().status)

    def test_one_channel_cannot_end_anothers_requests(self):
        self.start(max_old_workers=2)
        backend, greedy = self.backend(), base.new_id()
        uploads = []
        for number, channel_id in enumerate([base.CHANNEL, *[greedy] * 3]):
            http = {"headers": {"X-Change": str(number)}}
            self.serve(
                base.channel(backend),
                base.channel(backend, id=greedy, http=http),
            )
            uploads.append(self.begin_upload(channel_id))
            waiting.until(
                lambda: len(backend.seen) == len(uploads), "the upload"
            )
        self.assertIsNone(uploads[1].read())
        uploads[0].send(b"x")
        self.assertEqual(200, uploads[0].read().status)

    def test_request_rates_outlast_a_reload(self):
        backend, numbers = self.serve_one(), itertools.count()

        def ask(command):
            return self.master.ask(self.master.processes().worker, command)

        def carried_over():
            guest = f"guest{next(numbers)}"
            self.ask(guest_id=guest)
            self.change(backend, guest)
            # On a slow machine the entry may expire during the reload.
            return f"|{guest} " in ask("show table rates")

        def ready_to_teach():
            flags = re.search(r"flags=(\w+)", ask("show peers"))
            return flags and int(flags[1], 16) & 3 == 3

        waiting.until(ready_to_teach, "it to stop expecting a predecessor")
        waiting.until(carried_over, "the new worker to know the guest")

    def test_no_reload_without_a_change(self):
        backend = self.backend()
        channels = [base.channel(backend, id=base.new_id()) for _ in range(2)]
        self.serve(*channels)
        before = self.master.processes()
        self.serve(*reversed(channels))
        self.haproxy = driver.HAProxy(self.conf)
        self.haproxy.prepare(privileges.account("nobody"))
        self.assertTrue(self.haproxy.running())
        self.serve(*channels)
        after = self.master.processes()
        self.assertEqual(before.worker, after.worker)
        self.assertEqual(before.reloads, after.reloads)

    def test_respawned_process_serves_without_the_agent(self):
        self.serve_one()
        os.kill(self.master.processes().worker, signal.SIGKILL)
        self.assertTrue(self.process.wait(30))
        self.assertFalse(self.haproxy.running())
        self.assertRaises(driver.Unavailable, self.haproxy.statistics)
        self.process.spawn(self.haproxy.command(), user="nobody")
        self.assertEqual(200, waiting.until(self.ask, "an answer").status)

    def test_recovers_from_a_failed_reload(self):
        backend = self.serve_one()
        path = pathlib.Path(self.haproxy.directory, "haproxy.cfg")
        path.write_text("nonsense\n")
        self.master.reload()
        waiting.until(lambda: self.master.processes().failed, "it to fail")
        self.serve(base.channel(backend))
        self.assertIn(base.CHANNEL, path.read_text())
        self.assertEqual(200, self.ask().status)

    def test_bad_channels_do_not_stop_the_others(self):
        self.start()
        backend = self.backend()
        weak = certificates.Authority().issue("client", key_bits=1024)
        bad = [
            base.channel(backend, id=base.new_id(), **fields)
            for fields in [
                {"http": {"tls": weak.as_client()}},
                {"addresses": {backend.host: ["0.0.0.0"]}},
                {"addresses": {backend.host: ["name\n.endif"]}},
            ]
        ]
        good = [base.channel(backend, id=base.new_id()) for _ in range(3)]
        for _ in range(2):
            faults = self.haproxy.apply([*good[:2], *bad, good[2]])
            self.assertEqual({each.plan.id for each in bad}, set(faults))
        self.assertIn("http.tls", faults[bad[0].plan.id])
        self.assertEqual(1, self.log.output.count("HAProxy cannot load"))
        self.assertEqual(
            [200] * 3 + [503] * 3,
            [self.ask(channel_id=c.plan.id).status for c in good + bad],
        )

    def test_counters_grow_across_reloads(self):
        backend = self.backend()
        for number in range(3):
            self.change(backend, number)
            kept = self.guest()
            kept.ask()
            self.ask(action="deny")
        self.change(backend, 3)
        kept.ask()
        waiting.until(
            lambda: self.counted().responses == {"2xx": 4, "4xx": 3},
            "each response to be counted once",
        )
        self.assertEqual({"denied": 3}, self.counted().refused)

    def test_secrets_are_private_and_go_with_their_channel(self):
        client = certificates.Authority().issue("client")
        self.serve_one(
            signing_secret="s3cret", http={"tls": client.as_client()}
        )
        directory = pathlib.Path(self.haproxy.directory)
        (key,) = directory.glob("*.pem")
        owner = directory.stat().st_uid
        for name in key.name, "haproxy.cfg", "master.sock", "peers.sock":
            path = directory / name
            self.assertEqual(0o600, path.stat().st_mode & 0o777)
            self.assertEqual(owner, path.stat().st_uid)
        self.assertEqual(0, (directory / "http.sock").stat().st_mode & 0o7)
        self.serve()
        self.assertFalse(key.exists())
