"""What receipts ask of many hosts."""

from channelsvc.conductor import report_throttle
from channelsvc.model.wire.report import Receipt, Report
from channelsvc.tests.unit.conductor import base


class ReportThrottleTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.now, self.conductors = 0, 1
        self.throttle = report_throttle.ReportThrottle(
            self.database,
            lambda: self.now,
            lambda hosts: hosts >= 50,
            lambda: self.conductors,
        )

    def receipt(self, owes_full=False, **fields):
        report = Report(host="node", version="1", interval=10, **fields)
        return self.throttle.receipt(report, owes_full)

    def test_only_so_many_full_reports_are_asked_for_in_a_second(self):
        most = report_throttle.FULL_REPORTS_PER_SECOND
        for self.now in (0, 1):
            self.assertFalse(self.receipt().send_full)
            self.assertEqual(
                [True] * most + [False],
                [self.receipt(True).send_full for _ in range(most + 1)],
            )
            self.assertEqual(Receipt(behind=True), self.receipt(True))

    def test_reports_slow_as_hosts_are_added_but_not_a_gateways(self):
        self.assertEqual(Receipt(), self.receipt())
        for number in range(2 * report_throttle.REPORTS_PER_SECOND):
            self.report(f"node{number}")
        self.now = 60
        self.assertEqual(
            Receipt(least_interval=2, takes_heartbeats=True), self.receipt()
        )
        self.assertEqual(Receipt(), self.receipt(gateway=True))
        self.conductors = 2
        self.assertEqual(1, self.receipt().least_interval)
