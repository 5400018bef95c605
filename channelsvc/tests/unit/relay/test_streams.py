"""TCP from end to end: endings, stalls, time-outs and contained bugs."""

import contextlib
import socket
import struct
from unittest import mock

from channelsvc.relay.worker.tcp import half_stream
from channelsvc.tests.unit.relay import rig
from channelsvc.tests.unit.relay.rig import parse_header


def segments_received(sock):
    """Return tcpi_segs_in."""
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144)
    return struct.unpack_from("I", info, 140)[0]


class PacketTest(rig.RigTestCase):
    """Packets are most of what a short connection costs."""

    def test_handshake_header_and_first_bytes_share_one(self):
        self.rig.configure(proxy_protocol=True)
        self.rig.dial(self.port).send(b"request")
        backend = self.rig.accept(self.server)
        self.assertEqual(b"request", parse_header(backend.recv(4096))[2])
        self.assertEqual(2, segments_received(backend))  # With the SYN.
        self.assertEqual(7, self.rig.usage.bytes_from_guests)

    def test_a_backend_that_speaks_first_is_not_kept_waiting(self):
        self.rig.dial(self.port)
        self.rig.until(lambda: self.rig.usage.connections)
        self.assertTrue(rig.readable(self.server))

    def test_the_last_bytes_and_the_fin_share_one(self):
        guest, backend = self.connect()
        before = segments_received(guest)
        backend.send(b"answer")
        backend.close()
        self.assertEqual(b"answer", self.rig.receive(guest))
        self.assertEqual(b"", self.rig.receive(guest))
        self.assertEqual(before + 1, segments_received(guest))


class EndingTest(rig.RigTestCase):
    def test_each_direction_closes_by_itself(self):
        guest, backend = self.connect()
        guest.shutdown(socket.SHUT_WR)
        self.assertEqual(b"", self.rig.receive(backend))
        self.rig.wait(30)
        self.assert_passes(backend, guest)
        backend.close()
        self.assertEqual(b"", self.rig.receive(guest))
        self.assertEqual({"finished": 1}, self.rig.usage.ended)

    def test_a_slow_backend_gets_the_last_bytes_of_an_ended_stream(self):
        self.server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        for seconds, upgraded in (0, False), (1, False), (1, True):
            guest, backend = self.connect()
            self.rig.wait(seconds)
            if upgraded:
                self.rig.upgrade()
            backend.shutdown(socket.SHUT_WR)
            self.assertEqual(b"", self.rig.receive(guest))
            guest.sendall(bytes(10_000))
            guest.close()
            self.rig.until(lambda: not self.rig.usage.open_connections)
            received = 0
            while part := self.rig.receive(backend):
                received += len(part)
            self.assertEqual(10_000, received)

    def test_a_reset_comes_after_the_last_bytes_and_is_no_eof(self):
        for ending in ("backend_reset", "guest_reset"):
            ends = self.connect()
            receiver, sender = ends if ending[0] == "b" else reversed(ends)
            sender.send(b"goodbye")
            rig.reset(sender)
            self.assertEqual(b"goodbye", self.rig.receive(receiver))
            self.assert_reset(receiver)
            self.assertEqual(1, self.rig.usage.ended[ending])

    def test_a_reset_passes_a_stalled_direction(self):
        guest, backend = self.connect()
        self.rig.fill(backend)
        rig.reset(backend)
        self.rig.until(lambda: self.rig.usage.ended)
        self.assertRaises(ConnectionError, guest.send, b"x")

    def test_a_sender_learns_that_its_backend_has_closed(self):
        guest, backend = self.connect()
        backend.close()
        self.assertEqual(b"", self.rig.receive(guest))
        guest.send(b"lost")
        self.rig.wait(1)
        self.assertRaises(ConnectionError, guest.send, b"x")
        self.assertEqual({"backend_reset": 1}, self.rig.usage.ended)

    def test_urgent_data_does_not_end_or_stall_a_spliced_stream(self):
        guest, backend = self.connect()
        data = b""
        for _ in range(2):
            guest.send(bytes(40_000))
            guest.send(b"!", socket.MSG_OOB)
            guest.send(b"end")
        guest.shutdown(socket.SHUT_WR)
        while part := self.rig.receive(backend):
            data += part
        self.assertEqual(2, data.count(b"end"))

    def test_a_bug_ends_one_connection(self):
        unlucky, _ = self.connect()
        guest, backend = self.connect()
        with mock.patch.object(
            half_stream.HalfStream, "advance", side_effect=KeyError
        ):
            unlucky.send(b"x")
            self.assert_reset(unlucky)
        self.assert_passes(guest, backend)
        self.assertEqual({"internal_error": 1}, self.rig.usage.ended)
        self.assertIn("KeyError", self.log.output)
        self.log.reset_output()


class TimeTest(rig.RigTestCase):
    def test_idle_time_out_counts_from_the_last_byte(self):
        self.rig.configure(idle_timeout=5)
        guest, backend = self.connect()
        for _ in range(3):
            self.rig.wait(4)
            self.assert_passes(backend, guest)
        self.rig.wait(6)
        self.assert_reset(guest)
        self.assertEqual({"idle": 1}, self.rig.usage.ended)

    def test_a_new_idle_time_out_applies_to_a_live_connection(self):
        guest, _ = self.connect()
        self.rig.wait(10)
        self.rig.configure(idle_timeout=5)
        self.rig.wait(1)
        self.assert_reset(guest)

    def test_a_slow_reader_is_not_idle(self):
        self.rig.configure(idle_timeout=2)
        guest, backend = self.connect()
        self.rig.fill(backend)
        for _ in range(6):
            with contextlib.suppress(BlockingIOError):
                guest.recv(2**17)
            self.rig.wait(1)
        self.assertEqual({}, self.rig.usage.ended)

    def test_by_default_it_only_probes_both_peers(self):
        guest, backend = self.connect()
        self.rig.wait(400)
        self.assertEqual(0, len(self.rig.context.timers))
        self.assert_passes(guest, backend)
        ((_, descriptors),) = self.rig.shard.save()
        for descriptor in descriptors:
            with socket.fromfd(descriptor, socket.AF_INET, rig.TCP) as sock:
                option = (socket.SOL_SOCKET, socket.SO_KEEPALIVE)
                self.assertEqual(1, sock.getsockopt(*option))


class HeaderTest(rig.RigTestCase):
    def test_proxy_header_leaves_out_what_is_not_asserted(self):
        self.rig.configure(proxy_protocol=True)
        _, backend = self.connect(rig.BOB)
        values = {0xE1: "channel", 0xE2: "network", 0xE3: "project"}
        self.assertEqual(
            (rig.BOB, {**values, 0xE4: "bob-port"}, b""),
            parse_header(self.rig.receive(backend)),
        )

    def test_the_stable_address_never_changes(self):
        self.rig.configure(proxy_protocol=True, source_address="stable")
        _, backend = self.connect()
        # Operators put it in ACLs. sha256("network") starts 3009be769fb8f9.
        self.assertEqual(
            "fd30:9be:769f:b8f9::7f00:a",
            parse_header(self.rig.receive(backend))[0],
        )

    def test_the_bridge_gets_the_identity_and_then_the_bytes(self):
        self.rig.configure(protocol="rpc")
        self.server = self.rig.local_server("rpc")
        guest, bridge = self.connect()
        _, values, _ = parse_header(self.rig.receive(bridge))
        self.assertEqual("alice-vm", values[0xE5])
        self.assert_passes(guest, bridge)
