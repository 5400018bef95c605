"""Access records."""

import json
import os

from channelsvc.relay.worker import access_log
from channelsvc.tests.unit.relay import rig


class RecordsTest(rig.RigTestCase):
    def open_log(self, path):
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        self.addCleanup(os.close, descriptor)
        self.build(access_log=descriptor)
        return self.rig.context.access_log

    def test_a_record_names_the_caller_and_the_outcome(self):
        path = self.write_file("")
        log = self.open_log(path)
        self.rig.configure(require="instance")
        guest, backend = self.connect()
        self.assert_passes(guest, backend)
        guest.close()
        backend.close()
        self.rig.spin()
        for _ in range(60):
            self.assert_reset(self.rig.dial(self.port, rig.BOB))
        log.flush(30)
        with open(path) as file:
            served, *refused = map(json.loads, file)
        expected = {
            "instance_id": "alice-vm",
            "source": rig.ALICE,
            "backend_port": self.server.getsockname()[1],
            "admitted": True,
            "reason": "finished",
            "bytes_from_guest": 4,
        }
        self.assertEqual(expected, {key: served[key] for key in expected})
        self.assertEqual("identity_too_weak", refused[0]["reason"])
        self.assertEqual((50, 10), (len(refused), log.dropped))

    def test_a_full_disk_drops_records_and_counts_them(self):
        log = self.open_log("/dev/full")
        rig.reset(self.connect()[0])
        self.rig.until(lambda: log.dropped)
        self.assert_passes(*self.connect())
        self.assertEqual(1, self.rig.shard.counters().access_records_dropped)

    def test_a_reader_that_never_reads_stalls_nothing(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, writer)
        log = access_log.AccessLog(writer)
        for _ in range(2 * access_log.MAX_QUEUED):
            log.add({"text": "x" * 100})
        self.assertGreater(log.dropped, access_log.MAX_QUEUED // 2)
        os.close(reader)
        log.flush(30)
        self.assertGreater(log.dropped, access_log.MAX_QUEUED)
