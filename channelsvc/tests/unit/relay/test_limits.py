"""Limits and ceilings on TCP."""

import contextlib
import os
import resource
import socket

from channelsvc.relay.api import messages
from channelsvc.relay.api.messages import Caller, Limits
from channelsvc.relay.worker.limits import memory, socket_queues
from channelsvc.tests.unit.relay import rig
from channelsvc.tests.unit.relay.rig import ALICE, BOB


class GuestLimitTest(rig.RigTestCase):
    def test_connections_of_a_guest_and_of_a_network(self):
        self.rig.configure(limits=Limits(2, 3))
        first, _ = self.connect(), self.connect()
        self.assert_reset(self.rig.dial(self.port))
        self.connect(BOB)
        self.assert_reset(self.rig.dial(self.port, BOB))
        self.assertEqual(
            {"guest_limit": 1, "network_limit": 1}, self.rig.usage.refused
        )
        for end in first:
            end.close()
        self.rig.spin()
        self.assert_passes(*self.connect())

    def test_more_addresses_do_not_raise_a_guests_limit(self):
        wide = Caller("127.0.1.0/24", "project")
        self.rig.configure(callers=(wide, *rig.CALLERS), limits=Limits(1))
        self.connect("127.0.1.1")
        self.assert_reset(self.rig.dial(self.port, "127.0.1.2"))
        self.assert_passes(*self.connect(ALICE))

    def test_rate(self):
        self.rig.configure(limits=Limits(rate_per_guest=5))
        for _ in range(2):
            for _ in range(5):
                self.connect()
            self.assert_reset(self.rig.dial(self.port))
            self.rig.wait(1)

    def test_bandwidth_is_shared_evenly_by_a_guests_connections(self):
        limits = Limits(bytes_per_second_per_guest=10_000)
        self.rig.configure(limits=limits, idle_timeout=1)
        guests = []
        for source in (ALICE, ALICE, BOB):
            guest, backend = self.connect(source)
            backend.send(bytes(60_000))
            guests.append(guest)
        for _ in range(400):
            self.rig.wait(0.01)
        got = [0, 0, 0]

        def all_arrived():
            for index, guest in enumerate(guests):
                with contextlib.suppress(BlockingIOError):
                    got[index] += len(guest.recv(2**16))
            return sum(got) == self.rig.usage.bytes_to_guests

        self.rig.until(all_arrived)
        self.assertAlmostEqual(42_500, got[0] + got[1], delta=1000)
        self.assertAlmostEqual(got[0], got[1], delta=3000)
        self.assertAlmostEqual(42_500, got[2], delta=1000)

    def test_nothing_is_remembered_of_a_guest_that_has_gone(self):
        free = self.rig.context.descriptors.free
        for end in self.connect():
            end.close()
        self.rig.dial(self.port, rig.STRANGER)
        self.rig.wait(4)
        self.assertEqual(free, self.rig.context.descriptors.free)
        self.assertEqual({}, self.rig.shard._bindings["binding"].limiters)
        self.assertEqual(0, len(self.rig.context.timers))


class CeilingTest(rig.RigTestCase):
    def test_a_guest_cannot_take_the_last_descriptors(self):
        self.build(max_descriptors=64)
        for _ in range(40):
            self.rig.dial(self.port)
        self.rig.spin()
        self.assertEqual(25, self.rig.usage.open_connections)
        self.rig.dial(self.port, BOB)
        self.rig.spin()
        self.assertEqual(26, self.rig.usage.open_connections)
        self.assertEqual({"descriptor_ceiling": 15}, self.rig.usage.refused)

    def add_listeners(self, network, project, count, owner=None, **options):
        """Bind on a new network, and return how many listeners it gets."""
        self.rig.shard.apply(
            messages.RelayUpdate(
                networks=(
                    messages.Network(
                        network, (Caller(BOB, project),), project_id=owner
                    ),
                ),
                bindings=(messages.Binding(network, "channel", network),),
            )
        )
        request = messages.AddListeners(
            tuple(
                messages.Listener(f"{network} {n}", network)
                for n in range(count)
            )
        )
        descriptors = [
            socket.create_server(("127.0.0.1", 0)).detach()
            for _ in range(count)
        ]
        added = self.rig.shard.listen(request, descriptors, **options)
        return count - len(added.failures)

    def test_a_projects_listeners_leave_room_for_others(self):
        self.build(max_descriptors=200)
        taken = [self.add_listeners(f"n{n}", "wide", 100) for n in range(3)]
        self.assertEqual([79, 9, 0], taken)
        self.assertEqual(4, self.add_listeners("other", "modest", 4))
        self.assert_passes(*self.connect())

        tags = tuple(f"n0 {n}" for n in range(100))
        self.rig.shard.apply(messages.RelayUpdate(removed_listeners=tags))
        self.assertEqual(50, self.add_listeners("n3", "wide", 50))

    def test_networks_of_no_known_project_are_charged_to_their_owner(self):
        self.build(max_descriptors=200)
        taken = [
            self.add_listeners(f"n{n}", project, 100, owner="wide")
            for n, project in enumerate(["wide", *[None] * 5])
        ]
        self.assertEqual([79, 9, 0, 0, 0, 0], taken)
        self.assertEqual(4, self.add_listeners("other", None, 4, "modest"))

    def test_networks_of_no_known_owner_have_a_share_each(self):
        self.build(max_descriptors=400)
        for network in "n0", "n1":
            self.add_listeners(network, None, 200)
        self.assertEqual(4, self.add_listeners("other", None, 4))

    def test_listeners_that_another_process_had_are_all_kept(self):
        self.build(max_descriptors=64)
        self.assertEqual(40, self.add_listeners("n", "p", 40, restoring=True))

    @contextlib.contextmanager
    def no_descriptors(self, even_the_spare):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        highest = max(map(int, os.listdir("/proc/self/fd")))
        limit = 3 if even_the_spare else highest + 1
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
        with contextlib.ExitStack() as undo:
            undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
            with contextlib.suppress(OSError):
                while True:
                    undo.callback(os.close, os.dup(2))
            yield

    def test_out_of_descriptors_it_refuses_and_keeps_the_old(self):
        old = self.connect()
        late = self.rig.dial(self.port)
        with self.no_descriptors(even_the_spare=False):
            self.assert_reset(late)
            self.assert_passes(*old)
        self.assert_passes(*self.connect())

    def test_unable_even_to_refuse_it_does_not_spin_and_recovers(self):
        old = self.connect()
        late = self.rig.dial(self.port)
        with self.no_descriptors(even_the_spare=True):
            self.rig.wait(1)
            self.assert_passes(*old)
        self.rig.wait(1)
        self.assert_passes(late, self.rig.accept(self.server))

    def test_a_stalled_connection_holds_little(self):
        _, backend = self.connect()
        self.rig.fill(backend)
        self.rig.wait(1)
        buffered = self.rig.shard.counters().buffered_bytes
        self.assertIn(buffered, range(2**18, 5 * 2**19))

    def pour(self, source=ALICE, seconds_each=0):
        """Carry twice ``FAST_BYTES``; return the size of the relay's queue."""
        self.patch(memory, "FAST_BYTES", 2**17)
        guest, backend = self.poured = self.connect(source)
        for _ in range(8):
            self.rig.wait(seconds_each)
            backend.send(bytes(2**15))
            received = 0
            while received < 2**15:
                received += len(self.rig.receive(guest))
        *_, session = self.rig.shard._bindings["binding"].sessions
        return socket_queues.measure(session._socket).unsent_limit

    def test_one_fast_stream_of_each_guest_gets_larger_buffers(self):
        self.build(socket_buffer_kib=128)
        self.assertEqual(2**17, self.pour(seconds_each=0.5))
        self.assertGreater(self.pour(), 2**17)
        self.assertEqual(2**17, self.pour())
        self.assertGreater(self.pour(BOB), 2**17)

    def test_grown_buffers_have_a_quarter_of_the_ceiling(self):
        self.build(max_buffer_mib=8, socket_buffer_kib=128)
        self.assertGreater(self.pour(), 2**17)
        self.rig.upgrade()
        self.assertEqual(2**17, self.pour(BOB))
        self.rig.configure(callers=rig.CALLERS[1:])
        self.assertGreater(self.pour(BOB), 2**17)

    def test_grown_buffers_do_not_make_a_guest_the_heaviest(self):
        self.build(max_buffer_mib=8, socket_buffer_kib=128)
        hoarders = [
            Caller(f"127.0.2.{n}", "project", f"port{n}") for n in range(1, 13)
        ]
        self.rig.configure(callers=(*rig.CALLERS, *hoarders))
        self.assertGreater(self.pour(BOB), 2**17)
        bob, bobs_backend = self.poured
        self.rig.fill(bobs_backend)
        for each in hoarders * 4:
            self.rig.fill(self.connect(each.prefix)[1])
        self.rig.wait(1)
        self.assertIn("memory_ceiling", self.rig.usage.ended)
        self.assertLessEqual(self.rig.shard.counters().buffered_bytes, 2**23)
        self.assert_passes(bob, bobs_backend)

    def test_stalled_grown_buffers_count_towards_the_ceiling_in_full(self):
        self.build(max_buffer_mib=8, socket_buffer_kib=128)
        size = self.pour()
        self.rig.wait(1)  # It is empty, and so no longer measured.
        self.rig.fill(self.poured[1])
        self.rig.wait(1)
        self.assertGreater(self.rig.shard.counters().buffered_bytes, size // 2)

    def test_over_the_memory_ceiling_the_heaviest_guest_is_reset(self):
        self.build(max_buffer_mib=2, socket_buffer_kib=128)
        bob, bobs_backend = self.connect(BOB)
        self.rig.fill(bobs_backend)
        for _ in range(16):
            with contextlib.suppress(ConnectionError):
                self.rig.fill(self.connect(ALICE)[1])
        self.rig.wait(1)
        self.assertLessEqual(self.rig.shard.counters().buffered_bytes, 2**21)
        self.assertIn(self.rig.usage.ended["memory_ceiling"], range(4, 16))
        self.assert_passes(bob, bobs_backend)
