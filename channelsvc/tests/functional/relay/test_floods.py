"""One guest at its worst, and what the others get meanwhile."""

import contextlib
import functools
import os
import pathlib
import signal
import socket
import subprocess
import threading
import time

from channelsvc.sandbox import waiting
from channelsvc.tests.functional.relay import harness
from channelsvc.tests.functional.relay.harness import TCP, UDP, echoes

UDP_SEGMENT = 103


class FloodTest(harness.RelayTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.network("10.0.0.10", "10.0.0.11")
        self.red = self.network()
        self.flooder, self.neighbour = self.blue.guests

    def start_serving(self, **options):
        # One worker, so that the other network shares its fate.
        self.start(workers=1, **options)
        for network in (self.blue, self.red):
            self.serve(network, self.echo_backend())

    @contextlib.contextmanager
    def flooding(self, step):
        """Repeat a step in a thread, and fail if the body outlasts it."""
        stop, deadline = threading.Event(), time.monotonic() + 60

        def run():
            while not stop.is_set() and time.monotonic() < deadline:
                with contextlib.suppress(OSError):
                    step()

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
            self.assertTrue(thread.is_alive(), "the flood ended too soon")
        finally:
            stop.set()
            thread.join()

    def udp_queue_is_empty(self):
        """Tell whether the flooded network's listeners have no backlog."""
        with self.blue.site.entered():
            net = pathlib.Path("/proc/thread-self/net")
            tables = [(net / name).read_text() for name in ("udp", "udp6")]
        rows = [
            row.split() for each in tables for row in each.splitlines()[1:]
        ]
        return {row[4].partition(":")[2] for row in rows} == {"00000000"}

    def stop_worker_while_it_filters(self, flood):
        """Stop the worker at a moment when the flood reaches no queue."""
        (worker,) = self.workers()
        stat = pathlib.Path(f"/proc/{worker}/stat")

        def attempt():
            os.kill(worker, signal.SIGCONT)
            flood(10)
            waiting.until(self.udp_queue_is_empty, "the backlog to drain")
            os.kill(worker, signal.SIGSTOP)
            waiting.until(lambda: ") T " in stat.read_text(), "it to stop")
            flood(1)
            return self.udp_queue_is_empty()

        self.stop_later(worker)
        waiting.until(attempt, "the kernel to drop the flood")
        return worker

    def until_refused(self, reason):
        waiting.until(lambda: reason in self.usage(self.blue).refused, reason)

    def assert_others_are_served(self):
        for guest in (self.neighbour, self.red.guests[0]):
            for kind in (TCP, UDP) * 10:
                with guest.connect(harness.PORT, kind=kind) as sock:
                    self.assertTrue(echoes(sock))

    def queued_in_relay(self):
        """Ask the kernel, since the relay's own figure always fits."""
        (worker,) = self.workers()
        command = ["ss", "-Htnp"]
        return sum(
            sum(map(int, line.split()[1:3]))
            for each in (command, self.blue.site.command(*command))
            for line in subprocess.check_output(each, text=True).splitlines()
            if f"pid={worker}," in line
        )

    def test_a_flood_of_connections(self):
        self.start_serving(connections_per_guest=50)
        for _ in range(50):
            self.dial(self.flooder)

        def connect():
            self.flooder.connect(harness.PORT).close()

        with self.flooding(connect):
            self.until_refused("guest_limit")
            self.assert_others_are_served()

    def test_a_flood_of_datagrams_is_dropped_in_the_kernel(self):
        self.start_serving(datagram_rate_per_guest=20)
        for host in (harness.LINK_LOCAL_IPV4, harness.LINK_LOCAL_IPV6):
            sock = self.dial(self.flooder, UDP, host)
            neighbour = self.dial(self.neighbour, UDP, host)
            self.assertTrue(echoes(sock) and echoes(neighbour))
            sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 100)

            def flood(calls, sock=sock):
                for _ in range(calls):
                    sock.send(bytes(6400))  # 64 datagrams.

            # With the worker stopped, this is several times what the queue
            # holds. The neighbour then gets one try.
            worker = self.stop_worker_while_it_filters(flood)
            flood(500)
            neighbour.send(b"once")
            os.kill(worker, signal.SIGCONT)

            self.assertEqual(b"once", neighbour.recv(100))
            again = self.dial(self.flooder, UDP, host)
            again.settimeout(0.2)
            waiting.until(lambda s=again: echoes(s), "the filter to go")
        self.assertIn("rate_limit", self.usage(self.blue).refused)

    def test_stalled_readers_stay_under_the_memory_ceiling(self):
        """It may overshoot only by what came since the relay measured."""
        self.start_serving(max_buffer_mib=8, socket_buffer_kib=128)
        bystander = self.dial(self.neighbour)
        socks, samples = [], []

        def measurement():
            counters = self.client.counters()
            return counters.buffered_bytes, self.usage(self.blue).ended

        def send_until_measured(before):
            for sock in socks:
                with contextlib.suppress(OSError):
                    sock.send(bytes(2**20))
            samples.append(self.queued_in_relay())
            return measurement() != before

        # Each round adds at most 3 MiB, and all add far more than 8 MiB.
        for _ in range(12):
            for _ in range(6):
                socks.append(self.dial(self.flooder))
                socks[-1].setblocking(False)
            step = functools.partial(send_until_measured, measurement())
            waiting.until(step, "a measurement")
        self.assertIn("memory_ceiling", self.usage(self.blue).ended)
        self.assertGreater(max(samples), 4 * 2**20)
        # A round that a measurement cut short fills up during the next.
        self.assertLessEqual(max(samples), (8 + 2 * 3) * 2**20)
        self.assertTrue(echoes(bystander))
        self.assert_others_are_served()

    def test_a_low_descriptor_limit_is_shared_out(self):
        self.start_serving(prefix=["prlimit", "--nofile=400"])
        socks = []
        with contextlib.suppress(ConnectionError):
            for _ in range(200):
                sock = self.dial(self.flooder)
                echoes(sock)
                socks.append(sock)
        self.until_refused("descriptor_ceiling")
        self.assertGreater(len(socks), 100)
        self.assertTrue(all(map(echoes, socks)))
        self.assertTrue(echoes(self.dial(self.neighbour)))
        self.assertTrue(echoes(self.dial(self.red.guests[0])))
