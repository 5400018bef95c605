"""Whose usage a worker's traffic is."""

import dataclasses

from channelsvc.host.meter import Tally
from channelsvc.relay.api import messages
from channelsvc.tests.unit.relay import rig, tunnel_rig


class UsageTest(rig.RigTestCase):
    def setUp(self):
        super().setUp()
        callers = *rig.CALLERS, messages.Caller(rig.STRANGER)
        self.rig.network = messages.Network(
            "network", callers, project_id="owner"
        )
        self.rig.configure(require="network")

    def test_a_known_guests_project_pays_and_otherwise_the_networks(self):
        for source, data in (rig.ALICE, b"12345"), (rig.STRANGER, b"123"):
            guest, backend = self.connect(source)
            self.assert_passes(guest, backend, data)
            self.assert_passes(backend, guest, b"1")
        self.assertEqual(
            (
                Tally("channel", "project", "", 1, 5, 1),
                Tally("channel", "owner", "", 1, 3, 1),
            ),
            self.rig.shard.take_usage(),
        )
        self.assertEqual((), self.rig.shard.take_usage())

    def test_a_holder_is_not_billed_for_what_a_neighbour_could_send(self):
        alice, bob = rig.CALLERS
        holder = dataclasses.replace(alice, holder=True)
        callers = messages.Caller(alice.prefix), holder, bob
        self.rig.network = messages.Network(
            "network", callers, project_id="owner"
        )
        self.rig.configure(identity="holder", require="instance")
        self.assert_passes(*self.connect(rig.ALICE), b"12345")
        self.rig.configure(require="port")
        self.assert_passes(*self.connect(rig.BOB), b"123")
        self.assertEqual(
            (
                Tally("channel", "owner", "", 1, 5, 0),
                Tally("channel", "project", "", 1, 3, 0),
            ),
            self.rig.shard.take_usage(),
        )

    def test_a_guest_that_is_named_late_pays_from_then_on(self):
        guest, backend = self.connect(rig.STRANGER)
        server = self.rig.server(rig.UDP)
        self.assert_passes(guest, backend, b"1")
        self.rig.configure(backends=(rig.backend(server),))
        sender = self.rig.dial(self.rig.listen(rig.UDP), rig.STRANGER, rig.UDP)
        self.assert_passes(sender, server, b"12")
        named = messages.Caller(rig.STRANGER, "late", "late-port")
        self.rig.network = messages.Network(
            "network", (named,), project_id="owner"
        )
        self.rig.configure()
        self.assert_passes(guest, backend, b"1234")
        self.assert_passes(sender, server, b"12345678")
        self.assertEqual(
            (
                Tally("channel", "owner", "", 2, 3, 0),
                Tally("channel", "late", "", 0, 12, 0),
            ),
            self.rig.shard.take_usage(),
        )

    def test_the_last_bytes_of_a_deleted_channel_are_kept(self):
        self.assert_passes(*self.connect())
        self.rig.shard.apply(
            messages.RelayUpdate(
                removed_listeners=tuple(self.rig.listeners),
                removed_bindings=("binding",),
                removed_networks=("network",),
                removed_channels=("channel",),
            )
        )
        self.assertEqual(
            (Tally("channel", "project", "", 1, 4, 0),),
            self.rig.shard.take_usage(),
        )

    def test_a_refused_request_is_no_usage(self):
        self.server = self.rig.local_server("http")
        self.rig.configure(protocol="http", require="instance")
        guest, haproxy = self.connect(rig.BOB)
        self.assert_passes(haproxy, guest, b"HTTP/1.1 403")
        self.assertEqual(1, sum(self.rig.usage.refused.values()))
        self.assertEqual((), self.rig.shard.take_usage())


class InboundTest(tunnel_rig.TunnelTestCase):
    def test_a_networks_owner_cannot_run_up_another_projects_bill(self):
        target = dataclasses.replace(tunnel_rig.TARGET, project_id="victim")
        self.rig.plan(targets=(target,))
        # A holder channel on the same network names the victim too.
        holder = messages.Caller(target.address, "victim", holder=True)
        network = messages.Network("far", (holder,))
        self.rig.shard.apply(messages.RelayUpdate(networks=(network,)))
        caller, guest = self.reach()
        self.assert_passes(caller, guest, b"12")
        self.assert_passes(guest, caller, b"12345")
        (tally,) = self.rig.shard.take_usage()
        self.assertEqual(
            Tally(tally.channel_id, "", tally.network_id, 1, 5, 2), tally
        )
