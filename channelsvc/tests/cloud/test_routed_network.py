"""Port mode on a routed provider network, with a gateway on each segment."""

import urllib.parse

from channelsvc.tests import diagnosis
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import guests, tenants


class RoutedNetworkTest(diagnosis.Diagnosing, base.CloudTestCase):
    def routed_network(self):
        """Return a network with a subnet on each host's rack, in order."""
        first, second = hosts.ALL
        neutron = self.admin.network
        network = tenants.Network(
            self.admin,
            cidr="10.8.1.0/24",
            dhcp=False,
            **{
                "provider:network_type": "flat",
                "provider:physical_network": first.rack,
            },
        )
        [segment] = neutron.get(f"/segments?network_id={network.id}")
        neutron.update(
            "subnet", network.subnets[0]["id"], segment_id=segment["id"]
        )
        segment = neutron.create(
            "segment",
            network_id=network.id,
            network_type="flat",
            physical_network=second.rack,
        )
        network.add_subnet(
            "10.8.2.0/24", segment_id=segment["id"], enable_dhcp=False
        )
        return network

    def port_of(self, binding):
        [port] = self.admin.network.get(f"/ports?device_id={binding['id']}")
        return port

    def assert_serves(self, binding, protocol, callers):
        """Check it from its own segment; return the host of its port."""
        [url] = binding["endpoints"]
        address = urllib.parse.urlsplit(url).hostname
        self.assertIn(f"the segment of {address}", binding["status_detail"])
        host = self.port_of(binding)["binding:host_id"]
        guest, wanted = callers[host]
        self.assertEqual(wanted, self.identity(guest, protocol, address))
        return host

    def test_each_segment_is_served_by_its_own_gateway(self):
        network = self.routed_network()
        port_id = network.create_port()
        guests.bind_port(port_id)
        guest = self.new_guest()
        guest.plug(port_id)
        guest.ip(f"address add {guest.address}/24 dev eth0")
        # The second rack has no compute host, so this one has no port.
        machine = self.new_guest()
        machine.wire(f"br-{hosts.GATEWAY.rack}")
        machine.ip("address add 10.8.2.200/24 dev eth0")
        callers = {
            hosts.CONTROLLER.name: (
                guest,
                base.whole_identity(network, guest),
            ),
            hosts.GATEWAY.name: (machine, {"network_id": network.id}),
        }

        # With no subnet, Neutron gives an address only once it has a host.
        web = self.web_channel(require="network")
        anywhere = self.bind(web, network, mode="port")
        self.assertEqual("deferred", self.port_of(anywhere)["ip_allocation"])
        taken = self.assert_serves(anywhere, "http", callers)

        # The emptier gateway is tried first, and Neutron refuses it.
        subnets = dict(zip(callers, network.subnets, strict=True))
        lines = self.line_channel(require="network")
        beside = self.bind(
            lines, network, mode="port", subnet_id=subnets.pop(taken)["id"]
        )
        self.assertEqual(taken, self.assert_serves(beside, "tcp", callers))
        [(other, subnet)] = subnets.items()
        apart = self.bind(
            self.datagram_channel(require="network"),
            network,
            mode="port",
            subnet_id=subnet["id"],
        )
        self.assertEqual(other, self.assert_serves(apart, "udp", callers))

        by_host = {taken: beside, other: apart}
        near, far = (by_host[host.name] for host in hosts.ALL)
        self.await_hop(near, "route", "passed", port_id=port_id)
        self.await_fault(far, "route", "another segment", port_id=port_id)
