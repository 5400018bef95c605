"""Bindings that share a port by name: what is revoked, and what is counted."""

import dataclasses
import socket

from channelsvc.relay.api import messages
from channelsvc.relay.worker.limits import accounting
from channelsvc.relay.worker.tcp import named_listener, server_name
from channelsvc.tests.client_hello import client_hello
from channelsvc.tests.unit.relay import rig

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


class NamesTest(rig.RigTestCase):
    def setUp(self):
        super().setUp()
        self.rig.configure(hostnames=("a.test", "b.test"), tls=True)
        self.port = self.rig.listen()

    def open(self, first_bytes, server=None):
        guest = self.rig.dial(self.port)
        guest.send(first_bytes)
        backend = self.rig.accept(server or self.server)
        self.assertIn(first_bytes, self.rig.receive(backend))
        return guest, backend

    def haproxy(self, **settings):
        """Make it an http channel, and return its socket in HAProxy."""
        self.rig.configure(protocol="http", **settings)
        server = self.rig.own(socket.socket(socket.AF_UNIX))
        name = messages.HAPROXY_CHANNEL_SOCKET.format("channel")
        server.bind(f"{self.rig.path}/{name}")
        server.listen()
        return server

    def test_removing_a_name_ends_its_connections_and_no_others(self):
        older = self.open(client_hello("A.test"))
        kept = self.open(client_hello("b.test"))
        self.rig.upgrade()
        newer = self.open(client_hello("a.test"))
        self.rig.configure(hostnames=("a.test", "b.test", "c.test"))
        self.assert_passes(*older)

        self.rig.configure(hostnames=("b.test",))

        for end in *older, *newer:
            self.assert_reset(end)
        self.assert_passes(*kept)
        self.assertEqual({"name_removed": 2}, self.rig.usage.ended)

    def test_removing_a_name_ends_a_caller_that_waits_to_be_known(self):
        guest = self.rig.dial(self.port, rig.STRANGER)
        guest.send(client_hello("a.test"))
        self.rig.until(lambda: self.rig.refresh_requests)
        known = messages.Caller(rig.STRANGER, "project", "port")
        self.rig.configure(callers=(known,), hostnames=("b.test",))
        self.assert_reset(guest)
        self.assert_quiet(self.server)

    def test_http2_in_the_clear_ends_with_any_of_the_names(self):
        guest, _ = self.open(PREFACE, self.haproxy(tls=None, http2=True))
        self.rig.configure(hostnames=("b.test",))
        self.assert_reset(guest)

    def test_a_certificate_ends_connections_in_the_clear(self):
        haproxy = self.haproxy(tls=None, http2=True)
        guest, _ = self.open(b"GET / HTTP/1.1\r\nHost: a.test\r\n", haproxy)
        self.rig.configure(tls=True)
        self.assert_reset(guest)

    def test_a_guest_gets_only_so_many_handshakes_from_haproxy(self):
        self.patch(accounting, "HANDSHAKES_PER_SECOND", 2)
        haproxy = self.haproxy(limits=messages.Limits(rate_per_guest=10**6))
        hello = client_hello("a.test")
        for _ in range(2):
            self.open(hello, haproxy)
        guest = self.rig.dial(self.port)
        guest.send(hello)
        self.assert_reset(guest)
        self.assertEqual({"rate_limit": 1}, self.rig.usage.refused)

    def test_a_hello_may_come_in_only_a_few_records(self):
        body = client_hello("a.test")[5:]

        def in_records(count):
            pieces = [body[n : n + 1] for n in range(count - 1)]
            return b"".join(
                b"\x16\x03\x01" + len(each).to_bytes(2) + each
                for each in (*pieces, body[count - 1 :])
            )

        most = server_name.MAX_RECORDS
        self.assertEqual("a.test", server_name.read(in_records(most)).name)
        self.assertIsNone(server_name.read(in_records(most)[:-1]))
        self.assertEqual("", server_name.read(in_records(most + 1)).name)

    def test_a_guest_can_have_only_so_much_searched_for_a_name(self):
        self.patch(named_listener, "BYTES_PER_SECOND", 30_000)
        greedy, other = (
            self.rig.dial(self.port),
            self.rig.dial(self.port, rig.BOB),
        )
        for each in greedy, other, greedy:
            each.send(b"x" * 8000)
            self.assert_quiet(each)
        greedy.send(b"x")
        self.assert_reset(greedy)
        self.assert_quiet(other)
        self.assertEqual({"rate_limit": 1}, self.rig.usage.refused)

    def test_a_refusal_counts_for_each_binding_on_the_port(self):
        other = dataclasses.replace(
            self.rig.channel, id="other", hostnames=("c.test",)
        )
        binding = messages.Binding("other", "other", "network")
        self.rig.shard.apply(messages.RelayUpdate((other,), (), (binding,)))
        *_, group = self.rig.listeners
        listener = messages.Listener("other", "other", group=group)
        self.rig.shard.listen(
            messages.AddListeners((listener,)), [self.rig.server().detach()]
        )
        self.patch(named_listener, "MAX_UNNAMED", 1)

        for name in "x.test", None:
            guest = self.rig.dial(self.port)
            guest.send(client_hello(name))
            self.assertEqual(b"\x15", self.rig.receive(guest)[:1])
        slow = self.rig.dial(self.port)
        self.assert_reset(self.rig.dial(self.port))
        self.rig.wait(named_listener.NAME_SECONDS + 2)
        self.assert_reset(slow)

        reasons = "unknown", "missing", "backlog", "too_slow"
        wanted = {f"name_{each}": 1 for each in reasons}
        usage = self.rig.shard.counters().bindings
        self.assertEqual(
            {"binding": wanted, "other": wanted},
            {key: each.refused for key, each in usage.items()},
        )
