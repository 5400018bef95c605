"""install/cloud.rst, followed under a real systemd."""

from channelsvc.tests.system import scenario

RELAY, HAPROXY = "channelsvc-relay", "channelsvc-haproxy"
CONTROL_PLANE = [
    f"channelsvc-{part}"
    for part in ("api", "conductor", "proxy", "agent", "bridge")
]


class CloudUnitsTest(scenario.UnitsTestCase):
    def test_a_guest_is_served_whatever_happens_to_the_control_plane(self):
        host = self.make_cloud_host()
        self.start_cloud_host(host)
        self.hold_traffic(host)
        host.type(host.file("upgrade-check.sh"))
        [agent] = host.api("GET", "/agents")["agents"]
        self.assertIs(False, agent["gateway"])

        self.refuse_to_replace_the_relay_by_hand()
        host.set_options(
            "relay.conf", relay={"access_log": scenario.ACCESS_LOG}
        )
        for _ in range(2):  # The second finds a relay that a reload started.
            self.reload_the_relay()
        self.refuse_to_replace_the_relay_by_hand()
        self.fail_to_reload_the_relay()
        self.rotate_logs()
        self.reinstall_units()

        self.kill(*CONTROL_PLANE)
        self.check_serving()
        host.run(f"systemctl stop {' '.join(CONTROL_PLANE)}")
        self.reload_the_relay()
        host.run(f"systemctl start {' '.join(CONTROL_PLANE)}")
        self.check_serving()

        for unit in RELAY, HAPROXY:
            self.assertEqual("0", host.show(unit, "NRestarts"), unit)
        self.check_no_traceback()

    def relay_pid(self):
        """Return it, once sure that it is the one that systemd follows."""
        pid = self.host.path("/var/lib/channelsvc/relay/relay.pid").read_text()
        self.assertEqual(pid.strip(), self.host.show(RELAY, "MainPID"))
        self.assertEqual("active", self.host.show(RELAY, "ActiveState"))
        return pid

    def reload_the_relay(self):
        before = self.relay_pid()
        self.host.follow("admin/relay.rst", "systemctl reload")
        self.assertNotEqual(before, self.relay_pid())
        self.held.check()

    def fail_to_reload_the_relay(self):
        host, before = self.host, self.relay_pid()
        host.set_options("relay.conf", relay={"workers": "many"})
        done = host.attempt(f"systemctl reload {RELAY}")
        self.assertEqual(1, done.returncode)
        self.assertEqual(before, self.relay_pid())
        host.set_options("relay.conf", relay={"workers": "3"})
        self.held.check()

    def refuse_to_replace_the_relay_by_hand(self):
        host, before = self.host, self.relay_pid()
        command = host.commands("admin/relay.rst", "--detach").strip()
        self.assertIn(command, host.run(f"systemctl cat {RELAY}"))
        as_its_user = f"setpriv --reuid={RELAY} --regid={RELAY} --init-groups"
        for prefix in "", as_its_user:
            # To a file: a relay that did start would keep a pipe open.
            done = host.attempt(f"{prefix} {command} &>/root/said")
            self.assertEqual(1, done.returncode)
            self.assertIn(
                f"run 'systemctl reload {RELAY}.service'",
                host.path("/root/said").read_text(),
            )
            self.assertEqual(before, self.relay_pid())
        self.held.check()
