"""Bindings that share a port by name: what is revoked, and what is counted."""

import dataclasses

from channelsvc.relay.api import messages
from channelsvc.relay.worker.tcp import named_listener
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
        haproxy = self.rig.local_server("http")
        self.rig.configure(protocol="http", tls=None, http2=True)
        [channel] = self.rig.shard._channels.values()
        channel.local_socket = self.rig.context.local_sockets["http"]
        guest, _ = self.open(PREFACE, haproxy)
        self.rig.configure(hostnames=("b.test",))
        self.assert_reset(guest)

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
