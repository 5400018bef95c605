"""Inbound bindings on one host: its sites, its key and its statuses."""

import os
import socket
import subprocess

from channelsvc.host import ticket
from channelsvc.host.ticket import Result
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.observed.network import device_anchor, namespace_anchor
from channelsvc.model.wire.plan import ChannelPlan, Guest
from channelsvc.relay.api import catalogue
from channelsvc.relay.api.client import RelayClient
from channelsvc.sandbox import topology, waiting
from channelsvc.tests import tunnels
from channelsvc.tests.functional.agent import harness

ROUTER_MAC = "fa:16:3e:00:00:01"


class InboundTestCase(harness.AgentTestCase):
    OPTIONS = {"tunnel_host": "127.0.0.1", "tunnel_port": 0}

    def setUp(self):
        super().setUp()
        self.ssh = ChannelPlan(
            id=harness.new_id(),
            revision=1,
            protocol="tcp",
            direction="inbound",
            ports=[22],
        )
        self.conductor.channels[self.ssh.id] = self.ssh

    def list_guests(self, network, anchors=None):
        guests = [
            Guest(
                port_id=each.port_id,
                ip_address=each.address,
                project_id="alice",
                macs=[each.mac],
            )
            for each in network.guests
        ]
        self.describe(network, anchors, guests=guests)

    def dial(self, binding, network, guest, port=22):
        listener = self.conductor.tunnels["node1"]
        target = ticket.Target(
            binding.id, network.id, guest.port_id, guest.address, port
        )
        return tunnels.open_tunnel(
            self, listener, listener.target_key(target), target
        )

    def assert_reached(self, binding, network, guest, source=LINK_LOCAL_IPV4):
        result, connection = self.dial(binding, network, guest)
        self.assertEqual(Result.OK, result)
        self.assertEqual((guest.name, source), tunnels.greeting(connection))
        return connection

    def relay_state(self):
        client = RelayClient(self.conf.state_path, 20)
        self.addCleanup(client.close)
        return client.state()


class StaticSiteTest(InboundTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.make_network()
        self.guest = self.blue.add_guest("10.0.0.10")
        tunnels.serve(self, self.guest)
        self.list_guests(self.blue)

    def test_only_listed_ports_are_dialled_and_unbinding_leaves_nothing(self):
        other = self.blue.add_guest("10.0.0.11")
        tunnels.serve(self, other)
        self.list_guests(self.blue)
        self.blue.site.ip("link set lo down")
        self.start_agent()
        binding = self.bind(self.ssh, self.blue, port_ids=[self.guest.port_id])

        connection = self.assert_reached(binding, self.blue, self.guest)
        listening = self.blue.site.command(
            "ss", "-Hltun", f"sport != :{catalogue.PORT}"
        )
        self.assertEqual(b"", subprocess.check_output(listening))
        for guest, port in (other, 22), (self.guest, 23):
            result, _ = self.dial(binding, self.blue, guest, port)
            self.assertEqual(Result.UNKNOWN_TARGET, result)
        self.await_report(binding, lambda r: r.cause == "reach=all", "online")
        labels = {"channel_id": self.ssh.id, "direction": "to_guest"}
        metric = self.agent._exporter.registry.get_sample_value
        self.assertEqual(
            len("hello\n"), metric("channelsvc_bytes_total", labels)
        )

        self.unbind(binding, self.blue)
        tunnels.await_cut(connection)
        waiting.until(lambda: not self.relay_state().channel_ids, "no channel")
        state = self.relay_state()
        self.assertEqual(((), ()), (state.listeners, state.network_ids))

    def test_a_new_agent_keeps_the_key_and_connections_with_no_conductor(self):
        self.start_agent()
        binding = self.bind(self.ssh, self.blue)
        connection = self.assert_reached(binding, self.blue, self.guest)
        self.await_saved(self.guest.port_id)
        registered = self.conductor.tunnels["node1"]
        self.agent.stop()
        self.assert_reached(binding, self.blue, self.guest)

        self.conductor.tunnels.clear()
        self.start_agent()
        waiting.until(lambda: self.conductor.tunnels, "a registration")
        self.assertEqual({"node1": registered}, self.conductor.tunnels)
        self.assertTrue(self.agent.wait_reported(60))
        self.assertEqual(self.guest.name, tunnels.greeting(connection)[0])

        # The saved plan and key fill a new relay, at the same port.
        self.conductor.up = False
        os.kill(self.process("relay").pid, 9)
        tunnels.await_cut(connection)
        waiting.until(
            lambda: (
                self.assert_reached(binding, self.blue, self.guest)
                if self.relay_state().listeners
                else None
            ),
            "the new relay",
        )

    def test_a_site_that_is_made_again_is_dialled_from(self):
        self.start_agent()
        binding = self.bind(self.ssh, self.blue)
        self.blue.delete_site()
        waiting.until(lambda: not self.relay_state().listeners, "no dialer")
        self.blue.create_site()
        self.await_state(binding)
        self.assert_reached(binding, self.blue, self.guest)

    def test_a_guest_with_only_ipv6_is_dialled_from_the_ipv6_address(self):
        guest = self.blue.add_guest("10.0.0.11")
        guest.address = "2001:db8::11"
        guest.ip(f"address add {guest.address}/64 dev eth0 nodad")
        self.blue.site.ip("address add 2001:db8::2/64 dev eth0 nodad")
        tunnels.serve(self, guest)
        self.list_guests(self.blue)
        self.start_agent()
        binding = self.bind(self.ssh, self.blue)
        self.assert_reached(binding, self.blue, guest, LINK_LOCAL_IPV6)

    def test_the_status_says_why_a_host_takes_no_tunnels(self):
        taken = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(taken.close)
        self.conf.set_override("tunnel_port", taken.getsockname()[1], "agent")
        self.start_agent()
        binding = self.bind(self.ssh, self.blue, "failed")
        report = self.conductor.reports[binding.id]
        self.assertIn("cannot open its tunnel listener", report.detail)
        taken.close()
        self.await_state(binding)
        self.assert_reached(binding, self.blue, self.guest)

        self.agent.stop()
        self.conf.set_override("tunnel_host", None, "agent")
        self.start_agent()
        report = self.await_state(binding, "failed")
        self.assertIn("set [agent] tunnel_host", report.detail)
        self.assertEqual("no_tunnel_listener", report.cause)
        waiting.until(
            lambda: not self.conductor.tunnels["node1"], "withdrawal"
        )
        self.assertIsNone(self.relay_state().tunnel_port)


class NeutronSitesTest(InboundTestCase):
    def test_a_guest_is_found_through_its_router_or_through_dhcp(self):
        router = topology.Namespace(f"qrouter-{harness.new_id()}")
        router.create()
        self.addCleanup(router.delete)
        blue = self.make_network("blue", with_site=False)
        blue.site = topology.Namespace(f"qdhcp-{blue.id}")
        blue.create_site()
        leased, routed = (
            blue.add_guest("10.0.0.10"),
            blue.add_guest("10.0.0.11"),
        )
        routed.ip(f"route replace {LINK_LOCAL_IPV4}/32 via 10.0.0.1")
        blue.plug(router, ROUTER_MAC, "qr-blue")
        router.ip("address add 10.0.0.1/24 dev qr-blue")
        for guest in leased, routed:
            tunnels.serve(self, guest)
        self.list_guests(
            blue, [namespace_anchor(blue.site.name), device_anchor("qr-blue")]
        )
        self.start_agent()
        binding = self.bind(self.ssh, blue)
        self.assert_reached(binding, blue, leased)
        self.assert_reached(binding, blue, routed)
