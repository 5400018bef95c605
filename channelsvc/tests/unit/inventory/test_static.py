"""The static inventory file, and how edits reach SQL."""

import os

from channelsvc import yamlfile
from channelsvc.conductor.sync.file_poller import FilePoller
from channelsvc.inventory import static, static_file
from channelsvc.tests import base as plain
from channelsvc.tests.unit.conductor import base
from channelsvc.tests.unit.conductor.static_networks import (
    BLUE,
    BLUE_ID,
    PORT_ID,
    RED,
    RED_ID,
)


class FormatTest(plain.TestCase):
    def test_a_network_as_windows_saves_it(self):
        text = BLUE.replace(BLUE_ID, BLUE_ID.upper()).replace("\n", "\r\n")
        blue = static_file.load(self.write_file("\ufeff" + text))[BLUE_ID]
        self.assertEqual(
            ("007", True, ["namespace:blue-gw"]),
            (blue.project_id, blue.trusted, blue.anchors),
        )
        [port] = blue.ports
        self.assertEqual(
            ("007", "52:54:00:12:34:56", False),
            (port.project_id, port.mac_address, port.filtered),
        )
        self.assertEqual(
            ["10.0.0.99/32", "10.1.0.0/16"],
            [pair.cidr for pair in port.address_pairs],
        )

    def test_mistakes_are_refused_with_their_line(self):
        same_port = f"    ports: [{{id: {PORT_ID}, fixed_ips: []}}]\n"
        for red, line, cause in [
            (RED.replace(RED_ID, BLUE_ID.upper()), 12, "already the network"),
            (RED.replace("red-gw", "blue-gw"), 15, "namespace of networks[0]"),
            (RED + same_port, 16, "port id of networks[0].ports[0]"),
            (RED.replace("red-gw", "../../proc/1/ns/net"), 15, "give no path"),
            (RED.replace("red-gw", ".."), 15, "ip netns"),
            (RED.replace("red-gw", "-all"), 15, "ip netns"),
            (RED.replace("red-gw", '"a\\n"'), 15, "ip netns"),
            (RED + "    shard: true\n", 16, "shard"),
        ]:
            path = self.write_file(BLUE + red)
            error = self.assertRaises(
                yamlfile.FileError, static_file.load, path
            )
            self.assertIn(f"line {line}:", str(error))
            self.assertIn(cause, str(error))


class EditTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.path = self.write_file(BLUE + RED)
        source = static.StaticInventory(self.path, self.clock)
        self.use(source)
        self.follower = FilePoller(
            source, self.database, self.sync, self.clock
        )
        self.follower.step()
        self.bind(RED_ID)

    def edit(self, text):
        with open(self.path, "w") as file:
            file.write(text)

    def wait(self, seconds):
        self.follower.step()
        self.clock.now += seconds
        self.follower.step()

    def assert_red_is_bound(self, expected=True):
        self.assertEqual(expected, bool(self.bindings_of(RED_ID)))

    def test_a_change_is_copied_at_the_next_step(self):
        self.edit(BLUE + RED.replace("name: red", "name: crimson"))
        self.follower.step()
        self.assertEqual("crimson", self.stored(RED_ID).name)

    def test_an_edit_that_only_a_read_on_demand_saw_is_undone(self):
        self.edit(BLUE + RED.replace("name: red", "name: crimson"))
        self.sync.copy([RED_ID])
        self.edit(BLUE + RED)
        copied, copy_each = [], self.sync.copy_each
        self.sync.copy_each = lambda ids: copied.extend(ids) or copy_each(ids)
        self.follower.step()
        self.assertEqual("red", self.stored(RED_ID).name)
        self.assertEqual([RED_ID], copied)

    def test_a_network_taken_out_takes_its_bindings(self):
        self.edit(BLUE)
        self.wait(static.SETTLE)
        self.assert_red_is_bound(False)
        self.edit("networks: []")
        self.wait(static.SETTLE)
        self.assertIsNone(self.stored(BLUE_ID))

    def test_a_bad_or_missing_file_removes_nothing(self):
        for text in "", "networks:\n", BLUE + "  - id: [", BLUE + RED[:50]:
            # The last good content is a first half, seen in passing.
            self.edit(BLUE)
            self.follower.step()
            self.edit(text)
            self.wait(3600)
            self.assert_red_is_bound()
        os.unlink(self.path)
        self.wait(3600)
        self.assert_red_is_bound()
        self.assertIn("line 1: the file is empty", self.log.output)

    def test_a_writer_that_stalls_half_way_removes_nothing(self):
        with open(self.path, "w") as file:
            print(BLUE, file=file, flush=True)
            self.wait(3600)
            self.wait(3600)
            file.write(RED)
        self.wait(3600)
        self.assert_red_is_bound()

    def test_a_missing_final_newline_delays_nothing(self):
        self.edit(BLUE.rstrip())
        self.wait(static.SETTLE)
        self.assert_red_is_bound(False)
