"""Tickets, and what a peer can do before its ticket is checked."""

import os

from channelsvc.host import framing, ticket
from channelsvc.host.ticket import Result
from channelsvc.relay.supervisor import tunnel_listener
from channelsvc.tests import base
from channelsvc.tests.unit.relay import rig, tunnel_rig
from channelsvc.tests.unit.relay.tunnel_rig import CALLER, KEY

TARGET = ticket.Target("scope", "network", "port", "10.0.0.1", 22, "vm")
GREETING = ticket.MAGIC.ljust(ticket.GREETING_BYTES, b"n")


class TicketTest(base.TestCase):
    def build(self, target=TARGET, caller=CALLER):
        key = ticket.target_key(KEY, TARGET)
        return ticket.build(GREETING, key, target, caller)

    def assert_invalid(self, data, key=KEY):
        self.assertRaises(ticket.Invalid, ticket.verify, key, GREETING, data)

    def test_no_byte_can_be_altered_added_or_left_out(self):
        data = self.build()
        self.assertEqual((TARGET, CALLER), ticket.verify(KEY, GREETING, data))
        for at, byte in enumerate(data):
            self.assert_invalid(data[:at] + bytes([byte ^ 1]) + data[at + 1 :])
            self.assert_invalid(data[:at])
        self.assert_invalid(data + b"x")

    def test_a_target_key_opens_one_target_on_one_host(self):
        self.assert_invalid(self.build(), ticket.new_host_key())
        for name, value in TARGET._asdict().items():
            self.assert_invalid(
                self.build(TARGET._replace(**{name: value * 2}))
            )

    def test_any_caller_fits(self):
        data = self.build(caller=ticket.Caller(*["\N{ROCKET}" * 999] * 5))
        _, caller = ticket.verify(KEY, GREETING, data)
        self.assertEqual("\N{ROCKET}" * 64, caller.user_id)

    def test_another_service_is_sent_no_ticket(self):
        banner = b"SSH-2.0-OpenSSH".ljust(ticket.GREETING_BYTES)
        self.assertRaises(
            ticket.Invalid, ticket.build, banner, KEY, TARGET, CALLER
        )

    def test_an_absent_or_unknown_result_is_a_failure(self):
        for data in (b"", b"\xff"):
            self.assertEqual(Result.FAILED, ticket.parse_result(data))


class ListenerTest(tunnel_rig.TunnelTestCase):
    def test_bad_tickets_are_refused_alike_whatever_exists(self):
        caller, greeting = self.rig.greeted()
        used = self.rig.ticket(greeting)
        caller.send(used)
        self.assertEqual(Result.OK, self.rig.result(caller))
        self.rig.accept(self.rig.guest)

        def forged(greeting, **changes):
            target = self.rig.target(**changes)
            return ticket.build(greeting, bytes(32), target, CALLER)

        for answer in (
            lambda greeting: used,
            lambda greeting: self.rig.ticket(greeting).replace(
                b"user", b"root"
            ),
            forged,
            lambda greeting: forged(greeting, port_id="absent"),
            lambda greeting: forged(greeting, network_id="absent"),
            lambda greeting: b"GET / HTTP/1.1\r\n\r\n",
        ):
            sock, greeting = self.rig.greeted()
            sock.send(answer(greeting))
            self.assert_refused(Result.BAD_TICKET, sock)
        self.assertEqual({"bad_ticket": 6}, self.rig.tunnels.refused)
        self.assertEqual(1, self.log.output.count("Refused a tunnel"))
        self.assert_quiet(self.rig.guest)
        self.assertEqual([], self.rig.refresh_requests)

    def test_a_ticket_may_come_in_pieces_and_ahead_of_the_payload(self):
        sock, greeting = self.rig.greeted()
        data = self.rig.ticket(greeting)
        for part in (data[:1], data[1:50], data[50:] + b"early"):
            self.assert_quiet(sock)
            sock.send(part)
        self.assertEqual(Result.OK, self.rig.result(sock))
        guest = self.rig.accept(self.rig.guest)
        self.assertEqual(b"early", self.rig.receive(guest))

    def test_silence_and_a_trickle_end_at_the_deadline(self):
        (silent, _), (slow, greeting) = self.rig.greeted(), self.rig.greeted()
        data = self.rig.ticket(greeting)
        for at in range(tunnel_listener.HANDSHAKE_SECONDS):
            self.assert_quiet(silent)
            slow.send(data[at : at + 1])
            self.rig.wait(1)
        for sock in (silent, slow):
            self.assert_refused(Result.BAD_TICKET, sock)
        self.assertEqual({"no_ticket": 2}, self.rig.tunnels.refused)

    def test_a_flood_pushes_out_only_its_own_connections(self):
        self.patch(tunnel_listener, "MAX_HANDSHAKES", 4)
        self.build()
        proxy, greeting = self.rig.greeted()
        flood = [self.rig.greeted(rig.STRANGER)[0] for _ in range(10)]
        for sock in flood[:7]:
            self.assert_refused(Result.OVER_LIMIT, sock)
        self.assert_quiet(flood[7])
        proxy.send(self.rig.ticket(greeting))
        self.assertEqual(Result.OK, self.rig.result(proxy))

    def test_a_good_ticket_waits_a_while_for_its_worker(self):
        self.rig.worker_is_up = False
        first = self.rig.tunnel()
        self.rig.wait(tunnel_listener.HANDSHAKE_SECONDS - 1)
        second = self.rig.tunnel()
        self.rig.wait(1)
        self.assert_refused(Result.FAILED, first)
        self.rig.worker_is_up = True
        self.rig.wait(0.1)
        self.assertEqual(Result.OK, self.rig.result(second))

    def test_a_wrong_request_changes_nothing(self):
        idle = self.rig.server(listen=False)
        for key, descriptors in (
            (b"short", []),
            (None, [os.dup(self.rig.listener.fileno())]),
            (bytes(32), [os.dup(idle.fileno())]),
            (bytes(32), [os.open(os.devnull, os.O_RDONLY)]),
            (bytes(32), [framing.LOST]),
        ):
            self.assertRaises(
                framing.Rejected, self.rig.tunnels.configure, key, descriptors
            )
        self.reach()
