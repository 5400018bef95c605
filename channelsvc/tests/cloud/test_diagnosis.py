"""Faults that need Neutron or Nova are caused, and seen named."""

import json
import uuid

from channelsvc import conf as options
from channelsvc.inventory import nova
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import waiting
from channelsvc.tests import diagnosis
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import guests, tenants


class DiagnosisTest(diagnosis.Diagnosing, base.CloudTestCase):
    def reaches(self, guest):
        try:
            return self.get(guest, timeout=2)[0] == 200
        except OSError:
            return False

    def mend(self, command):
        self.cli(self.alice, command.removeprefix("openstack "))

    def test_faults_in_neutron_are_named_and_mended(self):
        neutron, network = self.alice.network, tenants.Network(self.alice)
        channel = self.web_channel()
        guest = self.boot(network)
        binding = self.bind(channel, network)
        asking = {"user": "alice", "port_id": guest.port_id}
        self.await_hop(binding, "security_group", "passed", **asking)
        rows = self.cli(
            self.alice,
            f"channel diagnose {channel['name']} {network.name} "
            f"--server {guest.name} -f json",
        )
        self.assertEqual(
            ["backend_tls"],
            [x["Hop"] for x in json.loads(rows) if x["Result"] != "passed"],
        )

        closed = neutron.create("security_group", name="closed")
        for rule in closed["security_group_rules"]:
            neutron.delete(f"/security-group-rules/{rule['id']}")
        neutron.update("port", guest.port_id, security_groups=[closed["id"]])
        waiting.until(lambda: not self.reaches(guest), "the block", 60)
        self.mend(
            self.await_fault(
                binding, "security_group", "egress to TCP port 8082", **asking
            )
        )
        self.await_hop(binding, "security_group", "passed", **asking)
        waiting.until(lambda: self.reaches(guest), "the rule to work", 60)

        astray = {
            "destination": f"{LINK_LOCAL_IPV4}/32",
            "nexthop": "10.0.0.99",
        }
        neutron.update(
            "subnet", network.subnets[0]["id"], host_routes=[astray]
        )
        self.mend(self.await_fault(binding, "route", "10.0.0.99", **asking))
        self.await_hop(binding, "route", "passed", **asking)

        neutron.update("port", guest.port_id, admin_state_up=False)
        hop = self.await_hop(binding, "route", "failed", "disabled", **asking)
        self.mend(hop["command"])
        self.await_hop(binding, "route", "passed", **asking)

        asking["port_id"] = tenants.Network(self.alice).create_port()
        self.await_fault(binding, "route", "no port on this network", **asking)

    def test_rarer_faults_of_a_guests_port(self):
        neutron, network = self.alice.network, tenants.Network(self.alice)
        guest = self.plug(network)
        binding = self.bind(self.web_channel(), network)

        def named(hop, words, **fields):
            neutron.update("port", guest.port_id, **fields)
            self.await_fault(binding, hop, words, port_id=guest.port_id)

        self.await_fault(
            binding, "route", "is DOWN", port_id=network.create_port()
        )
        named("security_group", "no security group", security_groups=[])
        if self.on_ovn:  # The other cloud's firewall has no such groups.
            group = neutron.create("security_group", name="s", stateful=False)
            named("security_group", "stateless", security_groups=[group["id"]])
        option = {
            "opt_name": "classless-static-route",
            "opt_value": "0.0.0.0/0,10.0.0.1",
        }
        named("route", "DHCP option", extra_dhcp_opts=[option])
        network.add_subnet("10.0.1.0/24", enable_dhcp=False)
        without_dhcp = {"subnet_id": network.subnets[1]["id"]}
        named("route", "has no DHCP", fixed_ips=[without_dhcp])
        named("route", "no IPv4 address", fixed_ips=[])

    def test_faults_of_port_mode(self):
        network = tenants.Network(self.alice)
        network.add_subnet("10.0.1.0/24", enable_dhcp=False)
        guest = self.plug(network, "10.0.0.10")
        binding = self.bind(
            self.web_channel(), network, mode="port", ip_address="10.0.1.5"
        )
        self.await_fault(binding, "route", "no router", port_id=guest.port_id)

        [port] = (
            port
            for port in self.service_ports()
            if port["device_id"] == binding["id"]
        )
        self.alice.network.delete(f"/ports/{port['id']}")
        self.assertIn(
            "--mode port", self.await_fault(binding, "site", "deleted")
        )

    def test_identities_that_neutron_and_nova_leave_in_doubt(self):
        network = tenants.Network(self.alice)
        network.share_with(self.bob)
        visitor, own = self.plug(network, user=self.bob), self.plug(network)
        binding = self.bind(self.web_channel(require="instance"), network)
        self.await_fault(
            binding, "identity", "another project's", port_id=visitor.port_id
        )

        server_id = self.boot_with_subport(network, binding)

        self.stop("nova")
        server = {"device_id": str(uuid.uuid4())}
        self.alice.network.update("port", own.port_id, **server)
        self.await_fault(
            binding, "identity", "yet to confirm", port_id=own.port_id
        )
        # A conductor that knows nothing yet learns it from Placement.
        conf = options.new()
        conf(["--config-file=/etc/channelsvc/channelsvc.conf"])
        servers = nova.Servers.configured(conf)
        self.assertEqual(
            {server_id: self.alice.project_id},
            waiting.until(lambda: servers.projects([server_id]), "an answer"),
        )

    def boot_with_subport(self, network, binding):
        """Boot a server that only a trunk joins to a network, and name it."""
        neutron = self.alice.network
        parent = tenants.Network(self.alice, dhcp=False).create_port()
        subport, impostor = network.create_port(), network.create_port()
        vlan = {"segmentation_type": "vlan", "segmentation_id": 7}
        neutron.create(
            "trunk", port_id=parent, sub_ports=[{"port_id": subport, **vlan}]
        )
        server_id = guests.boot_server(self.alice, "trunked", parent)
        # On ML2/OVS, Neutron sets this owner only when the VM is plugged.
        neutron.update("port", subport, device_owner="trunk:subport")
        neutron.update(
            "port", impostor, device_owner="trunk:subport", device_id=server_id
        )
        self.await_fault(
            binding, "route", f"{subport} is DOWN", server_id=server_id
        )
        self.await_hop(binding, "identity", "passed", server_id=server_id)
        self.await_hop(binding, "identity", "passed", port_id=subport)
        hops = self.diagnose(binding, port_id=impostor)["hops"]
        [identity] = [hop for hop in hops if hop["name"] == "identity"]
        self.assertIn("no server is confirmed", identity["detail"])
        return server_id

    def test_a_host_that_lags_behind(self):
        network, channel = tenants.Network(self.alice), self.web_channel()
        self.plug(network)
        binding = self.bind(channel, network)
        if self.on_ovn:  # Only there must a VM's own host have the site.
            self.stop("neutron-ovn-metadata-agent")
            bare = tenants.Network(self.alice)
            self.plug(bare)
            unserved = self.bind(channel, bare, status=None)
            self.await_fault(unserved, "site", "metadata namespace")

        self.kill("channelsvc-agent", hosts.CONTROLLER)
        self.edit(channel, idle_timeout=7)
        self.await_fault(binding, "listener", "not applied yet")
