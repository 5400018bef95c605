"""What Neutron's ports are taken to mean."""

from channelsvc.inventory import neutron_ports
from channelsvc.model.observed.network import Subnet
from channelsvc.tests import base
from channelsvc.tests.unit.conductor.base import new_id

OVN = {"vif_details": {"bound_drivers": {"0": "ovn"}}}


def port(owner="compute:nova", binding=(), **fields):
    bound = {"host_id": "node1", "vif_type": "ovs", "vnic_type": "normal"}
    return {
        "id": new_id(),
        "project_id": "alice",
        "status": "ACTIVE",
        "mac_address": "fa:16:3e:00:00:01",
        "fixed_ips": [{"ip_address": "10.0.0.10"}],
        "device_owner": owner,
        **{f"binding:{k}": v for k, v in (bound | dict(binding)).items()},
        **fields,
    }


class PortTest(base.TestCase):
    def test_which_ports_can_send(self):
        for entry, expected in [
            (port(), True),
            (port(""), True),
            (port("trunk:subport", {"vif_type": "unbound"}), True),
            (port("network:dhcp"), False),
            (port("network:channel"), False),
            (port(binding={"vif_type": "unbound"}), False),
            (port(binding={"vif_type": "binding_failed"}), False),
            (port(binding={"vif_type": "virtual"}), False),
        ]:
            self.assertEqual(expected, neutron_ports.can_send(entry), entry)

    def test_which_ports_are_filtered(self):
        for entry, expected in [
            (port(), True),
            (port(port_security_enabled=True), True),
            (port(port_security_enabled=False), False),
            (port(binding={"vnic_type": "direct"}), False),
            (port(binding={"vnic_type": "baremetal"}), False),
        ]:
            sender = neutron_ports.sender(entry, None, False)
            self.assertEqual(expected, sender.filtered, entry)

    def test_every_kind_of_router_gives_an_anchor(self):
        ports = [
            port(f"network:{owner}", id=f"{index}b9d6c3e-1f5a-4c7e")
            for index, owner in enumerate(
                [
                    "router_interface",
                    "router_interface_distributed",
                    "ha_router_replicated_interface",
                    "router_gateway",
                    "router_centralized_snat",
                ]
            )
        ]
        self.assertEqual(
            [
                "namespace:ovnmeta-NET",
                "namespace:qdhcp-NET",
                "device:qr-0b9d6c3e-1f",
                "device:qr-1b9d6c3e-1f",
                "device:qr-2b9d6c3e-1f",
            ],
            neutron_ports.anchors("NET", ports),
        )

    def test_only_vms_under_ovn_make_a_host_count(self):
        ports = [
            port(binding=OVN),
            port(binding=OVN, status="DOWN"),
            port(binding=OVN | {"host_id": "stopped"}, status="DOWN"),
            port(binding=OVN | {"host_id": "sriov", "vnic_type": "direct"}),
            port("network:channel", OVN | {"host_id": "gateway"}),
            port(binding={"host_id": "ovs"}),
        ]
        self.assertEqual(
            (["node1", "stopped"], ["stopped"]), neutron_ports.ovn_hosts(ports)
        )

    def test_link_local_faults(self):
        metadata = port("network:distributed")
        router = port("network:router_interface")
        diverted = port(binding={"host_id": "diverting"})
        for dhcp, ports, cause in [
            ([], [], None),
            ([True, False], [metadata, port(binding=OVN)], None),
            ([False], [router], None),
            ([True], [diverted, port()], None),
            ([False], [], "has DHCP"),
            ([False], [metadata, router], "has DHCP"),
            ([True], [port(binding=OVN)], "metadata service is off"),
            ([True], [diverted], "metadata_path"),
        ]:
            subnets = [
                Subnet(id=new_id(), cidr="10.0.0.0/24", enable_dhcp=each)
                for each in dhcp
            ]
            found = neutron_ports.link_local_fault(
                subnets, ports, {"diverting"}
            )
            if cause is None:
                self.assertEqual("", found)
            else:
                self.assertIn(cause, found)
                self.assertIn("port mode", found)
