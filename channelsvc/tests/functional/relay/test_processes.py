"""Upgrades, crashes and privileges."""

import contextlib
import os
import pathlib
import random
import signal
import socket
import subprocess
import sys
import threading

from channelsvc.host import framing, privileges
from channelsvc.host.framing import Rejected
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.api.client import RelayGone
from channelsvc.sandbox import waiting
from channelsvc.tests.functional.relay import harness
from channelsvc.tests.functional.relay.harness import TCP, UDP, alive, echoes

HANGING_SUCCESSOR = """
import time
from channelsvc.host import framing, paths, privileges
from channelsvc.relay.api import messages, snapshot
sock = paths.Directory(".").connect("control.sock", 60)
privileges.drop("nobody")
old = framing.FramedSocket(sock, 60)
old.send(snapshot.TakeOver())
kinds = (messages.RelayUpdate, messages.AddListeners, snapshot.Sessions)
while not isinstance(old.receive(*kinds)[0], snapshot.Sessions):
    old.send(framing.Done())
time.sleep(120)
"""


class Traffic(contextlib.AbstractContextManager):
    """Checked streams, flows and new connections, each in a thread."""

    def __init__(self, guests):
        self.failures, self.rounds = [], {}
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._run, args=(guest, *kind))
            for guest in guests
            for kind in [(TCP, 100_000, 1), (UDP, 1000, 1), (TCP, 10, 0)]
        ]
        for thread in self._threads:
            self.rounds[thread] = 0
            thread.start()

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def goes_on(self):
        before = dict(self.rounds)
        waiting.until(
            lambda: (
                self.failures
                or all(self.rounds[each] > before[each] for each in before)
            ),
            "traffic",
        )
        return not self.failures

    def _run(self, guest, kind, size, keep):
        try:
            while not self._stop.is_set():
                with guest.connect(harness.PORT, kind=kind) as sock:
                    while not self._stop.wait(0.002):
                        assert echoes(sock, random.randbytes(size))
                        self.rounds[threading.current_thread()] += 1
                        if not keep:
                            break
        except Exception as error:
            self.failures.append(error)


class ProcessTestCase(harness.RelayTestCase):
    def setUp(self):
        super().setUp()
        self.relay = self.start()
        backend = self.echo_backend()
        self.networks = [self.network(), self.network()]
        for name, network in zip("ad", self.networks, strict=True):
            network.id = name  # These two fall to different workers.
            self.serve(network, backend)
        self.guests = [network.guests[0] for network in self.networks]


class UpgradeTest(ProcessTestCase):
    def test_upgrades_under_load_lose_nothing(self):
        state = self.client.state()
        idle = [
            self.dial(self.guests[0], kind, host)
            for kind in (TCP, UDP)
            for host in (harness.LINK_LOCAL_IPV4, harness.LINK_LOCAL_IPV6)
            for _ in range(40)
        ]
        self.assertTrue(all(map(echoes, idle)))
        with Traffic(self.guests) as traffic:
            for workers in (3, 1, 2):
                old, old_workers = self.relay, self.workers()
                client = self.client
                self.relay = self.start(workers=workers)
                self.assertEqual(0, old.wait(30))
                self.assertEqual([], list(filter(alive, old_workers)))
                self.assertRaises(RelayGone, client.wait, 30)
                self.assertTrue(traffic.goes_on(), traffic.failures)
        self.assertTrue(all(map(echoes, idle)))
        self.assertEqual(
            set(state.listeners), set(self.client.state().listeners)
        )
        usage = self.usage(self.networks[0])
        self.assertEqual((81, 81), (usage.flows, usage.open_flows))
        self.assertEqual(({}, {"finished"}), (usage.refused, set(usage.ended)))

    def test_the_old_relay_serves_on_when_the_new_one_cannot(self):
        socks = [self.dial(self.guests[0]) for _ in range(80)]
        self.assertTrue(all(map(echoes, socks)))
        with Traffic(self.guests) as traffic:
            for failing in (
                self.launch(workers="many"),
                self.launch(agent_user="no-such-user"),
                self.launch("--detach", prefix=["prlimit", "--nofile=100"]),
            ):
                self.assertEqual(1, failing.wait(60))
            self.assertTrue(traffic.goes_on(), traffic.failures)
        self.assertEqual(self.relay.pid, self.client.state().pid)
        self.assertTrue(all(map(echoes, socks)))
        self.assertIn("out of file descriptors", self.relay_log.read_text())

    def test_a_successor_may_die_at_any_step(self):
        kinds = (
            messages.RelayUpdate,
            messages.AddListeners,
            snapshot.Sessions,
            snapshot.HandoverComplete,
        )
        with Traffic(self.guests) as traffic:
            for last in kinds:
                self.assertTrue(traffic.goes_on(), traffic.failures)
                successor = self.control_socket()
                successor.send(snapshot.TakeOver())
                while True:
                    message, descriptors = successor.receive(*kinds)
                    framing.close_all(descriptors)
                    if isinstance(message, last):
                        break
                    successor.send(framing.Done())
                successor.close()
            self.assertTrue(traffic.goes_on(), traffic.failures)
        self.assertEqual(self.relay.pid, self.client.state().pid)

    def test_a_successor_that_hangs_is_given_up(self):
        sock = self.dial(self.guests[0])
        self.assertTrue(echoes(sock))
        successor = subprocess.Popen(
            [sys.executable, "-c", HANGING_SUCCESSOR],
            cwd=self.state_path / messages.DIRECTORY,
        )
        self.addCleanup(successor.wait)
        self.addCleanup(successor.kill)
        waiting.until(
            lambda: "failed to take over" in self.relay_log.read_text(),
            "the old relay to give up",
            90,
        )
        self.assertEqual(-signal.SIGKILL, successor.wait(30))
        self.assertTrue(echoes(sock))

    def test_systemd_is_told_of_the_new_main_process(self):
        with socket.socket(socket.AF_UNIX, UDP) as systemd:
            systemd.bind("\0notify")
            systemd.settimeout(30)
            environment = {"NOTIFY_SOCKET": "@notify"}
            self.start(environment=environment)
            self.assertEqual(b"READY=1", systemd.recv(100))
            self.assertEqual(0, self.launch("--detach").wait(60))
            self.stop_later(self.pid())
            self.assertEqual(b"MAINPID=%d" % self.pid(), systemd.recv(100))
        self.assertTrue(echoes(self.dial(self.guests[0])))


class CrashTest(ProcessTestCase):
    def test_a_crashed_worker_costs_only_its_own_connections(self):
        socks = [self.dial(guest) for guest in self.guests]
        self.assertTrue(all(map(echoes, socks)))
        self.client.counters()

        os.kill(self.workers()[0], signal.SIGKILL)

        for guest in self.guests:
            self.assertTrue(echoes(self.dial(guest)))
            self.assertTrue(echoes(self.dial(guest, UDP)))
        survivors = 0
        for sock in socks:
            with contextlib.suppress(ConnectionResetError):
                self.assertTrue(echoes(sock))
                survivors += 1
        counters = self.client.counters()
        self.assertEqual((1, 1), (survivors, counters.worker_restarts))
        self.assertEqual(4, counters.channels["channel"].connections)

    def test_workers_do_not_outlive_a_killed_relay(self):
        workers = self.workers()
        self.relay.kill()
        self.assertRaises(RelayGone, self.client.wait, 30)
        waiting.until(lambda: not any(map(alive, workers)), "the workers")
        self.start()
        self.assertEqual((), self.client.state().listeners)
        self.serve(self.networks[0], self.echo_backend())
        self.assertTrue(echoes(self.dial(self.guests[0])))

    def test_sigterm_resets_connections_and_clears_the_pid_file(self):
        sock = self.dial(self.guests[0])
        self.assertTrue(echoes(sock))
        self.relay.terminate()
        self.assertEqual((0, 0), (self.relay.wait(30), self.pid()))
        self.assertRaises(ConnectionResetError, sock.recv, 1)


class CountersTest(ProcessTestCase):
    def sample(self):
        """Follow partial answers as the agent does, and check the result."""
        counters = self.client.counters(self.since)
        self.since = counters.taken_at
        self.known = (
            self.known if counters.partial else {}
        ) | counters.bindings
        whole = self.client.counters()
        self.assertEqual(whole.bindings, self.known)
        self.assertEqual(whole.channels, counters.channels)
        return set(counters.bindings)

    def visit(self, index):
        with self.dial(self.guests[index]) as sock:
            self.assertTrue(echoes(sock))
        waiting.until(
            lambda: not self.usage(self.networks[index]).open_connections,
            "the connection to end",
        )

    def test_a_sample_lists_only_what_changed_and_misses_nothing(self):
        self.since, self.known = 0.0, {}
        self.visit(0)
        self.visit(1)
        self.assertEqual({"a", "d"}, self.sample())
        self.assertEqual(set(), self.sample())

        self.visit(1)  # Its own requests for counters hide nothing.
        self.assertEqual({"d"}, self.sample())
        self.assertEqual(2, self.known["d"].connections)

        self.client.apply(messages.RelayUpdate(removed_bindings=("d",)))
        self.assertEqual({"a"}, self.sample())

        sock = self.dial(self.guests[0])
        for _ in range(2):
            self.assertTrue(echoes(sock))
            self.assertEqual({"a"}, self.sample())

        for pid in self.workers():
            os.kill(pid, signal.SIGKILL)
        waiting.until(
            lambda: self.client.counters().worker_restarts == 2, "restarts"
        )
        self.sample()
        self.assertEqual(0, self.known["a"].open_connections)


class ControlTest(ProcessTestCase):
    def test_no_process_keeps_a_privilege(self):
        # In a user namespace of one user there is nobody else to become.
        uid, _ = privileges.account("nobody") or (0, 0)
        for pid in (self.pid(), *self.workers()):
            lines = (
                pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
            )
            status = {k: v for k, *v in map(str.split, lines)}
            self.assertEqual([str(uid)] * 4, status["Uid:"])
            self.assertEqual(["1"], status["NoNewPrivs:"])
            for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"):
                self.assertEqual(["0" * 16], status[f"Cap{kind}:"])
        control = self.state_path / "relay/control.sock"
        self.assertEqual(0o600, control.stat().st_mode & 0o777)

    def test_nonsense_from_the_agent_harms_nothing(self):
        sock = self.dial(self.guests[0])
        peer = self.control_socket()
        peer.socket.sendall(framing.HEADER.pack(9, 0, 0))
        self.assertIn("speaks 9", peer.receive(framing.RefusalReply)[0].reason)
        orphan = messages.Binding("orphan", "absent", "a")
        change = messages.RelayUpdate(
            bindings=(orphan,), removed_bindings=("a",)
        )
        self.assertRaises(Rejected, self.client.apply, change)
        with socket.create_server(("127.0.0.1", 0)) as bare:
            taken = self.client.state().listeners[0]
            failures = self.client.listen(
                [
                    (messages.Listener("bare", "a"), bare),
                    (messages.Listener("orphan", "orphan"), bare),
                    (taken, bare),
                ]
            )
        self.assertEqual(
            {
                "bare": "the socket was not prepared",
                "orphan": "there is no binding orphan",
                taken.tag: "the tag is in use",
            },
            failures,
        )
        self.assertTrue(echoes(sock))
