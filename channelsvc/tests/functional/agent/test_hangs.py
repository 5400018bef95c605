"""Processes that hang are replaced, or else reported."""

import contextlib
import os
import signal
import socket
import subprocess
import sysconfig
import threading

import psutil

from channelsvc.agent.haproxy import driver, master
from channelsvc.agent.reconcile import reconciler
from channelsvc.agent.spawn import processes, watchdog
from channelsvc.host import stall
from channelsvc.sandbox import waiting
from channelsvc.tests.functional.agent import harness


class HangTestCase(harness.AgentTestCase):
    OPTIONS = {"hang_timeout": 1}

    def setUp(self):
        super().setUp()
        self.network = self.make_network()
        self.guest = self.network.add_guest("10.0.0.10")

    def hang(self, pid):
        def resume():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()

        process = psutil.Process(pid)
        self.addCleanup(resume)
        process.suspend()
        return pid

    def await_killed(self, *pids):
        waiting.until(lambda: not any(map(stall.activity, pids)), "its end")

    def await_http(self):
        def answered():
            with self.guest.connect(8082, timeout=1) as sock:
                sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return b" 200 " in sock.recv(100)

        waiting.until(answered, "an answer over HTTP")

    def kills(self, process):
        return self.agent._exporter.registry.get_sample_value(
            "channelsvc_hung_processes_killed_total", {"process": process}
        )

    def workers(self, pid):
        return [each.pid for each in psutil.Process(pid).children()]

    def haproxy(self):
        directory = os.path.join(self.conf.state_path, "haproxy")
        return master.Master(directory).processes()


class SpawnedTest(HangTestCase):
    def test_a_hung_relay_is_replaced_and_the_unbind_applied(self):
        self.start_agent()
        kept = self.bind(self.channel(port=1689), self.network)
        binding = self.bind(self.channel(), self.network)
        held = self.connect(self.guest)
        self.ask(held)
        relay = self.process("relay").pid
        before = self.kills("relay")
        hung = [self.hang(each) for each in (relay, *self.workers(relay))]

        self.unbind(binding, self.network)
        self.await_killed(*hung)
        self.assertRaises(ConnectionError, self.ask, held)
        self.await_served(self.guest, 1689)
        self.await_refused(self.guest)
        self.await_state(kept)
        self.assertEqual(before + 1, self.kills("relay"))

    def test_hung_relay_workers_are_replaced_though_nothing_changes(self):
        self.conf.set_override("worker_timeout", 1, "relay")
        self.conf.set_override("workers", 1, "relay")
        self.start_agent()
        self.bind(self.channel(), self.network)
        self.agent.stop()
        relay = self.process("relay").pid

        self.await_killed(*map(self.hang, self.workers(relay)))
        self.await_served(self.guest)
        self.assertEqual(relay, self.process("relay").pid)

    def test_each_hung_process_of_haproxy_is_replaced(self):
        self.start_agent()
        binding = self.bind(self.channel("http", 8082), self.network)
        idle = self.connect(self.guest, 8082)
        idle.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        idle.recv(4096)
        self.bind(self.channel("http", 8083), self.network)
        before = self.haproxy()

        self.await_killed(self.hang(before.old_workers[-1]))
        self.await_http()
        self.assertEqual(before.worker, self.haproxy().worker)
        self.await_killed(self.hang(before.worker))
        self.await_http()
        self.await_killed(self.hang(self.process("haproxy").pid))
        self.await_http()
        self.await_state(binding)

    def test_what_cannot_be_killed_is_reported_until_it_answers(self):
        # As from another container.
        self.patch(watchdog.Watchdog, "_is_program", lambda *_: False)
        self.start_agent()
        binding = self.bind(self.channel("http", 8082), self.network)
        for pid, name in (
            (self.process("relay").pid, "the relay"),
            (self.haproxy().worker, "HAProxy"),
        ):
            self.hang(pid)
            self.assertEqual(
                f"{name} is not answering on a host",
                self.await_state(binding, "failed").detail,
            )
            os.kill(pid, signal.SIGCONT)
            self.await_state(binding)
            self.await_http()

    def test_an_agent_that_applies_nothing_stops_its_heartbeats(self):
        self.start_agent()
        self.bind(self.channel(), self.network)
        self.assertTrue(self.agent.working())
        released = threading.Event()
        self.addCleanup(released.set)
        self.patch(reconciler, "HUNG", 0.1)
        self.patch(
            reconciler.Reconciler, "_finish", lambda _: released.wait(60)
        )

        self.describe(self.network)
        waiting.until(
            lambda: "no longer applies changes" in self.log.output, "silence"
        )
        self.assertFalse(self.agent.working())


class UnderUnitsTest(HangTestCase):
    """The agent started nothing, and has only the sockets to go by."""

    OPTIONS = {"hang_timeout": 1, "spawn": False}

    def run_unit(self, command, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        unit = subprocess.Popen(command, **quiet, **options)
        self.addCleanup(unit.wait)
        self.addCleanup(unit.terminate)
        return unit.pid

    def test_an_upgraded_relay_and_haproxy_are_killed(self):
        self.start_agent()
        relay = processes.python(
            "channelsvc.cmd.relay",
            f"--state-path={self.conf.state_path}",
            "--user=root",
        )
        first = self.run_unit(relay)
        haproxy = driver.HAProxy(self.conf)
        pids = [self.run_unit(haproxy.command(), cwd=haproxy.directory)]
        binding = self.bind(self.channel("http", 8082), self.network)
        pids.append(self.run_unit(relay))
        self.await_killed(first)
        self.await_http()

        self.await_killed(*map(self.hang, pids))
        self.await_report(binding, lambda r: r.state != "serving", "down")

    def test_the_bridge_is_killed(self):
        config = self.write_file(
            f"[DEFAULT]\nstate_path = {self.conf.state_path}\n"
            "[bridge]\nuser = root\n"
            "[bus:main]\ntransport_url = kombu+memory:///\nexchanges = a\n"
        )
        bridge = self.run_unit(
            processes.python(
                "channelsvc.cmd.bridge", f"--config-file={config}"
            )
        )
        self.conf.set_override("libvirt_uri", "", "guests")
        self.start_agent()
        waiting.until(
            lambda: "Connected to the bridge" in self.log.output, "the bridge"
        )
        self.await_killed(self.hang(bridge))

    def assert_answers_watchdog(self, program, options=""):
        systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(systemd.close)
        systemd.bind(address := os.path.join(self.temp_dir(), "notify"))
        systemd.settimeout(60)
        config = self.write_file(
            f"[DEFAULT]\nstate_path = {self.conf.state_path}\n"
            f"transport_url = kombu+memory:///\n{options}"
        )
        script = os.path.join(sysconfig.get_path("scripts"), program)
        pid = self.run_unit(
            [script, f"--config-file={config}"],
            env=os.environ
            | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "100000"},
        )
        self.addCleanup(os.kill, pid, signal.SIGKILL)
        self.assertEqual(
            [b"READY=1", *[b"WATCHDOG=1"] * 20],
            [systemd.recv(100) for _ in range(21)],
        )

    def test_the_agent_answers_systemds_watchdog(self):
        self.assert_answers_watchdog("channelsvc-agent")

    def test_controllers_answer_systemds_watchdog_through_an_outage(self):
        silent = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(silent.close)
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        options = (
            f"[database]\nconnection = mysql+pymysql://{address}/channels\n"
            "[api]\nport = 0\n"
            "[inventory]\ndriver = neutron\n"
            f"[neutron]\nauth_type = none\nendpoint = http://{address}\n"
        )
        for program in "channelsvc-api", "channelsvc-conductor":
            self.assert_answers_watchdog(program, options)
