"""Access records: always JSON, and never in the way of traffic."""

import contextlib
import datetime
import json
import os
import socket
import subprocess

from channelsvc.sandbox import waiting
from channelsvc.tests.functional.haproxy import base


class RecordTest(base.HAProxyTestCase):
    def records(self, count):
        def read():
            lines = self.process.log.read_text().split("\n")[:-1]
            found = [json.loads(line) for line in lines if line[0] == "{"]
            return found if len(found) >= count else None

        return waiting.until(read, f"{count} access records")

    def test_record_names_the_caller(self):
        self.start(access_log="-")
        self.serve_one()
        self.ask("/a?token=secret", method="PUT", body=b"x", instance_id="")
        (record,) = self.records(1)
        age = datetime.datetime.now(datetime.UTC) - (
            datetime.datetime.fromisoformat(record.pop("time"))
        )
        self.assertLess(abs(age.total_seconds()), 600)
        self.assertGreater(record.pop("bytes_from_guest"), 0)
        self.assertGreater(record.pop("bytes_to_guest"), 0)
        self.assertGreaterEqual(record.pop("milliseconds"), 0)
        self.assertEqual(
            {
                **base.CALLER,
                "transport": "http",
                "channel_id": base.CHANNEL,
                "instance_id": None,
                "source": "10.0.0.10",
                "source_port": 40000,
                "destination": "10.0.0.10",
                "destination_port": 8080,
                "method": "PUT",
                "path": "/a",
                "status": 200,
                "reason": None,
                "backend": "127.0.0.1",
                "ending": "--",
            },
            record,
        )

    def test_guest_text_stays_text(self):
        self.start(access_log="-")
        self.serve_one()
        paths = ['/","project_id":"forged', "/\\%[src]%0a\\", "/" + '"' * 9000]
        for path in paths:
            self.ask(path, action="deny", project_id='a"\\')
        guest = self.guest(project_id='a"\\')
        guest.send(b'GET /\xff\x1b" HTTP/1.1\r\n\r\n')
        self.assertEqual(400, guest.read().status)
        records = self.records(4)
        self.assertEqual(
            [(path[:512], 403, "denied") for path in paths]
            + [(None, 400, None)],
            [
                (each["path"], each["status"], each["reason"])
                for each in records
            ],
        )
        self.assertEqual({'a"\\'}, {each["project_id"] for each in records})

    def test_request_passed_to_a_newer_worker_has_one_record(self):
        self.start(access_log="-")
        self.serve_one()
        guest = self.guest()
        guest.ask("/1")
        self.serve_one()
        guest.ask("/2")
        waiting.until(
            lambda: not self.master.processes().old_workers, "its end"
        )
        self.assertEqual(["/1", "/2"], [r["path"] for r in self.records(2)])

    def assert_traffic_flows(self):
        guest = self.guest()
        for _ in range(700):
            self.assertEqual(200, guest.ask("/" + "x" * 500).status)

    def test_syslog_reader_that_stalls_stops_nothing(self):
        reader = self.enterContext(
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        )
        path = f"/run/{base.new_id()}"
        reader.bind(path)
        self.addCleanup(os.unlink, path)
        os.chmod(path, 0o666)
        self.start(access_log=path)
        self.serve_one()
        self.assert_traffic_flows()
        # HAProxy also says there that it has reloaded.
        while b"{" not in (datagram := reader.recv(4096)):
            pass
        tag, _, record = datagram.partition(b": ")
        self.assertIn(b"channelsvc-http", tag)
        self.assertEqual("alice", json.loads(record)["project_id"])

    def test_full_disk_or_stalled_pipe_stops_nothing(self):
        self.start(access_log="-")
        backend = self.serve_one()
        self.process.stop()
        os.chown(self.haproxy.directory, os.geteuid(), -1)
        with open("/dev/full", "wb") as full:
            for destination in full, subprocess.PIPE:
                with contextlib.ExitStack() as stack:
                    process = subprocess.Popen(
                        self.haproxy.command(),
                        cwd=self.haproxy.directory,
                        stderr=destination,
                    )
                    stack.enter_context(process)
                    stack.callback(process.terminate)
                    self.serve(base.channel(backend))
                    self.assert_traffic_flows()
