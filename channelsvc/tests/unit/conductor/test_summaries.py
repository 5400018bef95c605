"""A large host's reports take few rows, and tell what a row for each would."""

import sqlalchemy as sa

from channelsvc.db.observed import reports, serving
from channelsvc.db.tables import intent, observed
from channelsvc.model.wire.report import SUMMARY_ANCHOR, BindingReport, Usage
from channelsvc.tests.unit.conductor import base


class SummaryTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.binding = self.bind(self.put(base.network()).id)
        self.others = [
            BindingReport(
                id=f"{n % 16:x}{base.new_id()[1:]}",
                revision=1,
                channel_revision=1,
                state="serving",
            )
            for n in range(299)
        ]
        self.full()

    def full(self, anchors=("namespace:blue", SUMMARY_ANCHOR)):
        every = [self.serving(self.binding), *self.others]
        self.report(full=True, anchors=list(anchors), bindings=every)

    def rows(self):
        with self.database.reading() as connection:
            return [
                len(connection.execute(table.select()).all())
                for table in (
                    observed.binding_summaries,
                    observed.binding_reports,
                )
            ]

    def execute(self, statement):
        self.database.write(lambda connection: connection.execute(statement))

    def test_only_what_is_wrong_or_in_use_has_a_row(self):
        for fields, status, rows in (
            ({}, "ACTIVE", 0),
            ({"state": "failed"}, "ERROR", 1),
            ({"revision": 0}, "BUILD", 0),
            ({"usage": Usage(connections=3)}, "ACTIVE", 1),
            ({"addresses": ["169.254.169.254"]}, "ACTIVE", 0),
        ):
            said = self.serving(self.binding, **fields)
            self.assertFalse(self.report(bindings=[said]).send_full)
            found = self.status(self.binding)
            self.assertEqual(
                (status, said.usage, said.addresses, [16, rows]),
                (found.status, found.usage, found.addresses, self.rows()),
            )

    def test_a_heartbeat_and_a_repeated_report_write_one_row(self):
        for send in self.report, self.full:
            writes = [
                each.split()[:2]
                for each in self.statements(send)
                if not each.startswith(("SELECT", "BEGIN"))
            ]
            self.assertEqual([["UPDATE", "agents"]], writes)

    def test_a_binding_is_on_its_host_until_it_is_dropped(self):
        def seen():
            served = sa.select(intent.bindings.c.id)
            with self.database.reading() as sql:
                return (
                    reports.is_reported(sql, self.binding.id, self.clock()),
                    len(serving.hosts_of(sql, self.binding.channel_id)),
                    list(
                        sql.scalars(served.where(serving.served_by("node1")))
                    ),
                    reports.is_reported(sql, neighbour, self.clock()),
                )

        neighbour = self.others[int(self.binding.id[0], 16)].id
        self.report(lost_anchors=["namespace:blue"])
        self.assertEqual((True, 1, [self.binding.id], True), seen())
        self.report(dropped_bindings=[self.binding.id])
        self.assertEqual((False, 0, [], True), seen())

    def test_a_released_agent_and_a_small_host_get_a_row_for_each(self):
        self.full(["namespace:blue"])
        self.assertEqual([0, 300], self.rows())
        self.full()
        self.assertEqual([16, 0], self.rows())
        del self.others[9:]
        self.full()
        self.assertEqual([0, 10], self.rows())

    def test_a_report_that_a_released_conductor_stored_is_not_lost(self):
        failed = self.serving(self.binding, state="failed").model_dump_json()
        row = {
            "host": "node1",
            "binding_id": self.binding.id,
            "report": failed,
        }
        self.execute(observed.binding_reports.insert().values(row))
        self.execute(observed.agents.update().values(report_sequence=2))
        self.assertEqual("ERROR", self.status(self.binding).status)
        self.assertTrue(self.report(skip=1).send_full)
        self.assertTrue(self.report().send_full)
        self.full()
        self.assertFalse(self.report().send_full)
        self.assertEqual([16, 0], self.rows())

    def test_a_damaged_row_shows_and_is_replaced(self):
        self.execute(observed.binding_summaries.update().values(document="["))
        self.assertIn("cannot read", self.status(self.binding, True).detail)
        self.assertTrue(self.report(dropped_bindings=["0"]).send_full)
        self.full()
        self.assertEqual("ACTIVE", self.status(self.binding).status)
