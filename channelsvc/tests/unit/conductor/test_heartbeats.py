"""What cast heartbeats cost, and how soon their end shows."""

from channelsvc.conductor.heartbeats import Heartbeats
from channelsvc.db import batched
from channelsvc.db.observed import agents
from channelsvc.db.tables import observed
from channelsvc.tests.unit.conductor import base


class HeartbeatsTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.subject = Heartbeats(self.database, None, "c1", self.clock)
        self.report("node0", full=True)

    def alive(self):
        with self.database.reading() as connection:
            found = agents.find(connection)
        return [each.host for each in found if each.alive(self.clock())]

    def test_a_thousand_take_one_statement_and_a_dead_host_shows_in_30_s(self):
        hosts = [f"node{number}" for number in range(1000)]
        with self.database.writing() as connection:
            row = connection.execute(observed.agents.select()).one()._asdict()
            rows = (row | {"host": host} for host in hosts[1:])
            batched.insert(connection, observed.agents, rows)
        self.clock.now += 30
        for host in *hosts[1:], "never-reported":
            self.subject.hear(host)
        self.clock.now += 0.5
        sql = self.statements(self.subject.store)
        self.assertEqual(1, sum("BEGIN" not in each for each in sql))
        self.assertEqual(sorted(hosts[1:]), self.alive())
        self.assertEqual([], self.statements(self.subject.store))
        self.clock.now += 29.75
        self.assertEqual([], self.alive())

    def test_one_that_is_stored_late_does_not_undo_a_report(self):
        self.subject.hear("node0")
        self.clock.now += 60
        self.assertFalse(self.report("node0").send_full)
        self.subject.store()
        self.assertEqual(["node0"], self.alive())
        self.assertFalse(self.report("node0").send_full)
