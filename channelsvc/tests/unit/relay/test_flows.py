"""UDP."""

import itertools
import random

from channelsvc.relay.api import messages
from channelsvc.relay.worker.udp import backend_socket, flow
from channelsvc.tests.unit.relay import rig
from channelsvc.tests.unit.relay.rig import ALICE, BOB, STRANGER, UDP

# Health checks need a backend's TCP port too, which on 127.0.0.1 may be the
# source port of any connection on the machine.
HOST = "127.0.0.2"


class FlowTestCase(rig.RigTestCase):
    def build(self, **settings):
        super().build(**settings)
        self.server = self.rig.server(UDP, (HOST, 0))
        self.rig.configure(backends=(rig.backend(self.server),))
        self.port = self.rig.listen(UDP)

    def dial(self, source=ALICE):
        return self.rig.dial(self.port, source, UDP)

    def drain(self, sock):
        self.rig.spin()
        found = []
        while rig.readable(sock):
            found.append(sock.recv(2**16))
        return found

    def echo(self, guest, data=b"ping"):
        """Return the address that the backend saw."""
        guest.send(data)
        self.rig.until(lambda: rig.readable(self.server))
        got, sender = self.server.recvfrom(2**16)
        self.server.sendto(got, sender)
        self.assertEqual(data, self.rig.receive(guest))
        return sender


class FlowTest(FlowTestCase):
    def test_datagrams_of_any_size_pass_unchanged_in_one_flow(self):
        guest = self.dial()
        sizes = (0, 1, 1500, 65507, 0)
        senders = {self.echo(guest, random.randbytes(n)) for n in sizes}
        self.assertEqual(1, len(senders))
        self.assertNotIn(self.echo(self.dial()), senders)

    def test_each_datagram_gets_a_header_if_it_fits(self):
        self.rig.configure(proxy_protocol=True)
        guest = self.dial()
        for data in (b"one", bytes(65507), b""):
            guest.send(data)
        got = self.drain(self.server)
        self.assertEqual([0x12, 0x12], [each[13] for each in got])
        self.assertEqual([b"one", b""], [rig.parse_header(g)[2] for g in got])
        self.assertEqual({"too_large": 1}, self.rig.usage.refused)

    def test_a_flow_ends_after_a_quiet_minute(self):
        self.echo(self.dial())
        self.rig.wait(59)
        self.assertEqual(1, self.rig.usage.open_flows)
        self.rig.wait(2)
        self.assertEqual({"idle": 1}, self.rig.usage.ended)

    def test_a_pending_flow_keeps_its_first_datagrams_in_order(self):
        guest = self.dial(STRANGER)
        sent = [b"%d" % n for n in range(flow.MAX_QUEUED_DATAGRAMS + 1)]
        for data in sent:
            guest.send(data)
        self.assertEqual([], self.drain(self.server))
        self.rig.upgrade()
        self.rig.configure(callers=(messages.Caller(STRANGER, "project"),))
        self.assertEqual(sent[:-1], self.drain(self.server))
        self.assertEqual(0, self.rig.context.memory.queued)

    def test_a_revoked_flow_carries_nothing_either_way(self):
        guest = self.dial(BOB)
        sender = self.echo(guest)
        self.rig.configure(require="instance")
        self.server.sendto(b"late", sender)
        guest.send(b"more")
        self.assertEqual([], self.drain(guest) + self.drain(self.server))

    def test_a_flow_goes_on_under_a_fuller_identity(self):
        self.rig.configure(
            callers=(messages.Caller(ALICE, "project"),), proxy_protocol=True
        )
        guest = self.dial()
        guest.send(b"before")
        self.drain(self.server)
        self.rig.configure(callers=rig.CALLERS)
        guest.send(b"after")
        (datagram,) = self.drain(self.server)
        self.assertEqual("alice-port", rig.parse_header(datagram)[1][0xE4])
        self.assertEqual({}, self.rig.usage.ended)

    def test_rates_count_datagrams_of_all_of_a_guests_flows(self):
        self.rig.configure(limits=messages.Limits(rate_per_guest=10))
        for guest in (self.dial(), self.dial()):
            for _ in range(20):
                guest.send(b"alice")
        self.dial(BOB).send(b"bob")
        self.assertEqual([b"alice"] * 10 + [b"bob"], self.drain(self.server))
        self.assertEqual({"rate_limit": 30}, self.rig.usage.refused)

    def test_bandwidth_drops_the_excess(self):
        limits = messages.Limits(bytes_per_second_per_guest=4000)
        self.rig.configure(limits=limits)
        guest = self.dial()
        for _ in range(20):
            guest.send(bytes(100))
        self.assertEqual(10, len(self.drain(self.server)))

    def test_a_channels_limit_refuses_a_flow(self):
        self.rig.configure(limits=messages.Limits(connections_per_guest=2))
        for _ in range(3):
            self.dial().send(b"x")
        self.assertEqual(2, len(self.drain(self.server)))
        self.assertEqual({"guest_limit": 1}, self.rig.usage.refused)

    def test_the_default_limit_evicts_the_idlest(self):
        self.build(connections_per_guest=3)
        busy = self.dial()
        sender = self.echo(busy)
        for _ in range(6):
            self.rig.wait(0.1)
            self.echo(self.dial())
            self.rig.wait(0.1)
            self.assertEqual(sender, self.echo(busy))
        self.assertEqual({"evicted": 4}, self.rig.usage.ended)

    def test_flows_leave_ports_for_the_host(self):
        self.build(max_flows=20)
        for source in [ALICE] * 20 + [BOB]:
            self.dial(source).send(b"x")
        self.assertEqual(17, len(self.drain(self.server)))
        self.assertEqual({"flow_ceiling": 4}, self.rig.usage.refused)

    def test_a_flood_is_dropped_before_it_fills_the_neighbours_queue(self):
        for rate, reason in [(50, "rate_limit"), (10**6, "queue_full")]:
            self.build()
            self.rig.configure(limits=messages.Limits(rate_per_guest=rate))
            flooder, neighbour = self.dial(), self.dial(BOB)
            got = []
            for step in range(150):
                if step < 40:
                    for _ in range(200):  # Thrice what a turn takes away.
                        flooder.send(bytes(1000))
                    neighbour.send(b"bob")
                self.rig.loop.run_once(0)
                while rig.readable(self.server):
                    got.append(self.server.recv(2000))
            self.assertEqual(40, got.count(b"bob"))
            self.rig.wait(1)
            self.assertEqual({reason: 8040 - len(got)}, self.rig.usage.refused)
            self.echo(flooder)

    def test_a_flood_from_many_addresses_costs_the_neighbour_nothing(self):
        neighbour = messages.Caller("127.1.7.7", "project", "bob-port")
        pair = messages.Caller("127.1.0.0/16", "project", "alice-port")
        spread = [f"127.1.{n % 50}.{100 + n // 50}" for n in range(300)]
        singles = [
            messages.Caller(each, "project", f"port-{n % 5}")
            for n, each in enumerate(spread[:60])
        ]
        for name, callers, sources in [
            ("an address pair", [pair], spread),
            ("unknown addresses", [], spread),
            ("five guests", singles, spread[:60]),
        ]:
            self.build()
            self.rig.configure(callers=(neighbour, *callers))
            flooders = [self.dial(each) for each in sources]
            turns, bob = itertools.cycle(flooders), self.dial(neighbour.prefix)
            got = 0
            for step in range(150):
                if step < 40:
                    for flooder in itertools.islice(turns, 200):
                        flooder.send(bytes(1000))
                    bob.send(b"bob")
                self.rig.loop.run_once(0)
                while rig.readable(self.server):
                    got += self.server.recv(2000) == b"bob"
            self.assertEqual(40, got, name)
            self.rig.close()


class FailoverTest(FlowTestCase):
    def setUp(self):
        super().setUp()
        self.other = self.rig.server(UDP, (HOST, 0))
        self.both = (rig.backend(self.server), rig.backend(self.other))

    def test_a_one_way_flow_leaves_a_dead_backend_and_loses_nothing(self):
        self.rig.configure(backends=self.both)
        guest = self.dial()
        self.assert_passes(guest, self.server)
        self.server.close()
        self.assert_passes(guest, self.other, b"sent again")
        health = self.rig.shard.counters().backends
        self.assertEqual([False, True], [each.healthy for each in health])

    def test_a_one_way_flow_leaves_a_silent_backend(self):
        self.rig.configure(backends=self.both)
        guest = self.dial()
        self.assert_passes(guest, self.server)
        self.rig.wait(backend_socket.UNANSWERED_SECONDS + 1)
        self.assert_passes(guest, self.other)

    def test_a_rare_health_check_keeps_no_flow_on_a_silent_backend(self):
        for each in self.server, self.other:
            self.rig.server(rig.TCP, each.getsockname())
        check = messages.HealthCheck("tcp", interval=3600)
        self.rig.configure(backends=self.both, health_check=check)
        guest = self.dial()
        self.assert_passes(guest, self.server)
        self.rig.wait(backend_socket.UNANSWERED_SECONDS + 1)
        self.assert_passes(guest, self.other)

    def test_a_check_that_all_fail_keeps_no_flow_on_a_dead_backend(self):
        check = messages.HealthCheck("tcp", interval=2)
        self.rig.configure(backends=self.both, health_check=check)
        self.rig.wait(6)
        guest = self.dial()
        self.assert_passes(guest, self.server)
        self.rig.wait(3)
        self.assert_passes(guest, self.server, b"stays")
        self.server.close()
        self.assert_passes(guest, self.other, b"sent again")

    def test_an_answered_flow_leaves_a_backend_that_fails_its_check(self):
        self.rig.configure(backends=self.both)
        guest = self.dial()
        self.echo(guest)
        self.rig.server(rig.TCP, self.other.getsockname())
        self.rig.configure(
            health_check=messages.HealthCheck("tcp", interval=2)
        )
        self.rig.wait(6)
        self.assert_passes(guest, self.other)

    def test_an_answered_flow_stays(self):
        self.rig.configure(backends=self.both)
        guest = self.dial()
        sender = self.echo(guest)
        self.rig.wait(50)
        self.rig.upgrade()
        self.rig.configure(backends=self.both[::-1])
        self.assertEqual(sender, self.echo(guest))

    def test_a_flow_leaves_a_removed_backend(self):
        guest = self.dial()
        self.echo(guest)
        self.rig.configure(backends=self.both[1:])
        self.assert_passes(guest, self.other)

    def test_a_removed_backend_may_still_answer_for_a_moment(self):
        guest = self.dial()
        sender = self.echo(guest)
        free = self.rig.context.descriptors.free
        for backend in (*self.both[::-1], self.both[1]):
            self.rig.configure(backends=(backend,))
        self.rig.upgrade()
        self.server.sendto(b"in time", sender)
        self.assertEqual([b"in time"], self.drain(guest))
        self.rig.wait(backend_socket.PREVIOUS_SECONDS + 1)
        self.server.sendto(b"too late", sender)
        self.assertEqual([], self.drain(guest))
        self.assertEqual(free, self.rig.context.descriptors.free)

    def test_with_all_dead_it_rests_and_then_recovers(self):
        self.rig.configure(backends=self.both)
        self.server.close()
        self.other.close()
        guest = self.dial()
        guest.send(b"lost")
        self.rig.spin()
        self.assertEqual({"backend_unreachable": 1}, self.rig.usage.refused)
        again = self.rig.server(UDP, (HOST, self.both[0].port))
        self.rig.wait(11)
        self.assert_passes(guest, again)
