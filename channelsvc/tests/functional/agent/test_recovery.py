"""Restarts, crashes and outages."""

import json
import os
import pathlib
import signal
import subprocess

from channelsvc.agent.reconcile import relay_connection
from channelsvc.agent.service import Agent
from channelsvc.agent.spawn import processes
from channelsvc.host import privileges
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.observed.gateway_pool import RELAY_DOWN_ANCHOR
from channelsvc.model.observed.identity import Caller
from channelsvc.sandbox import waiting
from channelsvc.tests.functional.agent import harness


class RecoveryTest(harness.AgentTestCase):
    def setUp(self):
        super().setUp()
        self.network = self.make_network()
        self.guest = self.network.add_guest("10.0.0.10")
        self.start_agent()

    def test_a_new_agent_adopts_the_data_plane(self):
        self.bind(self.channel("http", 8082), self.network)
        binding = self.bind(self.channel(host="localhost"), self.network)
        live = self.connect(self.guest)
        pids = [self.process(name).pid for name in ("relay", "haproxy")]

        self.agent.stop()
        self.assert_served(self.guest)
        self.conductor.reports = {}
        self.start_agent()
        self.await_state(binding)
        self.assertEqual(self.guest.port_id, self.ask(live))
        self.assertEqual(200, self.get(self.guest))
        self.assertEqual(
            pids, [self.process(name).pid for name in ("relay", "haproxy")]
        )

    def test_the_saved_plan_is_served_while_no_conductor_answers(self):
        self.bind(self.channel("http", 8082), self.network)
        self.bind(self.channel(), self.network)
        self.agent.stop()
        self.assertEqual(0o600, os.stat(self.saved_plan()).st_mode & 0o777)

        # As after a reboot: no process and no namespace is the same.
        self.conductor.up = False
        self.assertEqual(
            ["haproxy", "relay"], processes.stop_spawned(self.conf.state_path)
        )
        self.network.delete_site()
        self.start_agent()
        for _ in range(2):
            self.network.create_site()
            self.await_served(self.guest)
            waiting.until(lambda: self.get(self.guest) == 200, "HAProxy")
            self.network.delete_site()

    def test_a_corrupt_plan_is_set_aside_and_nothing_is_removed(self):
        self.bind(self.channel("http", 8082), self.network)
        binding = self.bind(self.channel(), self.network)
        live = self.connect(self.guest)
        self.agent.stop()
        path = pathlib.Path(self.saved_plan())
        path.write_bytes(path.read_bytes()[:-40])
        self.unbind(binding, self.network)

        self.conductor.up = False
        self.start_agent()
        self.assertIn("The saved plan cannot be read", self.log.output)
        self.assertTrue(os.path.exists(f"{path}.corrupt"))
        waiting.until(
            lambda: self.log.output.count("Connected to the relay") == 2,
            "the adoption",
        )
        self.assertFalse(self.agent.wait_reported(0.5))
        self.assertEqual(self.guest.port_id, self.ask(live))
        self.assertEqual(200, self.get(self.guest))

        self.conductor.up = True
        self.await_refused(self.guest)
        self.assertEqual(200, self.get(self.guest))

    def test_crashed_processes_come_back_without_privileges(self):
        self.bind(self.channel("http", 8082), self.network)
        uid, _ = privileges.account("nobody") or (os.geteuid(), None)
        for name in ("relay", "haproxy"):
            process = self.process(name)
            before = process.pid
            process.signal(signal.SIGKILL)
            waiting.until(
                lambda p=process, b=before: (
                    p.pid not in (None, b) and self.get(self.guest) == 200
                ),
                f"{name} to serve again",
            )
            self.assertEqual(process.pid, os.getsid(process.pid))
            status = pathlib.Path(f"/proc/{process.pid}/status").read_text()
            self.assertIn(f"Uid:\t{uid}\t{uid}\t", status)
            self.assertIn("CapPrm:\t0000000000000000", status)

    def test_a_relay_that_returns_at_once_changes_no_status(self):
        # However slow the machine, the agent is still within its grace.
        self.patch(relay_connection, "_PAUSES", (0.02,) * 5000)
        self.bind(self.channel("http", 8082), self.network)
        self.conductor.states.clear()
        relay = self.process("relay")
        before = relay.pid
        relay.signal(signal.SIGKILL)

        waiting.until(
            lambda: (
                relay.pid not in (None, before) and self.get(self.guest) == 200
            ),
            "the relay to serve again",
        )
        # Reports arrive in order, so this one follows any about the outage.
        self.bind(self.channel(), self.network)
        self.assertEqual({"serving"}, self.conductor.states)

    def test_new_settings_replace_the_relay_and_no_connection(self):
        self.bind(self.channel(), self.network)
        live = self.connect(self.guest)
        self.ask(live)
        old = self.process("relay").pid
        self.agent.stop()

        self.conf.set_override("workers", 3, "relay")
        self.start_agent()
        log = self.process("relay").log
        waiting.until(
            lambda: "with 3 workers" in log.read_text(), "the upgrade"
        )
        self.assertNotEqual(old, self.process("relay").pid)
        self.assertEqual(self.guest.port_id, self.ask(live))
        self.bind(self.channel(port=1689), self.network)

    def test_a_relay_that_was_upgraded_meanwhile_is_stopped_too(self):
        self.bind(self.channel(), self.network)
        self.agent.stop()
        upgrade = processes.python(
            "channelsvc.cmd.relay",
            f"--config-file={self.conf.state_path}/agent/relay.conf",
            "--user=nobody",
            "--detach",
        )
        with open(self.process("relay").log, "ab") as log:
            subprocess.run(upgrade, stdout=log, stderr=log, check=True)
        self.assert_served(self.guest)

        self.assertIn("relay", processes.stop_spawned(self.conf.state_path))
        self.await_refused(self.guest)

    def test_what_the_relay_refuses_fails_only_its_own_network(self):
        other = self.make_network()
        channel = self.channel()
        self.agent.stop()
        good = self.bind(channel, self.network, None)
        bad = self.bind(channel, other, None)
        self.describe(other, callers=[Caller(prefix="nonsense")])

        self.start_agent()
        self.await_state(good)
        self.assertIn("refused", self.await_state(bad, "failed").detail)
        self.assert_served(self.guest)
        self.describe(other)
        self.await_state(bad)

    def test_one_state_path_has_one_agent(self):
        for refused in (
            Agent(self.conf, self.transport).start,
            lambda: processes.stop_spawned(self.conf.state_path),
        ):
            error = self.assertRaises(OSError, refused)
            self.assertIn("another agent is running", str(error))

    def test_the_first_request_after_serving_is_answered(self):
        for port in range(8082, 8087):
            self.bind(self.channel("http", port), self.network)
            self.assertEqual(200, self.get(self.guest, port))

    def test_an_unknown_caller_makes_the_agent_ask_for_a_refresh(self):
        self.bind(self.channel("http", 8082), self.network)
        newcomer = self.network.add_guest("10.0.0.11")
        self.describe(self.network, hint=False)
        stranger = self.network.add_guest("10.0.0.12")

        waiting.until(lambda: self.get(newcomer) == 200, "the refresh")
        waiting.until(lambda: self.get(stranger) == 403, "the confirmation")
        self.assertIn(
            [self.network.id],
            [each.refresh for each in self.conductor.requests],
        )

    def test_each_kind_of_bad_channel_fails_only_its_own_binding(self):
        def from_the_future(text):
            plan = json.loads(text)
            for channel in plan.get("channels", ()):
                if channel["ports"] == [1]:
                    channel["teleport"] = True
            return json.dumps(plan)

        self.conductor.rewrite = from_the_future
        channels = {
            "upgrade the agents": self.channel(port=1),
            "name does not resolve": self.channel(port=2, host="x.invalid"),
            "not one that the channel may use": self.channel(
                port=3, host="localhost", allowed_cidrs=["0.0.0.0/0"]
            ),
        }
        for cause, channel in channels.items():
            binding = self.bind(channel, self.network, "failed")
            detail = self.conductor.reports[binding.id].detail
            self.assertIn(cause, detail)
            self.assertNotIn(channel.backends[0].host, detail)
        self.bind(self.channel(), self.network)
        self.assert_served(self.guest)
        self.assertRaises(OSError, self.assert_served, self.guest, 3)

    def test_backend_health_is_reported_by_name(self):
        channel = self.channel()
        channel.backends.append(Backend(host="x.invalid", port=1))
        binding = self.bind(channel, self.network, "partial")
        self.assert_served(self.guest)
        report = self.await_report(
            binding, lambda r: len(r.backends) == 2, "healthy in part"
        )
        self.assertEqual(
            [("127.0.0.1", True), ("x.invalid", False)],
            [(each.host, each.healthy) for each in report.backends],
        )


class WithoutSpawnTest(harness.AgentTestCase):
    OPTIONS = {"spawn": False}

    def start_relay(self):
        self.process("relay").spawn(
            processes.python(
                "channelsvc.cmd.relay", f"--state-path={self.conf.state_path}"
            )
        )

    def test_nothing_is_serving_until_someone_starts_the_relay(self):
        network = self.make_network()
        guest = network.add_guest("10.0.0.10")
        self.start_agent()
        binding = self.bind(self.channel(), network, "waiting")
        self.assertIn("relay", self.conductor.reports[binding.id].detail)

        self.start_relay()
        self.await_state(binding)
        self.assert_served(guest)

        self.bind(self.channel("http", 8082), network, "waiting")
        self.assertRaises(ConnectionRefusedError, guest.connect, 8082)

    def test_a_gateway_says_while_its_relay_is_down(self):
        self.conf.set_override("gateway", True, "agent")
        self.start_agent()
        waiting.until(
            lambda: RELAY_DOWN_ANCHOR in self.conductor.anchors, "the anchor"
        )
        self.start_relay()
        waiting.until(
            lambda: RELAY_DOWN_ANCHOR not in self.conductor.anchors, "its loss"
        )
