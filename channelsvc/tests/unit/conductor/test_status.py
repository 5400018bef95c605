"""Reports, and the statuses derived from them."""

from testtools import matchers

from channelsvc.conductor import lease
from channelsvc.db.observed import agents, reports
from channelsvc.model.wire.report import BackendHealth, Usage
from channelsvc.tests.unit.conductor import base
from channelsvc.tests.unit.conductor.base import network

BLUE = "namespace:blue"
OVN = "namespace:ovnmeta-1"


class StatusTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.put(network())
        self.binding = self.bind(self.blue.id)

    def says(self, host, anchor=BLUE, **fields):
        report = self.serving(self.binding, **fields)
        self.report(host, full=True, anchors=[anchor], bindings=[report])

    def change(self, **fields):
        self.put(self.blue.model_copy(update=fields))

    def assert_status(self, expected, detail=""):
        status = self.status(self.binding)
        self.assertEqual(expected, status.status)
        self.assertIn(detail, status.detail)

    def test_from_idle_to_active_and_back(self):
        self.assert_status("IDLE")
        self.report(full=True, anchors=[BLUE])
        self.assert_status("BUILD")
        self.report(bindings=[self.serving(self.binding)])
        self.report()
        self.assert_status("ACTIVE")
        self.report(dropped_bindings=[self.binding.id])
        self.assert_status("BUILD")
        self.report(lost_anchors=[BLUE])
        self.assert_status("IDLE")

    def test_two_hosts(self):
        failed = {"state": "failed", "detail": "port 8082 is taken"}
        for first, second, expected in [
            ({}, {}, "ACTIVE"),
            ({}, {"revision": 0}, "BUILD"),
            ({}, {"channel_revision": 2}, "BUILD"),
            ({}, {"state": "waiting"}, "BUILD"),
            ({}, failed | {"revision": 0}, "BUILD"),
            ({}, {"state": "partial"}, "DEGRADED"),
            ({}, failed, "DEGRADED"),
            (failed, failed, "ERROR"),
        ]:
            self.says("node1", **first)
            self.says("node2", **second)
            self.expectThat(
                self.status(self.binding).status,
                matchers.Equals(expected),
                f"{first} and {second}",
            )

    def test_only_admins_see_host_names(self):
        self.says("node1")
        self.says("node2", state="failed", detail="port 8082 is taken")
        hidden = self.status(self.binding)
        self.assertEqual("on 1 of 2 hosts: port 8082 is taken", hidden.detail)
        self.assertNotIn("node", hidden.model_dump_json())
        shown = self.status(self.binding, show_hosts=True)
        self.assertEqual("on node2: port 8082 is taken", shown.detail)

    def test_a_silent_host_counts_until_it_is_retired(self):
        self.says("node1")
        self.clock.now += 31
        self.assert_status("ERROR", "not reporting")
        self.says("node2")
        self.assert_status("DEGRADED")
        self.clock.now += reports.RETIRED_AFTER - 30
        self.says("node2")
        self.assert_status("ACTIVE")
        self.clock.now += 31
        with self.database.writing() as connection:
            agents.delete(connection, "node2")
        self.assert_status("IDLE")

    def test_on_ovn_neutron_says_which_hosts_count(self):
        self.change(anchors=[OVN], hosts=["node1"])
        self.assert_status("ERROR", "no channel agent")
        self.report(full=True)
        self.assert_status("BUILD", "bind in port mode")
        self.change(anchors=[OVN], hosts=["node1"], idle_hosts=["node1"])
        self.assert_status("IDLE")
        self.says("node1", OVN)
        self.assert_status("ACTIVE")
        self.clock.now += 31
        self.assert_status("ERROR", "not reporting")
        self.change(anchors=[OVN])
        self.assert_status("IDLE")

    def test_a_network_fault_is_an_error_even_with_no_host(self):
        self.change(obstacle="no DHCP")
        self.assert_status("ERROR", "no DHCP")

    def test_bindings_that_are_not_served(self):
        some = [
            self.bind(self.blue.id, decision="pending"),
            self.bind(self.blue.id, decision="rejected"),
            self.bind(self.blue.id, self.add_channel(enabled=False)),
            self.bind(self.blue.id, withdrawn=True),
            self.bind(self.blue.id, conflict="another has the port"),
        ]
        self.assertEqual(
            ["PENDING_APPROVAL", "REJECTED", "DISABLED", "DISABLED", "ERROR"],
            [each.status for each in self.statuses(some).values()],
        )

    def test_usage_adds_up_and_the_worst_health_shows(self):
        down = BackendHealth(host="a", healthy=False, detail="refused")
        up = BackendHealth(host="a", healthy=True)
        for host, health in ("node1", up), ("node2", down), ("node3", up):
            usage = Usage(bytes_to_guests=2**40)
            self.says(host, usage=usage, backends=[health])
        status = self.status(self.binding)
        self.assertEqual(3 * 2**40, status.usage.bytes_to_guests)
        self.assertEqual([down], status.backends)

    def test_a_page_costs_a_constant_number_of_statements(self):
        self.says("node1")
        page = [self.bind(self.put(network()).id) for _ in range(5)]
        self.assertEqual(
            len(self.statements(lambda: self.statuses(page[:1]))),
            len(self.statements(lambda: self.statuses(page))),
        )

    def test_a_report_with_no_change_writes_one_row(self):
        self.says("node1")
        for send in self.report, lambda: self.says("node1"):
            writes = [
                statement.split()[:2]
                for statement in self.statements(send)
                if statement.startswith(("INSERT", "UPDATE", "DELETE"))
            ]
            self.assertEqual([["UPDATE", "agents"]], writes)

    def test_a_full_report_is_wanted_from_any_gap_until_it_comes(self):
        self.assertEqual(
            [True, False, False, True, True, False],
            [
                self.report(**fields).send_full
                for fields in (
                    {},
                    {"full": True},
                    {},
                    {"skip": 1},
                    {},
                    {"full": True},
                )
            ],
        )

    def test_a_report_that_arrives_after_its_retry_is_soon_made_good(self):
        for full in False, True:
            self.report(full=True)
            self.report(full=True, skip=1)
            self.report(full=full, skip=-2)
            self.assertTrue(self.report(skip=1).send_full)


class LeaseTest(base.DatabaseTestCase):
    def conductor(self):
        new = lease.Lease(
            self.database, "controller", self.conf.state_path, self.clock
        )
        self.addCleanup(new.release)
        new.renew()
        return new

    def test_one_holder_until_it_lapses_or_lets_go(self):
        first, second = self.conductor(), self.conductor()
        self.assertEqual((True, False), (first.held(), second.held()))
        self.clock.now += lease.DURATION
        self.assertFalse(first.held())
        second.renew()
        first.renew()
        self.assertEqual((False, True), (first.held(), second.held()))
        second.release()
        first.renew()
        self.assertEqual((True, False), (first.held(), second.held()))

    def test_a_restart_after_a_crash_does_not_wait(self):
        # A crash closes its files and leaves its row.
        self.conductor()._files.close()
        self.assertTrue(self.conductor().held())
