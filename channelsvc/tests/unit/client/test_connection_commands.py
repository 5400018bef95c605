"""Listing connections and draining backends, with hosts that play parts."""

from concurrent import futures
import json
import threading

import oslo_messaging

from channelclient import errors
from channelsvc.api.operations import connections
from channelsvc.db import plans
from channelsvc.model.wire.connections import (
    Answer,
    Connection,
    Question,
    Server,
)
from channelsvc.rpc import agent, serialization, transport
from channelsvc.rpc.calls import Unavailable
from channelsvc.tests.unit.client import base


def holding(count, name="lic1", **server):
    held = Connection(transport="tcp", binding_id="b", backend=name, seconds=1)
    return Answer(
        connections=[held] * count,
        matching=count,
        servers=[Server(names=[name], port=1688, connections=count, **server)],
    )


class ConnectionsTestCase(base.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.admin.quotas.update("alice", backend_cidrs=["192.0.2.0/24"])
        self.channel = self.alice.channels.create(
            name="flex",
            protocol="tcp",
            ports=[1688],
            backends=[{"host": "lic1"}, {"host": "lic2", "weight": 2}],
        )
        self.admin.channels.update(self.channel.id, visibility="public")
        self.binding = self.open_on(self.blue, self.channel)
        self.cli("set flex --drain-backend LIC1", "alice")
        self.report("elsewhere", anchors=self.red.anchors)

    def counts(self):
        found = self.alice.channels.connections(self.channel.id, limit=0)
        return [each.connections for each in found.backends]


class ConnectionsTest(ConnectionsTestCase):
    def setUp(self):
        super().setUp()
        self.answers, self.asked = {}, []
        self.patch(agent.ProbeClient, "connections", self.answer)

    def answer(self, host, question):
        self.asked.append((host, question.limit))
        if (answer := self.answers[host]) is None:
            raise Unavailable("broker-7 is down")
        return answer

    def hosts(self, **answers):
        self.answers |= answers
        for host in answers:
            self.report(host, anchors=self.blue.anchors)

    def test_flags_drain_one_backend_and_keep_its_other_settings(self):
        self.cli("set flex --drain-backend lic2 --undrain-backend lic1")
        self.assertIn("lic2,weight=2,drain", self.cli("show flex"))
        self.assertNotIn("lic1,drain", self.cli("show flex"))
        self.fails("set flex --drain-backend lic1:9", "'lic1' port 9 is not")
        old = self.connect("admin", api_version="1.1").channels
        self.assertRaises(
            errors.Conflict,
            old.update,
            self.channel.id,
            backends=[{"host": "lic2"}],
        )

    def test_only_the_hosts_concerned_are_asked_and_the_limit_holds(self):
        self.patch(connections, "AT_ONCE", 1)
        self.hosts(
            node1=holding(2), node2=holding(2), node3=holding(1, "lic2")
        )
        _, output, said = self.attempt(
            "connection list flex --limit 3 -f json"
        )
        self.assertEqual(
            [("node1", 3), ("node2", 1), ("node3", 0)], self.asked
        )
        self.assertEqual(3, len(json.loads(output)))
        self.assertIn("only 3 of 5", said)
        self.assertEqual([4, 1], self.counts())

    def test_a_count_is_not_zero_until_every_host_says_so(self):
        for answer, expected in (
            (None, [None, None]),
            (Answer(fault="its relay needs an upgrade"), [None, None]),
            (holding(0, undrained=True), [None, 0]),
            # The name has left DNS, and its connection is still open.
            (holding(1, "192.0.2.9"), [None, 0, 1]),
            (holding(0), [0, 0]),
        ):
            self.hosts(node1=holding(0), node2=answer)
            self.assertEqual(expected, self.counts(), answer)
        self.patch(connections, "START_SECONDS", 0)
        self.assertEqual([None, None], self.counts())

    def test_only_admins_learn_which_host(self):
        self.hosts(node1=holding(1), node2=None)
        self.clock.now -= 86400 * 2
        self.hosts(node3=holding(1))
        line = "connection list flex --long"
        _, output, said = self.attempt(line)
        self.assertIn("node1", output)
        self.assertIn("node2: its agent did not answer", said)
        self.assertIn("node3: its agent is not reporting", said)
        self.assertNotIn("node3", dict(self.asked))
        _, output, said = self.attempt(line, "alice")
        self.assertIn("1 host(s): its agent did not answer", said)
        self.assertNotIn("node", output + said)
        self.assertNotIn("broker", said)
        self.fails(line, "channel:list_connections", user="bob")

    def test_only_admins_learn_the_address_of_the_proxy(self):
        scrape = self.admin.channels.create(
            name="scrape",
            protocol="tcp",
            direction="inbound",
            ports=[9100],
            project_id="alice",
        )
        self.open_on(self.blue, scrape)
        held = Connection(
            transport="tcp",
            binding_id="b",
            source="192.0.2.77",
            source_port=40000,
            user_id="carol",
        )
        self.hosts(node1=Answer(connections=[held], matching=1))
        for user, source in ("admin", "192.0.2.77:40000"), ("alice", None):
            line = "connection list scrape --long -f json"
            [row] = json.loads(self.cli(line, user))
            self.assertEqual(
                (source, "carol"), (row["Source"], row["User ID"])
            )

    def test_a_host_cannot_cancel_the_others_counts_or_break_the_list(self):
        def answer(_, host, question):
            return serialization.load(Answer, json.dumps(self.answers[host]))

        self.patch(agent.ProbeClient, "connections", answer)
        ancient = {"transport": "tcp", "binding_id": "b", "seconds": 1e30}
        for lie in (
            {"servers": [{"names": ["lic1"], "connections": -1}]},
            {"servers": [{"names": [], "connections": 1}]},
            {"matching": -1},
            {"connections": [ancient]},
        ):
            self.hosts(node1=holding(1).model_dump(), node2=lie)
            found = self.admin.channels.connections(self.channel.id)
            self.assertEqual(
                (1, 1, ["node2"]),
                (
                    found.total,
                    found.backends[0].connections,
                    [each.host for each in found.unanswered_hosts],
                ),
            )

    def test_a_tenant_that_is_listing_does_not_keep_an_admin_out(self):
        self.hosts(node1=holding(1))
        asked, release = threading.Event(), threading.Event()

        def answer(*_):
            if not asked.is_set():
                asked.set()
                release.wait(120)
            return holding(1)

        self.patch(agent.ProbeClient, "connections", answer)
        with futures.ThreadPoolExecutor(1) as pool:
            slow = pool.submit(self.counts)
            try:
                self.assertTrue(asked.wait(120))
                tenant = self.connect("alice").channels
                error = self.assertRaises(
                    errors.ApiError, tenant.connections, self.channel.id
                )
                self.assertEqual(503, error.status)
                found = self.admin.channels.connections(self.channel.id)
            finally:
                release.set()
        self.assertEqual((1, [1, 0]), (found.total, slow.result()))

    def test_waiting_ends_only_when_drained_backends_are_empty(self):
        line = "backend list flex --wait-timeout 0"
        self.hosts(node1=holding(1))
        self.fails(line, "lic1 has 1 connection")
        self.hosts(node1=None)
        self.fails(line, "lic1 is not known to be empty", "node1")
        self.hosts(node1=holding(1, "lic2"))
        self.assertEqual(
            [("drained", 0), ("in use", 1)],
            [(x["State"], x["Connections"]) for x in self.json(line)],
        )
        self.cli("set flex --undrain-backend lic1")
        self.fails(line, "No backend is drained")

    def test_a_binding_claims_no_health_for_a_drained_backend(self):
        serving = self.serving(
            self.binding,
            channel_revision=self.admin.channels.get(self.channel.id).revision,
        )
        self.report("node1", anchors=self.blue.anchors, bindings=[serving])
        shown = self.admin.bindings.get(self.binding.id)
        self.assertEqual(["lic2"], [each.host for each in shown.backends])

    def test_bindings_are_listed_by_host_for_admins(self):
        self.hosts(node1=None)
        self.report("node2", bindings=[self.serving(self.binding)])
        for host, ids in {
            "node1": [self.binding.id],
            "node2": [self.binding.id],
            "elsewhere": [],
        }.items():
            self.assertEqual(
                ids, self.column(f"binding list --host {host}", "ID")
            )
        self.fails(
            "binding list --host node1", "binding:show_hosts", user="alice"
        )


class ReleasedAgentTest(ConnectionsTestCase):
    def test_its_plan_leaves_a_drained_backend_out(self):
        for plan_format, expected in {
            1: [("lic2", False)],
            3: [("lic1", True), ("lic2", False)],
        }.items():
            with self.database.reading() as connection:
                _, [plan] = plans.read(
                    connection,
                    self.database.keys,
                    "node1",
                    {self.blue.id: 1},
                    plan_format,
                )
            self.assertEqual(
                expected, [(x.host, x.drain) for x in plan.backends]
            )

    def test_it_is_said_to_need_an_upgrade(self):
        class Released:
            target = oslo_messaging.Target(version="1.0")

        bus = transport.connect(self.conf, "fake:///")
        server = transport.server(bus, agent.TOPIC, "node1", Released())
        server.start()
        self.addCleanup(server.wait)
        self.addCleanup(server.stop)
        self.patch(agent, "CONNECTIONS_TIMEOUT", 60)
        answer = agent.ProbeClient(bus).connections(
            "node1", Question(channel_id="c")
        )
        self.assertEqual("its agent needs an upgrade", answer.fault)
