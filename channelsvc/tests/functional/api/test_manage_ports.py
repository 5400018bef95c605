"""Neutron's ports after ``ports delete``, and after a database is restored."""

import contextlib
import sqlite3
import subprocess
import sys
import time

from channelsvc.conductor.lease import Lease
from channelsvc.inventory.own_ports import DEVICE_OWNER
from channelsvc.tests.unit.conductor import test_port_scheduler

_MANAGE = "from channelsvc.cmd import manage; exit(manage.main())"


class PortsTest(test_port_scheduler.PortSchedulerTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.read(self.cloud.add_network()).id
        self.ports = self.cloud.items["ports"]
        self.binding = self.bind(self.blue, mode="port")
        self.run_for(0, "gateway1")

    def delete(self, *options, status=0):
        account = ("auth_type", "auth_url", "user_id", "password")
        settings = self.write_file(
            f"[DEFAULT]\nstate_path = {self.conf.state_path}\n"
            f"[database]\nconnection = {self.conf.database.connection}\n"
            "[neutron]\n"
            + "".join(
                f"{name} = {self.conf.neutron[name]}\n"
                for name in (*account, "project_id", "endpoint_override")
            )
        )
        done = subprocess.run(
            [
                *(sys.executable, "-c", _MANAGE, f"--config-file={settings}"),
                *("ports", "delete", *options),
            ],
            capture_output=True,
            text=True,
        )
        self.assertEqual(status, done.returncode, done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done.stdout + done.stderr

    def test_only_ours_are_deleted_and_only_with_no_conductor(self):
        [ours] = self.ports
        forged = self.cloud.add_port(
            self.blue, device_owner=DEVICE_OWNER, device_id=self.binding.id
        )
        novas = self.cloud.add_port(self.blue, project_id="service")
        # Its clock is ahead, so it holds however slowly the command starts.
        ahead = time.time() + 600
        lease = Lease(self.database, "node1", self.temp_dir(), lambda: ahead)
        lease.renew()

        self.assertIn("conductor is running", self.delete(status=1))
        self.assertIn(f"Would delete port {ours}", self.delete("--dry-run"))
        self.assertEqual(3, len(self.ports))
        self.assertEqual(ours, self.served()["gateway1"].id)

        lease.release()
        self.assertIn(f"Deleted port {ours}", self.delete())
        self.assertEqual({forged["id"], novas["id"]}, self.ports.keys())
        self.assertIn("no port", self.delete())

    def test_a_conductor_that_starts_afterwards_makes_them_again(self):
        self.delete()
        self.assertEqual({}, self.ports)
        self.restart()
        self.run_for(0, "gateway1")
        self.assert_on("gateway1")

    def test_a_refusal_by_neutron_is_one_line(self):
        self.cloud.fail("GET /v2.0/ports", (403, {}))
        [line] = self.delete(status=1).splitlines()
        self.assertIn("list ports", line)

    def test_after_a_restore_newer_ports_go_and_deleted_ones_are_errors(self):
        path = self.conf.database.connection.removeprefix("sqlite:///")
        with (
            contextlib.closing(sqlite3.connect(path)) as live,
            contextlib.closing(sqlite3.connect(":memory:")) as backup,
        ):
            live.backup(backup)
            self.unbind(self.binding)
            newer = self.bind(self.blue, mode="port")
            self.run_for(0, "gateway1")
            [port] = self.ports.values()
            self.assertEqual(newer.id, port["device_id"])
            backup.backup(live)

        self.restart()
        self.run_for(0, "gateway1")

        self.assertEqual({}, self.ports)
        self.assert_error("deleted")
