"""What hosts are told of OVN's metadata port."""

from channelsvc.inventory import neutron_ports
from channelsvc.model.observed import metadata_port
from channelsvc.model.observed.network import Subnet
from channelsvc.tests import base
from channelsvc.tests.unit.conductor.base import new_id
from channelsvc.tests.unit.inventory.test_neutron_ports import port

SUBNET = Subnet(id=new_id(), cidr="10.0.0.0/24")


def distributed():
    return port(
        "network:distributed",
        {"vif_type": "unbound", "host_id": ""},
        device_id="ovnmeta-NET",
        fixed_ips=[{"subnet_id": SUBNET.id, "ip_address": "10.0.0.2"}],
    )


def anchors(*ports):
    network = {"id": "NET", "mtu": 1442}
    return neutron_ports.metadata_anchors(network, [SUBNET], ports)


class MetadataPortTest(base.TestCase):
    def test_a_host_can_read_the_port(self):
        own = distributed()
        read = metadata_port.MetadataPort.from_anchors(sorted(anchors(own)))
        self.assertEqual(
            (own["id"], own["mac_address"], 1442, ["10.0.0.2/24"]),
            (read.id, read.mac_address, read.mtu, read.addresses),
        )

    def test_hosts_with_a_guest_or_expecting_one(self):
        found = anchors(
            distributed(),
            port(binding={"profile": {"migrating_to": "node2"}}),
            port(binding={"profile": {"migrating_to": ["odd"]}}),
            port(binding={"host_id": "node3", "vnic_type": "direct"}),
            port(binding={"host_id": "node4", "vif_type": "binding_failed"}),
        )
        self.assertEqual(
            [metadata_port.host_anchor(x, "NET") for x in ("node1", "node2")],
            [x for x in found if x.startswith(metadata_port.HOST_PREFIX)],
        )

    def test_offloaded_ports_count_and_external_ones_do_not(self):
        switchdev = {"capabilities": ["switchdev"]}
        for kind, profile, counts in (
            ("direct", switchdev, True),
            ("vdpa", {}, True),
            ("virtio-forwarder", {}, True),
            ("direct", {"capabilities": None}, False),
            ("macvtap", {}, False),
            ("baremetal", {}, False),
            ("remote-managed", switchdev, False),
        ):
            guest = port(binding={"vnic_type": kind, "profile": profile})
            found = anchors(distributed(), guest)
            here = metadata_port.host_anchor("node1", "NET")
            self.assertEqual(counts, here in found, kind)

    def test_nothing_without_exactly_one_port(self):
        self.assertEqual([], anchors(port()))
        self.assertEqual([], anchors(port(), distributed(), distributed()))
