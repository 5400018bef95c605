"""Bindings that have a Neutron port of their own on a gateway agent."""

import json
import urllib.parse

from channelsvc.sandbox import waiting
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import tenants


class PortModeTest(base.CloudTestCase):
    def setUp(self):
        super().setUp()
        # Gateways let go of a port a moment after it is deleted.
        self.await_nothing_left()

    def leftovers(self):
        """Return each port, namespace and device that the service holds."""
        found = self.service_ports()
        for host in hosts.ALL:
            found += [n for n in host.namespaces() if n.startswith(base.OURS)]
            found += [
                device
                for device in host.run("ls", "/sys/class/net").split()
                + host.run("ovs-vsctl", "list-ports", "br-int").split()
                if device.startswith(base.OUR_DEVICES)
            ]
        return found

    def await_nothing_left(self):
        try:
            waiting.until(lambda: not self.leftovers(), "the clean-up", 120)
        except TimeoutError:
            self.assertEqual([], self.leftovers())

    def test_a_host_with_no_neutron_port_is_served(self):
        network, machine = self.bare_metal()
        channel = self.web_channel(require="network")
        shown = self.cli(
            self.admin,
            f"channel bind {channel['id']} {network.name} --mode port "
            "--ip-address 10.9.0.5 --wait -f json",
        )
        self.assertEqual("ACTIVE", json.loads(shown)["status"])
        self.assertIn(f"http://10.9.0.5:{base.WEB}", shown)
        self.assertEqual(
            {"network_id": network.id}, self.identity(machine, host="10.9.0.5")
        )

        self.edit(channel, require="project")
        waiting.until(
            lambda: self.get(machine, host="10.9.0.5")[0] == 403, "a refusal"
        )
        self.cli(self.admin, f"channel unbind {channel['id']} {network.name}")
        self.await_nothing_left()
        self.admin.network.delete(f"/networks/{network.id}")

    def test_tcp_and_udp_over_ipv4_and_ipv6_at_the_networks_mtu(self):
        network = tenants.Network(self.alice, mtu=1400)
        network.add_subnet("2001:db8:2::/64", enable_dhcp=False)
        guest = self.plug(network)
        port = self.alice.network.get(f"/ports/{guest.port_id}")
        guest.ip(
            f"address add {port['fixed_ips'][1]['ip_address']}/64 dev eth0"
        )
        wanted = base.whole_identity(network, guest)
        channels = {"tcp": self.line_channel(), "udp": self.datagram_channel()}
        for protocol, channel in channels.items():
            binding = self.bind(channel, network, mode="port")
            urls = map(urllib.parse.urlsplit, binding["endpoints"])
            addresses = [url.hostname for url in urls]
            self.assertEqual([False, True], [":" in a for a in addresses])
            for address in addresses:
                self.assertEqual(
                    wanted, self.identity(guest, protocol, address)
                )
                if protocol == "tcp":
                    lines = self.connect(guest, base.LINES, host=address)
                    self.say(lines, "x" * 1_000_000)

        # One port for each binding, and so two hosts' worth of namespaces.
        self.assertEqual(2, len(self.service_ports()))
        links = [
            host.run("ip", "-n", name, "link")
            for host in hosts.ALL
            for name in host.namespaces()
            if name.startswith(base.OURS)
        ]
        self.assertEqual([1, 1], [text.count("mtu 1400") for text in links])

    def test_the_other_gateway_takes_over_from_a_lost_one(self):
        network = tenants.Network(self.alice)
        guest = self.plug(network, "10.0.0.10")
        binding = self.bind(
            self.web_channel(), network, mode="port", ip_address="10.0.0.77"
        )
        wanted = base.whole_identity(network, guest)
        self.assertEqual(wanted, self.identity(guest, host="10.0.0.77"))
        [before] = self.service_ports()
        [lost] = [h for h in hosts.ALL if h.name == before["binding:host_id"]]

        killed = [
            self.kill(f"channelsvc-{part}", lost)
            for part in ("relay", "haproxy", "agent")
        ]
        waiting.until(
            lambda: self.get(guest, host="10.0.0.77", timeout=1)[0] == 200,
            "the other gateway",
            180,
        )
        [after] = self.service_ports()
        self.assertEqual(before["id"], after["id"])
        self.assertNotEqual(lost.name, after["binding:host_id"])
        self.await_status(binding)

        self.start(killed)
        waiting.until(
            lambda: (
                not any(n.startswith(base.OURS) for n in lost.namespaces())
            ),
            "the old gateway to let go",
            120,
        )
        self.await_identity(wanted, guest, "http", "10.0.0.77")
        self.assertEqual(
            [after["id"]], [p["id"] for p in self.service_ports()]
        )

        # Draining the new holder takes the port back.
        holder = after["binding:host_id"]
        undrain = {"agent": {"drain": False}}
        self.addCleanup(self.api, "PATCH", f"/agents/{holder}", undrain)
        self.cli(self.admin, f"channel agent set {holder} --drain --wait")
        [back] = self.service_ports()
        self.assertEqual(
            (after["id"], lost.name), (back["id"], back["binding:host_id"])
        )
        self.await_identity(wanted, guest, "http", "10.0.0.77")

    def test_a_deleted_port_is_an_error_until_it_is_bound_again(self):
        network = tenants.Network(self.alice, dhcp=False)
        channel = self.web_channel()
        binding = self.bind(channel, network, mode="port")
        [port] = self.service_ports()

        self.alice.network.delete(f"/ports/{port['id']}")
        self.await_detail(binding, "deleted")
        self.await_nothing_left()
        self.assertEqual("ERROR", self.reread(binding)["status"])

        self.unbind(binding)
        self.bind(channel, network, mode="port")

    def test_a_rule_makes_a_port_that_the_owner_sees_but_cannot_move(self):
        network = tenants.Network(self.alice, dhcp=False)
        channel = self.web_channel()
        # Unbound, so only Neutron knows it.
        holder = network.create_port("10.0.0.50")
        wish = {
            "channel_id": channel["id"],
            "network_id": network.id,
            "mode": "port",
            "ip_address": "10.0.0.50",
        }
        self.api("POST", "/bindings", {"binding": wish}, "alice", 409)
        self.alice.network.delete(f"/ports/{holder}")
        self.cli(
            self.admin,
            f"channel rule create {channel['id']} --network {network.id} "
            "--mandatory --mode auto --wait",
        )
        [binding] = self.api("GET", "/bindings")["bindings"]
        self.assertEqual(
            ("port", "ACTIVE"), (binding["mode"], binding["status"])
        )
        # As Horizon's Ports tab asks.
        [port] = self.alice.network.get(
            f"/ports?network_id={network.id}&device_id={binding['id']}"
            f"&project_id={self.alice.project_id}"
        )
        self.assertEqual(f"channel-{channel['name']}", port["name"])
        for forged in {"binding:profile": {}}, {"binding:host_id": "other"}:
            response = self.alice.network.client.request(
                f"/v2.0/ports/{port['id']}",
                "PUT",
                json={"port": forged},
                raise_exc=False,
            )
            self.assertEqual(403, response.status_code, response.text)

        self.unbind(binding)
        self.await_nothing_left()
        self.alice.network.delete(f"/networks/{network.id}")

    def test_a_guest_on_a_shared_network_follows_a_switch_of_mode(self):
        network = tenants.Network(self.alice)
        network.share_with(self.bob)
        guest = self.boot(network, user=self.bob)
        channel = self.web_channel(require="network")["id"]
        binding = self.bind({"id": channel}, network)
        pair = f"{channel} {network.name}"
        found = self.cli(
            self.bob, f"channel diagnose {pair} --server {guest.name} -f json"
        )
        results = {hop["Hop"]: hop["Result"] for hop in json.loads(found)}
        self.assertEqual("passed", results["security_group"])

        switch = f"channel binding set {binding['id']} --wait"
        self.cli(self.alice, f"{switch} --ip-address 10.0.0.100")
        self.assertEqual(200, self.get(guest, host="10.0.0.100")[0])
        self.cli(self.alice, f"{switch} --mode link_local")
        waiting.until(
            lambda: self.get(guest)[0] == 200, "the link-local address"
        )
        self.await_nothing_left()

    def test_an_unbind_while_the_service_is_down_leaks_nothing(self):
        network = tenants.Network(self.alice, dhcp=False)
        binding = self.bind(self.web_channel(), network, mode="port")
        # This one is interrupted somewhere between its port and its socket.
        hasty = self.bind(self.line_channel(), network, None, mode="port")
        waiting.until(lambda: len(self.service_ports()) == 2, "its port", 60)
        killed = [
            self.kill(f"channelsvc-{part}", host)
            for part in ("conductor", "agent")
            for host in hosts.ALL
        ]
        self.unbind(binding)
        self.unbind(hasty)
        self.assertNotEqual([], self.leftovers())

        self.start(killed)
        self.await_nothing_left()
        self.alice.network.delete(f"/networks/{network.id}")
