"""The hops that need Neutron: the guest's route and its security groups."""

import json

from channelsvc.model.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import waiting
from channelsvc.tests import diagnosis
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import tenants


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
