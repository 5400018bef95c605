"""Who is admitted, who must wait, and whose connections a change ends."""

import dataclasses

from channelsvc.relay.api import messages
from channelsvc.relay.api.messages import Caller
from channelsvc.relay.worker.admission import pending_callers, policy
from channelsvc.relay.worker.tcp import listener
from channelsvc.tests.unit.relay import rig
from channelsvc.tests.unit.relay.rig import ALICE, BOB, CALLERS, STRANGER

MACS = "fa:16:3e:00:00:01", "fa:16:3e:00:00:02"
#: An address that a neighbour's address pair covers, and its holder.
SHARED = Caller(CALLERS[0].prefix, macs=MACS)
HOLDER = dataclasses.replace(CALLERS[0], macs=MACS[:1], holder=True)


class AdmissionTest(rig.RigTestCase):
    def test_refusals(self):
        for reason, settings in {
            "identity_too_weak": {"require": "instance"},
            "port_not_allowed": {"port_ids": ("alice-port",)},
            "source_not_allowed": {"sources": (f"{ALICE}/32", "fe80::/10")},
        }.items():
            self.rig.configure(**settings)
            self.assert_reset(self.rig.dial(self.port, BOB))
            self.assertEqual(1, self.rig.usage.refused[reason])
            self.assert_passes(*self.connect(ALICE))
        self.assertEqual([], self.rig.refresh_requests)

    def test_only_a_holder_channel_names_the_holder(self):
        held = dataclasses.replace(CALLERS[0], holder=True)
        self.rig.configure(callers=(held, Caller(held.prefix)))
        self.assert_reset(self.rig.dial(self.port, ALICE))
        self.rig.configure(identity="holder")
        guest, backend = self.connect(ALICE)
        self.rig.upgrade()
        self.assert_passes(guest, backend)
        self.rig.configure(identity=None)
        self.assert_reset(guest)

    def dial_with_hidden_mac(self):
        """As when the SYN was padded, or answered with a cookie."""
        self.patch(listener, "_source_mac", lambda _: policy.MAC_UNAVAILABLE)
        guest = self.rig.dial(self.port, ALICE)
        self.rig.spin()
        self.rig.shard.refresh_done(self.rig.refresh_requests[-1])
        return guest

    def test_a_hidden_mac_never_passes_for_a_holders(self):
        self.rig.configure(identity="holder", callers=(SHARED, HOLDER))
        self.assert_reset(self.dial_with_hidden_mac())
        self.assertEqual({"identity_unknown": 1}, self.rig.usage.refused)

    def test_a_hidden_mac_gets_what_is_proved_and_never_gains_more(self):
        self.rig.configure(
            identity="holder", require="network", callers=(SHARED, HOLDER)
        )
        self.dial_with_hidden_mac()
        (session,) = self.rig.shard._bindings["binding"].sessions
        self.assertEqual("admitted", session.stage)
        self.rig.configure(callers=(SHARED, HOLDER, CALLERS[1]))
        self.assertEqual(policy.NETWORK_ONLY, session.identity)

    def test_a_hidden_mac_is_no_bar_where_no_neighbour_could_pose(self):
        proved = dataclasses.replace(HOLDER, holder=None)
        self.rig.configure(identity="holder", callers=(proved,))
        self.dial_with_hidden_mac()
        self.rig.configure(callers=(proved, CALLERS[1]))
        (session,) = self.rig.shard._bindings["binding"].sessions
        self.assertEqual("admitted", session.stage)
        self.assertEqual(proved.port_id, session.identity.port_id)

    def test_the_longest_prefix_wins(self):
        self.rig.configure(
            callers=(Caller("127.0.0.0/8", "wide"), Caller(f"{BOB}/32")),
        )
        self.assert_passes(*self.connect(ALICE))
        self.assert_reset(self.rig.dial(self.port, BOB))

    def test_a_pending_caller_is_served_as_soon_as_it_is_known(self):
        guest = self.rig.dial(self.port, STRANGER)
        guest.send(b"early")
        self.assert_quiet(self.server)
        self.rig.configure(callers=(Caller(STRANGER, "project"),))
        backend = self.rig.accept(self.server)
        self.assertEqual(b"early", self.rig.receive(backend))

    def test_require_network_admits_a_stranger_after_the_wait(self):
        self.rig.configure(require="network", proxy_protocol=True)
        self.rig.dial(self.port, STRANGER)
        self.rig.wait(1.5)
        self.assert_quiet(self.server)
        self.rig.wait(1)
        header = self.rig.receive(self.rig.accept(self.server))
        self.assertEqual(
            {0xE1: "channel", 0xE2: "network"}, rig.parse_header(header)[1]
        )

    def test_port_ids_keep_a_stranger_out_even_so(self):
        self.rig.configure(require="network", port_ids=("alice-port",))
        guest = self.rig.dial(self.port, STRANGER)
        self.rig.wait(3)
        self.assert_reset(guest)

    def test_many_addresses_are_bounded_too(self):
        for host in range(1, pending_callers.MAX_PENDING + 3):
            self.rig.dial(self.port, f"127.0.1.{host}")
            self.rig.spin()
        self.assertEqual({"identity_unknown": 2}, self.rig.usage.refused)

    def test_strangers_are_bounded_and_so_are_their_refresh_requests(self):
        for _ in range(100):
            self.rig.dial(self.port, STRANGER)
            self.rig.wait(0.01)
        self.assertEqual(
            {
                "identity_unknown": 100
                - pending_callers.MAX_PENDING_PER_ADDRESS
            },
            self.rig.usage.refused,
        )
        self.assert_passes(*self.connect())
        self.rig.wait(3)
        self.assertIn(len(self.rig.refresh_requests), range(2, 9))
        # The last caller, too, was asked about.
        self.assertGreater(self.rig.refresh_requests[-1].asked_at, 1000.98)


class RevocationTest(rig.RigTestCase):
    def test_narrowing_ends_only_those_it_shuts_out(self):
        moved = dataclasses.replace(CALLERS[1], port_id="another")
        for reason, settings in [
            ("identity_too_weak", {"require": "instance"}),
            ("port_not_allowed", {"port_ids": ("alice-port",)}),
            ("source_not_allowed", {"sources": (ALICE,)}),
            ("identity_changed", {"callers": (CALLERS[0], moved)}),
            ("identity_changed", {"callers": CALLERS[:1]}),
        ]:
            self.build()
            alice, bob = self.connect(ALICE), self.connect(BOB)
            self.rig.configure(**settings)
            self.assertEqual({reason: 1}, self.rig.usage.ended)
            for end in bob:
                self.assert_reset(end)
            self.assert_passes(*alice)

    def test_other_changes_end_nothing(self):
        ends = self.connect()
        other = self.rig.server()
        new_mac = dataclasses.replace(CALLERS[0], macs=("fa:16:3e:00:00:01",))
        self.rig.listen()
        for settings in [
            {"backends": (rig.backend(other),)},
            {"callers": (*CALLERS, Caller(STRANGER, "project"))},
            {"callers": (new_mac,)},
            {"require": "instance", "port_ids": ("alice-port",)},
            {"proxy_protocol": True, "source_address": "stable"},
            {"limits": messages.Limits(1, 1, 1)},
        ]:
            self.rig.configure(**settings)
            self.rig.wait(1)
            self.assert_passes(*ends)

    def test_a_neighbours_pair_ends_only_what_was_told_the_port(self):
        unnamed = (Caller(ALICE, "project"),)
        for settings, ended in [
            ({}, {}),
            ({"proxy_protocol": True, "proxy_tlvs": False}, {}),
            ({"proxy_protocol": True}, {"identity_changed": 1}),
            ({"protocol": "http"}, {"identity_changed": 1}),
            ({"require": "port"}, {"identity_changed": 1}),
        ]:
            self.build()
            self.rig.configure(**settings)
            if "protocol" in settings:
                self.server = self.rig.local_server("http")
            guest, backend = self.connect()
            self.rig.upgrade()
            self.rig.configure(callers=unnamed)
            self.assertEqual(ended, self.rig.usage.ended, settings)
            if not ended:
                self.assert_passes(backend, guest)

    def test_ids_once_sent_count_after_the_channel_stops_sending_them(self):
        self.rig.configure(proxy_protocol=True)
        guest, _ = self.connect()
        self.rig.configure(proxy_protocol=False)
        self.rig.upgrade()
        self.rig.configure(callers=(Caller(ALICE, "project"),))
        self.assert_reset(guest)

    def test_a_fuller_identity_ends_nothing_until_it_is_required(self):
        self.rig.configure(
            callers=(Caller(ALICE, "project"),), proxy_protocol=True
        )
        guest, backend = self.connect()
        self.rig.configure(callers=CALLERS)
        self.assert_passes(backend, guest)
        self.rig.configure(require="port")  # Its header named no port.
        self.assert_reset(guest)

    def test_a_kept_connection_ends_when_its_address_changes_hands(self):
        for last in [(Caller(ALICE, "project", "another"),), ()]:
            self.build()
            self.rig.configure(require="network")
            guest, backend = self.connect()
            self.rig.configure(callers=(Caller(ALICE),))
            self.assert_passes(backend, guest)
            self.rig.configure(callers=last)
            self.assert_reset(guest)

    def test_a_guest_that_never_reads_is_cut_off(self):
        guest, backend = self.connect()
        self.rig.fill(backend)
        self.rig.configure(port_ids=())
        self.assertRaises(ConnectionResetError, guest.send, b"x")
        self.assertRaises(ConnectionResetError, backend.send, b"x")

    def test_removing_a_listener_ends_its_own_connections(self):
        staying = self.connect()
        self.port = self.rig.listen()
        leaving, _ = self.connect()
        pending = self.rig.dial(self.port, STRANGER)
        self.rig.spin()
        tag = f"{rig.TCP}:{self.port}"
        self.rig.shard.apply(messages.RelayUpdate(removed_listeners=(tag,)))
        self.assert_reset(leaving)
        self.assert_reset(pending)
        self.rig.wait(3)
        self.assert_passes(*staying)
