"""Draining a gateway, as an admin sees it."""

from channelsvc.api import metrics
from channelsvc.db.observed import placements
from channelsvc.model.observed.gateway_pool import RELAY_DOWN_ANCHOR
from channelsvc.tests.unit.client import base


class AgentDrainTest(base.ApiTestCase):
    def test_it_says_what_becomes_of_the_ports(self):
        self.report("node1")
        self.fails("agent set node1 --drain", "is not a gateway")
        self.report("gw1", gateway=True)
        binding = self.bind(self.blue.id, mode="port")
        with self.database.writing() as connection:
            placed = placements.Placement(binding.id, self.blue.id, "gw1")
            placements.save(connection, placed)
        self.assertEqual(
            [binding.id], self.column("binding list --host gw1", "ID")
        )

        status, _, said = self.attempt("agent set gw1 --drain")
        self.assertEqual(0, status)
        self.assertIn("1 port(s): no other gateway is running", said)
        for host in "gw1", "gw2":
            self.report(host, gateway=True)
        self.fails("agent set gw1 --drain --wait-timeout 0", "are moving")
        self.report("gw2", gateway=True, anchors=[RELAY_DOWN_ANCHOR])
        self.fails("agent set gw1 --drain --wait-timeout 0", "relay is down")
        self.cli("agent set gw2 --drain --wait")
        self.cli("agent set gw1 --no-drain")
        self.assertEqual(
            {"gw1": (False, 1), "gw2": (True, 0), "node1": (False, 0)},
            {
                x.host: (x.drain, x.port_count)
                for x in self.admin.agents.list()
            },
        )

    def test_the_metric_counts_the_ports_of_drained_gateways(self):
        def draining():
            [value] = (
                gauge.samples[0].value
                for gauge in metrics.DeploymentCollector(
                    self.database
                ).collect()
                if gauge.name == "channelsvc_draining_ports"
            )
            return value

        channel = self.offer()
        for host, network in ("gw1", self.blue), ("gw2", self.red):
            self.report(host, gateway=True)
            binding = self.admin.bindings.create(
                channel_id=channel.id, network_id=network.id, mode="port"
            )
            with self.database.writing() as connection:
                placed = placements.Placement(binding.id, network.id, host)
                placements.save(connection, placed)
        self.assertEqual(0, draining())
        self.admin.agents.update("gw1", drain=True)
        self.assertEqual(1, draining())
