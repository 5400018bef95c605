"""What HAProxy is told, with a plain socket in its place."""

import os
import socket

from channelsvc.relay.api import messages
from channelsvc.relay.worker.tcp import connection, departure
from channelsvc.tests.unit.relay import rig
from channelsvc.tests.unit.relay.rig import ALICE, BOB, STRANGER


class HttpTest(rig.RigTestCase):
    def setUp(self):
        super().setUp()
        self.rig.configure(protocol="http")
        self.server = self.rig.local_server("http")

    def tlvs(self, haproxy):
        _, values, _ = rig.parse_header(self.rig.receive(haproxy))
        return values[0x02], values[0x05]

    def action(self):
        return self.tlvs(self.rig.accept(self.server))[0].split("|")[0]

    def test_an_admitted_caller(self):
        authority, guest = self.tlvs(self.connect(BOB)[1])
        ids, _, name = authority.rpartition("|")
        self.assertEqual(
            ("ok|channel|network|project|bob-port|", 16, "port:bob-port"),
            (ids, len(name), guest),
        )

    def test_a_known_caller_that_falls_short_is_denied_at_once(self):
        self.rig.configure(require="instance")
        self.rig.dial(self.port, BOB)
        self.assertEqual("deny", self.action())
        self.assertEqual([], self.rig.refresh_requests)

    def test_only_a_refresh_requested_after_arrival_turns_later_into_deny(
        self,
    ):
        self.rig.dial(self.port, STRANGER)
        self.rig.wait(0.1)
        self.rig.dial(self.port, STRANGER)
        self.assert_quiet(self.server)

        self.rig.shard.refresh_done(self.rig.refresh_requests[0])

        self.assertEqual("deny", self.action())
        self.assert_quiet(self.server)
        self.rig.wait(2)
        self.assertEqual("later", self.action())

    def test_a_provisional_caller_is_never_denied(self):
        caller = messages.Caller(ALICE, "project", "port", provisional=True)
        self.rig.configure(callers=(caller,), require="instance")
        self.rig.dial(self.port)
        self.rig.spin()
        self.rig.shard.refresh_done(self.rig.refresh_requests[0])
        self.assertEqual("later", self.action())

    def test_over_a_limit_is_busy_and_cannot_linger(self):
        self.rig.configure(limits=messages.Limits(connections_per_guest=1))
        self.connect()
        late = self.rig.dial(self.port)
        self.assertEqual("busy", self.action())
        self.rig.wait(connection.REFUSAL_SECONDS + 1)
        self.assertEqual(b"", self.rig.receive(late))
        self.assertEqual({"guest_limit": 1}, self.rig.usage.refused)
        self.assertEqual(1, self.rig.usage.open_connections)

    def test_refusals_in_progress_are_bounded(self):
        self.patch(connection, "MAX_REFUSALS", 2)
        self.rig.configure(port_ids=())
        self.connect()
        self.connect()
        self.assert_reset(self.rig.dial(self.port))

    def test_haproxy_is_never_given_more_than_it_holds(self):
        link = os.path.join(self.rig.path, messages.HAPROXY_MAXCONN)
        os.symlink("32", link)
        for _ in range(40):
            self.rig.dial(self.port)
        self.rig.spin()
        actions = []
        while rig.readable(self.server):
            actions.append(self.action())
        self.assertEqual(["ok"] * 21 + ["busy"] * 3, actions)
        self.assertEqual({"http_ceiling": 19}, self.rig.usage.refused)
        self.rig.dial(self.port, BOB)
        self.assertEqual("ok", self.action())

        os.unlink(link)
        os.symlink("64", link)
        self.rig.wait(1.5)
        self.rig.dial(self.port)
        self.assertEqual("ok", self.action())

    def test_the_request_rate_is_left_to_haproxy(self):
        self.rig.configure(limits=messages.Limits(rate_per_guest=1))
        for _ in range(3):
            self.rig.dial(self.port)
            self.assertEqual("ok", self.action())

    def test_an_early_answer_survives_the_rest_of_the_upload(self):
        guest, haproxy = self.connect()
        self.rig.fill(guest)
        haproxy.send(b"413")
        haproxy.close()
        for _ in range(3):
            self.rig.wait(1)
            guest.send(b"more of the body")
        self.assertEqual(b"413", self.rig.receive(guest))
        self.assertEqual(b"", self.rig.receive(guest))

    def test_a_guest_that_never_closes_is_let_go(self):
        guest, haproxy = self.connect()
        self.tlvs(haproxy)
        haproxy.close()
        self.assertEqual(b"", self.rig.receive(guest))
        # The kernel would delay its ACK of the FIN, by the real clock.
        guest.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self.rig.wait(connection.UNWRITABLE_SECONDS - 1)
        self.assertEqual({}, self.rig.usage.ended)
        self.rig.wait(2)
        self.assertEqual({"finished": 1}, self.rig.usage.ended)

    def test_an_idle_connection_is_closed_with_a_fin(self):
        self.rig.configure(idle_timeout=3)
        guest, _ = self.connect()
        self.rig.wait(4)
        self.assertEqual(b"", self.rig.receive(guest))

    def test_a_caller_waits_out_a_restart_of_haproxy(self):
        self.rig.configure(protocol="rpc")
        patient = self.rig.dial(self.port)
        self.rig.wait(5)
        self.assert_reset(patient)
        self.rig.dial(self.port)
        self.rig.wait(2)
        server = self.rig.local_server("rpc")
        self.rig.wait(0.2)
        self.assertTrue(rig.readable(server))


class DepartureTest(rig.RigTestCase):
    """A guest has sent a request, and HAProxy has yet to answer."""

    def setUp(self):
        super().setUp()
        self.rig.configure(protocol="http")
        self.server = self.rig.local_server("http")
        self.guest, self.haproxy = self.connect()
        _, values, _ = rig.parse_header(self.rig.receive(self.haproxy))
        self.report = messages.Abandoned((values[0x02].split("|")[-1],))
        self.assert_passes(self.guest, self.haproxy)
        self.events = self.rig.refresh_requests

    def test_the_early_byte_is_sent_once_even_across_an_upgrade(self):
        self.guest.shutdown(socket.SHUT_WR)
        self.rig.wait(1.5)
        self.assertEqual(b"H", self.rig.receive(self.guest))
        self.rig.upgrade()
        self.rig.wait(2)
        self.assert_quiet(self.guest)
        self.haproxy.send(b"HTTP")
        self.assertEqual(b"TTP", self.rig.receive(self.guest))
        self.assert_passes(self.haproxy, self.guest, b"HH")
        self.haproxy.close()
        self.assertEqual(b"", self.rig.receive(self.guest))
        self.assertEqual([], self.events)

    def test_an_early_byte_with_no_answer_ends_in_a_reset(self):
        self.guest.shutdown(socket.SHUT_WR)
        self.rig.wait(1.5)
        self.assertEqual(b"H", self.rig.receive(self.guest))
        self.haproxy.close()
        self.assert_reset(self.guest)

    def test_nothing_is_sent_early_once_haproxy_has_spoken(self):
        self.assert_passes(self.haproxy, self.guest)
        self.guest.shutdown(socket.SHUT_WR)
        self.rig.wait(3)
        self.assert_quiet(self.guest)

    def half_close_reused(self):
        """Return the reply that the relay's question would get."""
        self.assert_passes(self.haproxy, self.guest, b"first")
        self.assert_passes(self.guest, self.haproxy)
        self.guest.shutdown(socket.SHUT_WR)
        self.rig.wait(2)
        asked = {self.report.names[0]: len(b"first")}
        self.assertEqual([messages.HalfClosed(asked)], self.events)
        return messages.Unanswered(asked)

    def test_a_reused_connection_gets_the_byte_once_the_agent_agrees(self):
        reply = self.half_close_reused()
        for _ in range(2):
            self.rig.context.departures.on_unanswered(reply)
        self.assertEqual(b"H", self.rig.receive(self.guest))
        self.haproxy.send(b"HTTP")
        self.assertEqual(b"TTP", self.rig.receive(self.guest))

    def test_a_reply_that_an_answer_has_overtaken_adds_no_byte(self):
        reply = self.half_close_reused()
        self.assert_passes(self.haproxy, self.guest)
        self.rig.context.departures.on_unanswered(reply)
        self.assert_quiet(self.guest)

    def test_no_byte_goes_ahead_of_what_is_still_unread(self):
        reply = self.half_close_reused()
        self.haproxy.send(b"rest")
        self.rig.context.departures.on_unanswered(reply)
        self.assertEqual(b"rest", self.rig.receive(self.guest))

    def test_a_guest_that_has_gone_is_charged_until_haproxy_lets_go(self):
        self.guest.close()
        self.rig.wait(2)
        self.assertEqual({self.report}, set(self.events))
        self.events.clear()
        self.rig.upgrade()
        self.rig.wait(60)
        self.assertEqual({self.report}, set(self.events))
        self.assertLess(len(self.events), 10)
        self.assertEqual(1, self.rig.usage.open_connections)
        self.haproxy.close()
        self.rig.spin()
        self.assertEqual(0, self.rig.usage.open_connections)
        self.assertEqual({"guest_reset": 1}, self.rig.usage.ended)

    def test_an_answer_to_nobody_is_not_discarded_for_ever(self):
        rig.reset(self.guest)
        self.assertEqual(b"", self.rig.receive(self.haproxy))
        self.haproxy.send(b"soon")
        self.rig.wait(departure.DISCARD_SECONDS + 1)
        self.assertEqual(1, self.rig.usage.open_connections)
        self.haproxy.send(b"late")
        self.rig.spin()
        self.assertEqual({"guest_reset": 1}, self.rig.usage.ended)

    def test_the_idle_timeout_ends_what_no_agent_does(self):
        self.rig.configure(idle_timeout=10)
        rig.reset(self.guest)
        self.rig.wait(20)
        self.assertEqual({"guest_reset": 1}, self.rig.usage.ended)
