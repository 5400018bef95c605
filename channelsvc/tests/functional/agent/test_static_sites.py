"""Namespaces that hold the link-local addresses themselves."""

import os
import socket
import subprocess

import fixtures

from channelsvc.host import netns
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.wire.report import KEPT_PREFIX
from channelsvc.sandbox import topology, waiting
from channelsvc.tests.functional.agent import harness


class StaticSiteTest(harness.AgentTestCase):
    def setUp(self):
        super().setUp()
        # With the periodic check out of reach, only events can pass these.
        self.useFixture(
            fixtures.MonkeyPatch(
                "channelsvc.agent.sites.watcher.CHECK_INTERVAL", 3600
            )
        )
        self.network = self.make_network(with_site=False)
        self.guest = self.network.add_guest("10.0.0.10")

    def test_both_families_and_transports_are_served_until_the_unbind(self):
        self.network.create_site()
        self.start_agent()
        tcp = self.bind(self.channel(), self.network)
        self.bind(self.channel("udp"), self.network)
        for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
            self.assert_served(self.guest, host=host)
            self.assert_served(self.guest, host=host, kind=socket.SOCK_DGRAM)
        report = self.await_report(
            tcp, lambda r: r.usage.bytes_from_guests == 12, "counted"
        )
        self.assertEqual(2, report.usage.connections)
        self.assertEqual([LINK_LOCAL_IPV4, LINK_LOCAL_IPV6], report.addresses)

        live = self.connect(self.guest)
        self.ask(live)
        self.unbind(tcp, self.network)
        self.assertRaises(ConnectionResetError, live.recv, 1)
        self.await_refused(self.guest)
        self.await_unreported(tcp)
        self.assert_served(self.guest, kind=socket.SOCK_DGRAM)

    def test_a_namespace_that_comes_late_or_again_is_served(self):
        self.start_agent()
        binding = self.bind(self.channel(), self.network, None)
        self.assertTrue(self.agent.wait_reported(60))
        for _ in range(3):
            self.network.create_site()
            self.await_served(self.guest)
            self.await_served(self.guest, host=LINK_LOCAL_IPV6)
            self.network.delete_site()
        self.await_unreported(binding)

        # It keeps the plan, so it asks for the hint that would revoke it.
        kept, conductor = KEPT_PREFIX + self.network.id, self.conductor
        waiting.until(lambda: kept in conductor.anchors, "the anchor")
        self.unbind(binding, self.network)
        waiting.until(lambda: kept not in conductor.anchors, "its loss")

    def test_udp_bound_before_any_address_replies_from_the_one_dialled(self):
        site = self.network.site
        subprocess.run(["ip", "netns", "add", site.name], check=True)
        self.start_agent()
        self.bind(self.channel(), self.make_network())  # The relay is up.
        binding = self.bind(self.channel("udp"), self.network, None)
        self.await_report(binding, lambda r: r.state != "serving", "seen")

        self.network.plug(site, "fa:16:3f:00:00:01")
        site.ip(
            "link set lo up",
            f"address add 10.0.0.2/24 dev {topology.DEVICE}",
            f"address add {LINK_LOCAL_IPV4}/32 dev {topology.DEVICE}",
        )
        self.await_state(binding)
        self.assert_served(self.guest, kind=socket.SOCK_DGRAM)

    def test_nothing_keeps_a_deleted_namespace_alive(self):
        self.network.create_site()
        self.start_agent()
        self.bind(self.channel(), self.network)
        self.ask(self.connect(self.guest))
        plugs = self.network.switch.ip("link show").count("plug")

        # Its end of the veth pair goes only when the namespace itself does.
        self.network.site.delete()
        waiting.until(
            lambda: self.network.switch.ip("link show").count("plug") < plugs,
            "the namespace to die",
        )

    def test_a_name_that_is_not_mounted_is_an_error_until_it_is(self):
        hidden = self.network.site = topology.Namespace("hidden")
        self.network.create_site()
        self.addCleanup(hidden.delete)
        self.network.site = site = topology.Namespace("late")
        open(site.path, "x").close()
        self.start_agent()
        binding = self.bind(self.channel(), self.network, "failed")
        self.assertIn(
            "not a mounted", self.conductor.reports[binding.id].detail
        )

        subprocess.run(["mount", "--bind", hidden.path, site.path], check=True)
        self.addCleanup(site.delete)
        self.await_state(binding)
        self.assert_served(self.guest)

    def test_addresses_are_followed_and_ipv6_is_optional(self):
        self.network.create_site()
        site = self.network.site
        site.ip(f"address delete {LINK_LOCAL_IPV6}/64 dev eth0")
        self.start_agent()
        binding = self.bind(self.channel(), self.network)
        live = self.connect(self.guest)
        self.ask(live)

        site.ip(f"address delete {LINK_LOCAL_IPV4}/32 dev eth0")
        report = self.await_state(binding, "failed")
        self.assertIn(f"does not hold {LINK_LOCAL_IPV4}", report.detail)
        site.ip(f"address add {LINK_LOCAL_IPV4}/32 dev eth0")
        self.assertEqual(
            [LINK_LOCAL_IPV4], self.await_state(binding).addresses
        )
        self.assertEqual(self.guest.port_id, self.ask(live))

        site.ip(f"address add {LINK_LOCAL_IPV6}/64 dev eth0")
        self.await_served(self.guest, host=LINK_LOCAL_IPV6)

    def test_a_taken_port_fails_one_binding_until_it_is_free(self):
        self.network.create_site()
        with self.network.site.entered():
            squatter = socket.create_server((LINK_LOCAL_IPV4, 1688))
        self.addCleanup(squatter.close)
        self.start_agent()
        blocked = self.bind(self.channel(), self.network, "failed")
        self.bind(self.channel(port=1689), self.network)
        self.assert_served(self.guest, 1689)
        self.assertIn(
            f"TCP port 1688 of {LINK_LOCAL_IPV4} is already in use",
            self.conductor.reports[blocked.id].detail,
        )

        squatter.close()
        self.await_state(blocked)
        self.assert_served(self.guest)

    def test_the_directory_of_namespaces_may_come_later(self):
        directory = os.path.join(self.temp_dir(), "netns")
        self.network.create_site()
        self.useFixture(
            fixtures.MonkeyPatch("channelsvc.host.netns.DIRECTORY", directory)
        )
        self.start_agent()
        binding = self.bind(self.channel(), self.network, None)
        self.assertTrue(self.agent.wait_reported(60))

        os.mkdir(netns.DIRECTORY)
        os.symlink(
            self.network.site.path, f"{directory}/{self.network.site.name}"
        )
        self.await_state(binding)
        self.assert_served(self.guest)


class PeriodicCheckTest(harness.AgentTestCase):
    def test_it_finds_a_namespace_that_was_unmounted_under_its_name(self):
        self.useFixture(
            fixtures.MonkeyPatch(
                "channelsvc.agent.sites.watcher.CHECK_INTERVAL", 0.2
            )
        )
        network = self.make_network()
        self.start_agent()
        binding = self.bind(self.channel(), network)

        subprocess.run(["umount", "--lazy", network.site.path], check=True)
        self.await_state(binding, "failed")
        waiting.until(
            lambda: "plug" not in network.switch.ip("link show"),
            "the namespace to die",
        )
