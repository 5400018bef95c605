"""Faults stay with their binding, and mend by themselves."""

import os
import pathlib
import signal
import socket

from channelsvc.sandbox import waiting
from channelsvc.tests import end_to_end


class SitesTest(end_to_end.EndToEndTestCase):
    def test_a_late_namespace_is_served_and_so_is_its_successor(self):
        late = self.make_network("late", "alice", with_site=False)
        guest = late.add_guest("10.0.0.10")
        self.publish(late)
        binding = self.bind(self.web_channel(), late, "IDLE")
        for _ in range(3):
            late.create_site()
            waiting.until(lambda: self.get(guest)[0] == 200, "service")
            self.await_status(binding)
            late.delete_site()
        self.await_status(binding, "IDLE")

    def test_a_taken_port_fails_one_binding_until_it_is_free(self):
        with self.blue.site.entered():
            squatter = socket.create_server(("169.254.169.254", 8082))
        self.addCleanup(squatter.close)
        web = self.web_channel()
        failed = self.bind(web, self.blue, "ERROR")
        self.assertIn("8082", failed["status_detail"])
        self.assertIn("in use", failed["status_detail"])
        self.bind(web, self.red)
        self.bind(self.line_channel(), self.blue)
        squatter.close()
        self.await_status(failed)
        self.seen_as(self.alice)

    def test_a_broken_namespace_fails_one_binding_until_it_is_mended(self):
        self.blue.delete_site()
        pathlib.Path(self.blue.site.path).touch()
        web = self.web_channel()
        failed = self.bind(web, self.blue, "ERROR")
        self.assertIn("namespace", failed["status_detail"])
        self.bind(web, self.red)
        os.remove(self.blue.site.path)
        self.blue.create_site()
        self.await_status(failed)
        self.seen_as(self.alice)

    def test_a_broken_inventory_edit_changes_nothing(self):
        binding = self.bind(self.web_channel(), self.blue)
        self.service.inventory_file.write_text("networks:\n- id: [\n")
        waiting.until(
            lambda: "inventory.yaml, line" in self.service.log_tail(),
            "the fault to be logged",
        )
        self.assertEqual("ACTIVE", self.reread(binding)["status"])
        self.seen_as(self.alice)


class CrashTest(end_to_end.EndToEndTestCase):
    def setUp(self):
        super().setUp()
        self.lines = self.bind(self.line_channel(), self.blue)
        self.bind(self.web_channel(), self.blue)

    def test_the_data_plane_outlives_the_service_and_is_adopted(self):
        held = self.connect(self.alice, 1688)
        self.say(held)
        pids = [self.pid_of(part) for part in ("relay", "haproxy")]

        self.service.kill()
        self.say(held)
        self.say(self.connect(self.alice, 1688))
        self.seen_as(self.alice)

        self.service.start()
        self.bind(self.web_channel(8083), self.blue)
        self.seen_as(self.alice, 8083)
        self.say(held)
        self.assertEqual(pids, [self.pid_of(p) for p in ("relay", "haproxy")])
        self.unbind(self.lines)
        self.assert_cut_off(held)

    def test_a_crashed_relay_or_haproxy_comes_back(self):
        for part in ("relay", "haproxy"):
            crashed = self.pid_of(part)
            os.kill(crashed, signal.SIGKILL)
            waiting.until(
                lambda part=part, crashed=crashed: (
                    self.pid_of(part) != crashed
                ),
                f"a new {part}",
            )
            waiting.until(self.served, "service")

    def served(self):
        return self.get(self.alice)[0] == 200
