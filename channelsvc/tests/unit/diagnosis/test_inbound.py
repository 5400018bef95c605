"""Diagnosing inbound bindings and port backends, through the API."""

from channelsvc.db.observed import tunnels
from channelsvc.model.wire.probe import GuestPort, GuestSubnet, SecurityRule
from channelsvc.model.wire.tunnel import TunnelEndpoint
from channelsvc.tests.unit.api import test_inbound

RULE = (
    "openstack security group rule create --ingress --protocol tcp --dst-port "
    "{0}:{0} --ethertype IPv4 --remote-ip 169.254.169.254/32 {1}"
)


class InboundTest(test_inbound.LatestTestCase):
    def neutron_says(self, *prefixes, stateful=True):
        """Give the guest a rule that admits each prefix, and no other."""
        port = GuestPort(
            id=self.alices["id"],
            project_id="alice",
            enabled=True,
            status="ACTIVE",
            subnets=[
                GuestSubnet(id="s", cidr="10.0.0.0/24", enable_dhcp=True)
            ],
            security_groups=["g"],
            stateful=stateful,
            rules=[
                SecurityRule(
                    direction="ingress", ethertype="IPv4", remote_ip_prefix=x
                )
                for x in prefixes
            ],
        )
        self.api.conf.set_override("driver", "neutron", "inventory")
        self.api.read_guest = lambda *_: port

    def serve(self, binding, host="node1"):
        self.report(binding, host, addresses=["169.254.169.254"])
        return binding

    def take_tunnels(self, host):
        database = self.api.database
        endpoint = TunnelEndpoint(address="192.0.2.1", port=9795, key="0" * 64)
        with database.writing() as connection:
            tunnels.replace(connection, database.keys, host, endpoint)

    def hop(self, name, binding, user="alice", **query):
        path = f"/bindings/{binding['id']}/diagnosis"
        found = self.call("GET", path, user=user, params=query)
        return next(x for x in found["hops"] if x["name"] == name)

    def test_a_host_with_no_tunnel_listener(self):
        bound = self.serve(self.bind(self.inbound(), self.blue))
        hop = self.hop("listener", bound)
        self.assertEqual(
            "there is no tunnel listener on 1 host", hop["detail"]
        )
        self.assertIn("tunnel_host", hop["remedy"])
        self.take_tunnels("node1")
        self.assertEqual("passed", self.hop("listener", bound)["result"])

    def test_the_missing_ingress_rule_is_named(self):
        bound = self.serve(self.bind(self.inbound(), self.blue))
        hop = self.hop("security_group", bound)
        self.assertEqual("unchecked", hop["result"])
        self.assertEqual(RULE.format(22, "GROUP"), hop["command"])
        guest = {"port_id": self.alices["id"]}
        self.neutron_says("10.0.0.0/24")
        hop = self.hop("security_group", bound, **guest)
        self.assertEqual("failed", hop["result"])
        self.assertEqual(RULE.format(22, "g"), hop["command"])
        self.neutron_says("169.254.169.254/32")
        hop = self.hop("security_group", bound, **guest)
        self.assertEqual("passed", hop["result"])
        self.neutron_says("169.254.169.254/32", stateful=False)
        hop = self.hop("security_group", bound, **guest)
        self.assertIn("--egress", hop["command"])

    def test_a_port_that_the_binding_leaves_out(self):
        only = [self.bobs["id"]]
        bound = self.serve(self.bind(self.inbound(), self.blue, port_ids=only))
        hop = self.hop("identity", bound, server_id=self.alices["instance_id"])
        self.assertEqual("failed", hop["result"])
        self.assertIn(f"--add-port {self.alices['id']}", hop["command"])

    def test_a_port_backends_faults_are_told_to_its_owner_alone(self):
        def check(name, words):
            own = self.hop(name, bound)
            self.assertEqual("failed", own["result"], own)
            self.assertIn(words, str(own))
            self.assertIn(port_id, own["detail"])
            self.assertNotIn(port_id, str(self.hop(name, bound, "bob")))

        port_id = self.alices["id"]
        self.set_quota("alice", port_backends=True)
        made = self.channel(5432, "alice", backends=[{"port_id": port_id}])
        self.call("PUT", f"/channels/{made}/projects/bob", user="alice")
        bound = self.serve(self.bind(made, self.red, "bob"))
        check("backend_connection", "tunnel listener")
        self.serve(self.bind(self.channel(), self.blue), "node2")
        self.take_tunnels("node2")
        self.neutron_says()
        check("backend_connection", RULE.format(5432, "g"))
        self.neutron_says("169.254.169.254/32")
        hop = self.hop("backend_connection", bound)
        self.assertEqual("passed", hop["result"])
        self.network(id=self.blue, ports=[])
        check("backend_name", "no guest")
        self.set_quota("alice", port_backends=False)
        check("backend_name", "may no longer")
