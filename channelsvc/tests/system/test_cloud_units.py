"""install/cloud.rst, followed under a real systemd."""

import json

import requests

from channelsvc.sandbox import waiting
from channelsvc.tests import certificates, daemon
from channelsvc.tests.system import inbound, scenario

RELAY, HAPROXY = "channelsvc-relay", "channelsvc-haproxy"
PROXY = "channelsvc-proxy"
CONTROL_PLANE = [
    f"channelsvc-{part}" for part in ("api", "conductor", "agent", "bridge")
]
PROXY_LOG = "/var/log/channelsvc-proxy/access.json"
PROXY_METRICS_PORT = 9794


class CloudUnitsTest(scenario.UnitsTestCase):
    def test_a_guest_is_served_whatever_happens_to_the_control_plane(self):
        host = self.make_cloud_host()
        self.start_cloud_host(host)
        self.hold_traffic(host)
        host.type(host.file("upgrade-check.sh"))
        [agent] = host.api("GET", "/agents")["agents"]
        self.assertIs(False, agent["gateway"])

        caller = self.secure_the_proxy()
        dialled = caller.dial()

        self.refuse_to_replace_the_relay_by_hand()
        host.set_options(
            "relay.conf", relay={"access_log": scenario.ACCESS_LOG}
        )
        for _ in range(2):  # The second finds a relay that a reload started.
            self.reload_the_relay()
        self.refuse_to_replace_the_relay_by_hand()
        self.fail_to_reload_the_relay()
        self.rotate_logs()
        self.assertIn('"connect"', host.run(f"zcat {PROXY_LOG}.1.gz"))
        self.reinstall_units()

        self.kill(*CONTROL_PLANE)
        self.check_serving()
        host.run(f"systemctl stop {' '.join(CONTROL_PLANE)}")
        self.reload_the_relay()
        caller.check(dialled)
        self.assertEqual("0", host.show(PROXY, "NRestarts"))
        self.kill(PROXY)  # The next one has nothing cached.
        caller.dial().close()
        self.await_the_proxys_record()
        host.run(f"systemctl start {' '.join(CONTROL_PLANE)}")
        self.check_serving()

        for unit in RELAY, HAPROXY:
            self.assertEqual("0", host.show(unit, "NRestarts"), unit)
        self.check_no_traceback()

    def secure_the_proxy(self):
        """Configure it as admin/proxy.rst does, and return a caller."""
        host, authority = self.host, certificates.Authority()
        identity = authority.issue(inbound.PROXY_HOST)
        cert, key = "/etc/channelsvc/proxy.pem", "/etc/channelsvc/proxy.key"
        host.path("/root/ca.pem").write_text(authority.certificate)
        host.path(cert).write_text(identity.certificate)
        host.path(key).write_text(identity.key)
        host.run(f"chgrp channelsvc {key}; chmod 640 {key}")
        options = {
            "public_url": f"https://{inbound.PROXY_HOST}:{inbound.PROXY_PORT}",
            "cert_file": cert,
            "key_file": key,
            "access_log": PROXY_LOG,
            "metrics_port": PROXY_METRICS_PORT,
        }
        host.set_options("channelsvc.conf", proxy=options)
        host.run(f"systemctl restart channelsvc-api {PROXY}")
        caller = self.useFixture(inbound.Caller(host, self.network, authority))
        caller.check_the_command("--os-cacert", "/root/ca.pem")
        self.await_the_proxys_record()
        return caller

    def await_the_proxys_record(self):
        """The log and the metrics have one connection, which has ended."""
        lines = waiting.until(
            lambda: self.host.path(PROXY_LOG).read_text().split("\n")[:-1],
            "the proxy's access record",
            daemon.PATIENCE,
        )
        [record] = map(json.loads, lines)
        self.assertEqual(
            ("admin", self.guest.port_id, 200),
            (record["user_id"], record["port_id"], record["status"]),
        )
        url = f"http://127.0.0.1:{PROXY_METRICS_PORT}/metrics"
        self.assertIn(
            "channelsvc_proxy_open_seconds_count 1.0",
            requests.get(url, timeout=daemon.PATIENCE).text,
        )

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
