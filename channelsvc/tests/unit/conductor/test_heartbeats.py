"""What heartbeats cost, what they replace, and how soon their end shows."""

import functools
import threading
import types

from channelsvc.agent.sync import fetcher
from channelsvc.agent.sync.fetcher import Fetcher
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.api import metrics
from channelsvc.api.diagnosis import hosts as diagnosis
from channelsvc.api.diagnosis.facts import Facts
from channelsvc.conductor import heartbeats
from channelsvc.conductor.heartbeats import Heartbeats
from channelsvc.db import batched, engine
from channelsvc.db.observed import agents, digests, reports
from channelsvc.db.tables import observed
from channelsvc.model.observed import metadata_port
from channelsvc.model.wire.plan import HostPlan
from channelsvc.model.wire.report import Check, Receipt
from channelsvc.rpc import transport
from channelsvc.rpc.conductor import Unavailable
from channelsvc.sandbox import waiting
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
        self.clock.now += 28.75
        self.assertEqual([], self.alive())

    def test_one_that_is_stored_late_does_not_undo_a_report(self):
        self.subject.hear("node0")
        self.clock.now += 60
        self.assertFalse(self.report("node0").send_full)
        self.subject.store()
        self.assertEqual(["node0"], self.alive())
        self.assertFalse(self.report("node0").send_full)

    def test_checks_share_statements_and_a_small_fleet_is_asked_to_report(
        self,
    ):
        def check(hosts):
            answers = []
            self.subject.offer(hosts)
            for name, sequence in ("node0", 1), ("node0", 2), ("unknown", 1):
                asked = Check(host=name, sequence=sequence, anchors=[name])
                self.subject.hear_check(asked, answers.append)
            sql = self.statements(self.subject.store)
            self.assertEqual(3, sum("FROM" in each for each in sql))
            return answers

        self.assertEqual(["0:0", None, None], check(heartbeats.FEWEST_HOSTS))
        self.assertEqual([None] * 3, check(heartbeats.FEWEST_HOSTS - 1))


class HungDatabaseTest(base.DatabaseTestCase):
    def test_the_conductor_leaves_heartbeats_to_the_others(self):
        bus = transport.connect(self.conf, "kombu+memory:///")
        self.addCleanup(bus.cleanup)
        subject = Heartbeats(self.database, bus, "c1")
        self.patch(agents, "count", lambda _: heartbeats.FEWEST_HOSTS)
        self.patch(heartbeats, "BATCH_SECONDS", 0.01)
        self.patch(heartbeats, "LONGEST_STORE", 0.5)
        self.patch(heartbeats.heartbeat, "PAUSE", 0)
        subject.start()
        self.addCleanup(subject.stop, 60)
        offered = functools.partial(subject.offer, heartbeats.FEWEST_HOSTS)
        waiting.until(offered, "the offer")
        answered = threading.Event()
        self.addCleanup(answered.set)
        self.patch(subject, "store", answered.wait)
        waiting.until(lambda: not offered(), "it to stop listening")


class ReadOnlyDatabaseTest(base.DatabaseTestCase):
    def test_the_conductor_takes_no_heartbeats(self):
        def read_only(connection):
            connection.exec_driver_sql("PRAGMA query_only = ON")

        subject = Heartbeats(self.database, None, "c1")
        self.patch(agents, "count", lambda _: heartbeats.FEWEST_HOSTS)
        self.patch(subject, "_listen", lambda: self.fail("It listens"))
        write = self.database.write
        self.patch(
            self.database,
            "write",
            lambda work: write(lambda x: (read_only(x), work(x))),
        )
        error = self.assertRaises(engine.FAILURES, subject._step)
        self.assertIn("readonly", str(error))


class IdleHostTest(base.DatabaseTestCase):
    """The agent's parts and the conductor's SQL. Every hint is lost."""

    def setUp(self):
        super().setUp()
        self.conf.set_override("host", "node1")
        self.blue = self.put(base.network())
        self.binding = self.bind(self.blue.id)
        self.anchors = {"namespace:blue", "namespace:red"}
        self.unreported = metadata_port.host_anchors("node1")
        self.sent, self.checks_fail, self.may_ask = [], False, True
        self.store = PlanStore(lambda *_: None, self.clock)
        self.fetcher = Fetcher(
            self.conf,
            self,
            self.store,
            lambda: self.anchors | self.unreported,
            None,
            self.clock,
        )
        self.reporter = Reporter(
            self.conf,
            self,
            self.anchors.copy,
            self.fetcher.resync,
            self.clock,
            check=self.fetcher.check,
        )
        self.reporter.begin()
        self.sent_in(110)

    def get_plan(self, request, timeout):
        self.sent.append("plan")
        return self.plan(*request.anchors, known=request.known)

    def report(self, report):
        self.sent.append("full" if report.full else "report")
        fields = dict(report)
        del fields["version"], fields["interval"]
        owed = super().report(**fields).send_full
        return Receipt(
            send_full=owed and self.may_ask,
            behind=owed and not self.may_ask,
            takes_heartbeats=True,
        )

    def alive(self, host):
        self.sent.append("cast")

    def check(self, host, anchors):
        self.sent.append("check")
        if self.checks_fail:
            raise Unavailable("no conductor answered")
        asked = Check(
            host=host, sequence=self.sequences[host], anchors=anchors
        )
        with self.database.reading() as connection:
            return digests.answer(connection, [asked])[0]

    def sent_in(self, seconds):
        self.sent = []
        for _ in range(seconds):
            self.clock.now += 1
            for part in self.reporter.heartbeat, self.reporter, self.fetcher:
                part.task.run_if_due()
        return self.sent

    def execute(self, statement):
        self.database.write(lambda connection: connection.execute(statement))

    def assert_settles(self):
        self.sent_in(100)
        self.assertEqual(
            ["cast"] * 8 + ["check"] * 2, sorted(self.sent_in(100))
        )

    def test_it_sends_only_heartbeats_and_still_follows_each_change(self):
        self.assert_settles()
        green = base.network("green")
        shard = metadata_port.host_anchor("node1", green.id)
        other = metadata_port.host_anchor("node2", green.id)
        green = green.model_copy(update={"anchors": [shard, other]})
        for network in base.network("red"), green:
            self.bind(self.put(network).id)
            self.sent_in(50)
            self.assertIn(network.id, self.store.networks)
            self.assert_settles()
        self.assertEqual([shard], self.store.networks[green.id].plan.anchors)
        self.unbind(self.binding)
        self.sent_in(50)
        self.assertNotIn(self.blue.id, self.store.networks)

    def test_a_restore_that_brings_a_digest_back_is_followed(self):
        revision = self.store.networks[self.blue.id].plan.revision
        added = self.bind(self.blue.id)
        self.fetcher.fetch_anchors(["namespace:blue"])
        self.sent_in(1)
        self.unbind(added)
        self.execute(observed.networks.update().values(revision=revision))
        self.sent_in(50)
        held = self.store.networks[self.blue.id].plan.bindings
        self.assertEqual([self.binding.id], [each.id for each in held])

    def test_a_plan_that_leaves_something_out_is_asked_for_again(self):
        with self.database.reading() as connection:
            stored = connection.execute(observed.network_documents.select())
            plan = stored.one().plan
        self.execute(observed.network_documents.update().values(plan="["))
        self.bind(self.blue.id)
        self.sent_in(150)
        self.assertEqual({}, self.store.networks)
        self.execute(observed.network_documents.update().values(plan=plan))
        self.sent_in(50)
        self.assertIn(self.blue.id, self.store.networks)

    def test_while_checks_fail_it_reports_and_resyncs_in_time(self):
        self.checks_fail = True
        self.unbind(self.binding)
        self.assertIn("report", self.sent_in(self.conf.agent.resync_interval))
        self.assertEqual({}, self.store.networks)

    def test_an_answer_from_a_lagging_database_node_is_not_kept(self):
        self.patch(fetcher, "LONGEST_SKIP", 200)
        self.fetcher.resync()
        self.sent_in(1)
        self.unbind(self.binding)
        self.get_plan = lambda *_: HostPlan()
        self.sent_in(50)
        del self.get_plan
        self.assertIn(self.blue.id, self.store.networks)
        self.sent_in(200)
        self.assertEqual({}, self.store.networks)

    def test_heartbeats_end_when_reporting_hangs(self):
        self.reporter.task.run_if_due = lambda: None
        self.sent_in(200)
        self.assertEqual({"plan"}, set(self.sent_in(100)))

    def test_no_heartbeat_is_missed_while_a_report_is_postponed(self):
        def postponed(report):
            del self.report
            self.sent.clear()
            for _ in range(50):
                self.clock.now += 1
                self.reporter.heartbeat.task.run_if_due()
            return self.report(report)

        self.report = postponed
        self.anchors.add("namespace:green")
        self.reporter.task.trigger()
        self.assertEqual(["cast"] * 5 + ["report"], self.sent_in(1)[:6])

    def test_a_lost_report_shows_until_the_host_is_asked_for_a_full_one(self):
        def behind():
            with self.database.reading() as connection:
                hosts = reports.Hosts(connection, [self.binding], self.clock())
                states, _ = hosts.of(self.binding)
            facts = Facts(
                self.binding,
                None,
                sees_backends=True,
                sees_hosts=True,
                sees_network=True,
                host_states=states,
                conductor_fault="",
                addresses=[],
            )
            said = "was lost" in diagnosis.agent(facts).detail
            gauges = metrics.DeploymentCollector(self.database).collect()
            [gauge] = (x for x in gauges if x.name.endswith("agents_behind"))
            return said, gauge.samples[0].value

        self.patch(metrics, "time", types.SimpleNamespace(time=self.clock))
        self.may_ask = False
        self.sequences["node1"] += 1
        self.assertIn("report", self.sent_in(50))
        self.assertEqual((True, 1), behind())
        self.may_ask = True
        self.assertIn("full", self.sent_in(11))
        self.assertEqual((False, 0), behind())
