"""What needs real tenant networks: addresses, devices and the sender's MAC."""

import hashlib
import pathlib
import random
import socket
import threading

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.relay.api import messages
from channelsvc.sandbox import waiting
from channelsvc.tests.functional.relay import harness
from channelsvc.tests.functional.relay.harness import TCP, UDP, echoes


class ServingTest(harness.RelayTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.network()
        (self.guest,) = self.blue.guests
        self.backend = self.echo_backend()
        self.start()

    def test_both_families_and_transports_name_the_caller(self):
        red = self.network()
        for network in (self.blue, red):
            self.serve(network, self.backend, proxy_protocol=True)
        for network in (self.blue, red):
            (guest,) = network.guests
            for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
                for kind in (TCP, UDP):
                    sock = self.dial(guest, kind, host)
                    sock.send(b"")
                    header = sock.recv(1024)
                    self.assertIn(network.id.encode(), header)
                    self.assertIn(guest.instance_id.encode(), header)

    def test_a_wildcard_listener_replies_from_the_address_dialled(self):
        self.blue.site.ip("address add fe80::2/64 dev eth0 nodad")
        self.serve(self.blue, self.backend, addresses=("0.0.0.0", "::"))
        for host in (LINK_LOCAL_IPV4, "10.0.0.2", LINK_LOCAL_IPV6, "fe80::2"):
            # A connected socket hears only from the address that it dialled.
            self.assertTrue(echoes(self.dial(self.guest, UDP, host)), host)
            self.assertTrue(echoes(self.dial(self.guest, TCP, host)), host)

    def test_datagrams_larger_than_a_frame(self):
        self.serve(self.blue, self.backend)
        for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
            sock = self.dial(self.guest, UDP, host)
            for size in (1473, 9000, 65507):
                self.assertTrue(echoes(sock, random.randbytes(size)))

    def test_a_large_stream_arrives_whole_after_a_half_close(self):
        self.serve(self.blue, self.backend)
        sock = self.dial(self.guest)
        data = random.Random(1).randbytes(2**24) * 4

        def send():
            sock.sendall(data)
            sock.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        with sock.makefile("rb") as reader:
            digest = hashlib.file_digest(reader, "sha256").digest()
        self.assertEqual(hashlib.sha256(data).digest(), digest)
        waiting.until(lambda: self.usage(self.blue).ended, "the end")
        usage = self.usage(self.blue)
        self.assertEqual({"finished": 1}, usage.ended)
        self.assertEqual(len(data), usage.bytes_to_guests)

    def test_a_reused_address_does_not_carry_its_last_identity(self):
        self.start(hold_timeout=10)
        self.serve(self.blue, self.backend, proxy_protocol=True)
        self.guest.ip("link set eth0 down")
        self.addCleanup(self.guest.delete)
        new_owner = self.blue.add_guest(self.guest.address)
        self.blue.guests.remove(self.guest)

        sock = self.dial(new_owner)
        request = self.client.wait(20)
        self.assertEqual(self.blue.id, request.network_id)
        self.client.apply(
            messages.RelayUpdate(networks=(harness.callers(self.blue),))
        )

        header = sock.recv(1024)
        self.assertIn(new_owner.port_id.encode(), header)
        self.assertNotIn(self.guest.port_id.encode(), header)

    def test_a_syn_cookie_hides_the_mac_so_a_refresh_is_needed(self):
        self.start(hold_timeout=10)
        self.serve(self.blue, self.backend)
        with self.blue.site.entered():
            pathlib.Path("/proc/sys/net/ipv4/tcp_syncookies").write_text("2")
        sock = self.dial(self.guest)
        request = self.client.wait(20)
        self.assertEqual(0, self.usage(self.blue).connections)
        self.client.confirm_refresh(request)
        self.assertTrue(echoes(sock))

    def test_a_refresh_that_changes_nothing_ends_the_wait(self):
        self.start(hold_timeout=10)
        self.serve(self.blue, self.backend)
        sock = self.dial(self.blue.add_guest("10.0.0.11"))
        self.client.confirm_refresh(self.client.wait(20))
        self.assertRaises(ConnectionResetError, sock.recv, 1)
        self.assertEqual(
            {"identity_too_weak": 1}, self.usage(self.blue).refused
        )

    def test_unbinding_resets_and_frees_the_port(self):
        self.serve(self.blue, self.backend)
        sock = self.dial(self.guest)
        self.assertTrue(echoes(sock))

        self.client.apply(
            messages.RelayUpdate(removed_bindings=(self.blue.id,))
        )

        self.assertRaises(ConnectionResetError, sock.recv, 1)
        self.assertRaises(ConnectionRefusedError, self.dial, self.guest)
        self.assertEqual((), self.client.state().listeners)
        self.serve(self.blue, self.backend)
        self.assertTrue(echoes(self.dial(self.guest)))
        counters = self.client.counters()
        self.assertEqual(1, counters.bindings[self.blue.id].connections)
        self.assertEqual(2, counters.channels["channel"].connections)

    def test_a_guest_that_is_reset_finds_the_port_closed_already(self):
        self.serve(self.blue, self.backend, addresses=())
        # The supervisor closes its copy only after the worker has answered.
        copy = self.bind(
            self.blue, harness.LINK_LOCAL_IPV4, socket.SOCK_STREAM
        )
        self.addCleanup(copy.close)
        self.client.listen([(messages.Listener("tag", self.blue.id), copy)])
        sock = self.dial(self.guest)
        self.assertTrue(echoes(sock))

        self.client.apply(messages.RelayUpdate(removed_listeners=("tag",)))

        self.assertRaises(ConnectionResetError, sock.recv, 1)
        self.assertRaises(ConnectionRefusedError, self.dial, self.guest)

    def test_a_change_of_many_networks_arrives_whole(self):
        ids = tuple(f"network{n}" for n in range(120))
        self.client.apply(
            messages.RelayUpdate(
                (messages.Channel("channel", "tcp"),),
                tuple(map(messages.Network, ids)),
                tuple(messages.Binding(each, "channel", each) for each in ids),
            )
        )
        self.start()
        state = self.client.state()
        self.assertEqual(ids, state.network_ids)
        self.assertEqual(len(ids), len(state.bindings))

    def test_it_serves_with_no_agent_and_is_adopted_by_the_next(self):
        self.serve(self.blue, self.backend)
        before = self.client.state()
        old = self.dial(self.guest)
        self.client.close()
        self.assertTrue(echoes(self.dial(self.guest)))
        stranger = self.blue.add_guest("10.0.0.11")
        self.assert_reset(stranger)

        self.connect()

        self.assertEqual(before, self.client.state())
        self.assertEqual(4, len(before.listeners))
        self.assertEqual(self.blue.id, self.client.wait(20).network_id)
        self.assertTrue(echoes(old))
