"""Namespaces shaped like Neutron's."""

import socket
import subprocess

from channelsvc.agent.sites import netlink
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.observed.network import device_anchor, namespace_anchor
from channelsvc.relay.api import catalogue
from channelsvc.sandbox import topology, waiting
from channelsvc.tests import daemon
from channelsvc.tests.functional.agent import harness

ROUTER_MAC = "fa:16:3e:00:00:01"
NOVA = {"nova_metadata": True}


class MetadataNamespaceTest(harness.AgentTestCase):
    def network_in(self, prefix, anchors=()):
        network = self.make_network(with_site=False)
        network.site = topology.Namespace(f"{prefix}-{network.id}")
        guest = network.add_guest("10.0.0.10")
        self.describe(network, [namespace_anchor(network.site.name), *anchors])
        return network, guest

    def test_ovn_is_served_from_the_moment_the_address_is_there(self):
        network, guest = self.network_in("ovnmeta")
        self.start_agent()
        binding = self.bind(self.channel(), network, None)

        network.site.create()
        waiting.until(lambda: self.listening(network.site), "the listener")
        self.await_state(binding, "waiting")
        network.plug(network.site, ROUTER_MAC)
        network.site.ip(
            "address add 10.0.0.2/24 dev eth0",
            f"address add {LINK_LOCAL_IPV4}/32 dev eth0",
        )
        self.assert_served(guest)
        self.await_state(binding)

    def test_ovn_on_the_userspace_datapath_gets_whole_checksums(self):
        network, _ = self.network_in("ovnmeta")
        network.create_site()
        network.plug(network.site, ROUTER_MAC, "tap0")

        def offloaded():
            command = network.site.command("ethtool", "-k", "tap0")
            return b"tx-checksumming: on" in subprocess.check_output(command)

        self.start_agent()
        first = self.bind(self.channel(), network)
        self.assertTrue(offloaded())

        daemon.run("ip", "link", "add", "ovs-netdev", "type", "bridge")
        self.addCleanup(daemon.run, "ip", "link", "delete", "ovs-netdev")
        second = self.bind(self.channel("udp"), network)
        self.assertFalse(offloaded())
        self.unbind(first, network)
        self.unbind(second, network)
        waiting.until(offloaded, "Neutron's setting to be back")

    def test_dhcp_keeps_its_ports_even_while_they_are_free(self):
        network, guest = self.network_in("qdhcp")
        network.create_site()
        self.start_agent()
        binding = self.bind(self.channel("udp", 53), network, "failed")
        detail = self.conductor.reports[binding.id].detail
        self.assertIn("UDP port 53 is reserved for Neutron's DNS", detail)
        self.assertIn("port mode", detail)
        self.assertNotIn(b":53 ", self.listening(network.site))

        self.bind(self.channel(), network)
        self.assert_served(guest)

    def test_metadata_is_left_to_neutron_in_its_own_namespaces(self):
        self.start_agent()
        channel = self.channel("http", 80, http=NOVA)
        for prefix, words in ("ovnmeta", "serve_metadata"), ("qdhcp", "DHCP"):
            network, _ = self.network_in(prefix)
            network.create_site()
            binding = self.bind(channel, network, "failed")
            self.assertIn(words, self.conductor.reports[binding.id].detail)
            self.assertNotIn(b":80 ", self.listening(network.site))

    def listening(self, namespace):
        others = f"sport != :{catalogue.PORT}"
        return subprocess.check_output(
            namespace.command("ss", "-Hltun", others)
        )


class RouterTest(harness.AgentTestCase):
    """One router, with a bound network ``blue`` and another, ``red``."""

    def setUp(self):
        super().setUp()
        self.router = topology.Namespace(f"qrouter-{harness.new_id()}")
        self.router.create()
        self.addCleanup(self.router.delete)
        self.blue, self.alice = self.attach("blue", "10.0.0.0/24")
        self.red, self.bob = self.attach("red", "10.0.1.0/24")
        self.start_agent()
        self.lines = self.channel()
        self.binding = self.bind(self.lines, self.blue)

    def attach(self, name, cidr):
        network = self.make_network(name, with_site=False, cidr=cidr)
        guest = network.add_guest(str(network.subnet[10]))
        # Neutron's router advertisements give guests this route.
        guest.ip(f"route add {LINK_LOCAL_IPV6} via fe80::1 dev eth0")
        network.device = f"qr-{name}"
        network.plug(self.router, ROUTER_MAC, network.device)
        self.give_addresses(network)
        self.describe(network, [device_anchor(network.device)])
        return network, guest

    def give_addresses(self, network):
        self.router.ip(
            f"address replace {network.subnet[2]}/24 dev {network.device}",
            f"address replace fe80::1/64 dev {network.device} nodad",
            f"address replace 2001:db8::1/64 dev {network.device} nodad",
        )

    def routes(self):
        return self.router.ip(
            f"route show table all proto {netlink.ROUTE_PROTOCOL}"
        ).splitlines()

    def assert_both_families(self, guest):
        for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
            self.assert_served(guest, host=host)

    def await_both_families(self, guest):
        for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
            self.await_served(guest, host=host)

    def test_only_bound_networks_are_served_and_unbinding_leaves_nothing(self):
        datagrams = self.bind(self.channel("udp"), self.blue)
        for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
            self.assert_served(self.alice, host=host)
            self.assert_served(self.alice, host=host, kind=socket.SOCK_DGRAM)
        self.assertRaises(ConnectionRefusedError, self.bob.connect, 1688)

        second = self.bind(self.lines, self.red)
        self.assert_both_families(self.bob)
        self.assert_both_families(self.alice)
        self.assertEqual(4, len(self.routes()))

        self.unbind(self.binding, self.blue)
        self.unbind(datagrams, self.blue)
        waiting.until(lambda: len(self.routes()) == 2, "blue's routes to go")
        self.assert_both_families(self.bob)
        self.unbind(second, self.red)
        waiting.until(lambda: not self.routes(), "all routes to go")

    def test_only_metadata_is_served_on_port_80(self):
        self.bind(self.channel("http", 80, http=NOVA), self.blue)
        self.assertEqual(200, self.get(self.alice, 80))
        self.bind(self.channel("http", 80), self.red, "failed")
        self.assertRaises(ConnectionRefusedError, self.bob.connect, 80)

    def test_an_unbind_while_the_agent_is_down_leaves_nothing(self):
        self.agent.stop()
        self.unbind(self.binding, self.blue)
        # Not even a saved plan tells the next agent of the routes.
        open(self.saved_plan(), "w").close()
        self.assertEqual(2, len(self.routes()))

        self.start_agent()
        waiting.until(lambda: not self.routes(), "the routes to go")

    def test_routes_come_back_after_a_flap_or_a_flush(self):
        self.router.ip("link set qr-blue down", "link set qr-blue up")
        self.give_addresses(self.blue)
        self.await_both_families(self.alice)

        self.router.ip(
            f"route flush table local proto {netlink.ROUTE_PROTOCOL}"
        )
        waiting.until(lambda: len(self.routes()) == 2, "the routes")
        self.await_both_families(self.alice)

    def test_a_device_that_is_made_again_is_served(self):
        self.router.ip("link delete qr-blue")
        self.blue.plug(self.router, ROUTER_MAC, "qr-blue")
        self.give_addresses(self.blue)
        self.await_both_families(self.alice)

    def test_a_standby_is_silent_and_no_fault_until_it_takes_over(self):
        self.red.plug(self.router, ROUTER_MAC, "ha-0123456789a")
        self.router.ip("address flush dev qr-blue scope global")
        report = self.await_report(
            self.binding, lambda r: not r.addresses, "on standby"
        )
        self.assertEqual("serving", report.state)
        waiting.until(lambda: not self.routes(), "the routes to go")

        self.conductor.up = False
        self.give_addresses(self.blue)
        self.await_both_families(self.alice)
