"""What ``--wait`` waits for, and what a binding shows once it returns."""

import time

from channelclient import errors
from channelsvc.db.observed import placements, reports
from channelsvc.model.wire.plan import PortPlan
from channelsvc.model.wire.report import BackendHealth
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import network, new_id


class WaitingTest(base.ApiTestCase):
    def test_idle_needs_an_agent_unless_neutron_knows(self):
        self.offer()
        self.fails("bind web blue --wait-timeout 0", "has yet to report")
        self.fails("set web --port 1 --wait-timeout 0", "IDLE")
        self.put(network("ovn", anchors=[f"namespace:ovnmeta-{new_id()}"]))
        self.cli("bind web ovn --wait-timeout 0")
        self.report()  # The conductors lack its state, and ask for all of it.
        self.fails("binding show web blue --wait-timeout 0", "yet to report")
        self.report(full=True)
        self.cli("binding show web blue --wait-timeout 0")

    def test_idle_needs_every_agent_that_may_yet_report(self):
        self.open_on(self.blue, self.offer())
        show = "binding show web blue --wait-timeout 0"
        self.report("node1", full=True)
        self.report("node2")
        self.fails(show, "has yet to report")
        self.report("node2", full=True)
        self.cli(show)
        self.REPORT_INTERVAL, now = 10, time.time()
        self.clock = lambda: now - 31
        self.report("node2", full=True)
        self.fails(show, "has yet to report")
        # A host that has gone for good must not hold up every wait.
        self.clock = lambda: now - 31 - reports.AWAITED_FOR
        self.report("node2", full=True)
        self.cli(show)

    def test_a_new_backend_is_listed_before_its_health_is_sampled(self):
        binding = self.open_on(self.blue, self.offer())
        self.cli("set web --backend 192.0.2.2:80")
        old = BackendHealth(host="192.0.2.1", port=80, healthy=True)
        report = self.serving(binding, channel_revision=2, backends=[old])
        self.report(anchors=["namespace:blue"], bindings=[report])
        (shown,) = self.json("binding show web blue --wait")["backends"]
        self.assertEqual(
            ("192.0.2.2", "not checked yet"), (shown["host"], shown["detail"])
        )

    def test_a_port_from_its_address_to_its_removal(self):
        self.offer()
        binding = self.admin.bindings.get(
            self.json("bind web blue --mode port")["id"]
        )
        port = PortPlan(
            id=new_id(),
            mac_address="",
            addresses=["fd00::5/64", "10.0.0.5/24"],
        )
        with self.database.writing() as connection:
            placements.save(
                connection,
                placements.Placement(binding.id, self.blue.id, "node1", port),
            )
        self.report(full=True, bindings=[self.serving(binding)])
        self.assertEqual(
            "10.0.0.5", self.json("binding show web blue")["ip_address"]
        )
        self.assertIsNone(
            self.connect("admin", api_version="1.1")
            .bindings.get(binding.id)
            .ip_address
        )
        echoed = self.admin.bindings.update(binding.id, ip_address="10.0.0.5")
        self.assertEqual(binding.revision, echoed.revision)
        self.assertNotIn("10.0.0.5", self.cli("export"))

        self.fails(
            "unbind web blue --wait-timeout 0", "a host has not", user="alice"
        )
        self.report(dropped_bindings=[binding.id])
        wait = self.alice.bindings.wait_gone
        error = self.assertRaises(errors.WaitTimeout, wait, binding.id, 0)
        self.assertIn("port is still there", str(error))
        with self.database.writing() as connection:
            placements.delete(connection, binding.id)
        wait(binding.id, 0)
