"""A running conductor, called over the in-memory bus."""

import json
import logging
import queue
import subprocess
import sys

import fixtures
from oslo_context import context
from oslo_context import fixture as context_fixture
from oslo_messaging._drivers import amqpdriver

from channelsvc.conductor.service import Conductor
from channelsvc.conductor.unreadable_scan import UnreadableScan
from channelsvc.db.observed import marks
from channelsvc.db.tables import intent, observed
from channelsvc.model.wire.hint import Hint, NetworkRevision
from channelsvc.model.wire.plan import FORMAT, PlanRequest
from channelsvc.model.wire.report import Report
from channelsvc.rpc import agent, conductor, serialization, transport
from channelsvc.rpc.calls import Calls
from channelsvc.sandbox import waiting
from channelsvc.tests.unit.conductor import base
from channelsvc.tests.unit.conductor.static_networks import (
    BLUE,
    BLUE_ID,
    RED,
    RED_ID,
)

DEAD_BROKER = """
import logging
from channelsvc import conf
from channelsvc.model.wire.hint import NetworkRevision, Hint
from channelsvc.rpc import agent, conductor, transport

logging.basicConfig(level=logging.DEBUG)
bus = transport.connect(
    conf.parse(conf.new(), [], []), "rabbit://user:s3cret@127.0.0.1:1/"
)
change = NetworkRevision(network_id="blue", revision=1)
agent.AgentClient(bus).notify(Hint(changes=[change]))
try:
    conductor.ConductorClient(bus).read_network("blue", timeout=0.1)
except conductor.Unavailable as error:
    print(error)
"""


class ServiceTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.path = self.write_file(BLUE)
        self.conf.set_override("driver", "static", "inventory")
        self.conf.set_override("file", self.path, "inventory")
        self.bus = transport.connect(self.conf, "kombu+memory:///")
        self.addCleanup(self.bus.cleanup)
        self.client = conductor.ConductorClient(self.bus)

    def start(self):
        service = Conductor(self.conf, self.bus)
        service.start()
        self.addCleanup(service.stop)

    def listen(self, on_hint):
        server = agent.hint_server(self.bus, "node1", on_hint)
        server.start()
        self.addCleanup(server.wait)
        self.addCleanup(server.stop)

    def test_a_plan_that_the_keys_fail_on_makes_the_leader_look_at_once(self):
        def damaged():
            channel = self.add_channel()
            update = intent.channels.update().filter_by(id=channel.id)
            with self.database.writing() as connection:
                connection.execute(update.values(secrets="damaged"))
            return channel

        def marked(channel):
            with self.database.reading() as connection:
                return marks.UNDECRYPTABLE.get(connection, [channel.id])

        self.patch(UnreadableScan, "interval", 3600)
        first = damaged()
        self.start()
        waiting.until(lambda: marked(first), "the first scan")
        second = damaged()
        self.bind(BLUE_ID, second)
        sound = self.bind(BLUE_ID, self.add_channel(ports=[8083]))
        request = PlanRequest(host="node1", known={BLUE_ID: 0})
        self.assertRaises(conductor.Unavailable, self.client.get_plan, request)
        waiting.until(lambda: marked(second), "the mark", timeout=10)
        (blue,) = self.client.get_plan(request).networks
        self.assertEqual([sound.id], [each.id for each in blue.bindings])

    def test_a_newer_agent_is_answered_and_too_old_a_one_is_closed(self):
        self.start()
        binding = self.bind(BLUE_ID)
        call = Calls(self.bus, conductor.TOPIC, "conductor").call
        asked = {"host": "node1", "anchors": ["namespace:blue-gw"], "novel": 1}
        for newest, listed in (FORMAT + 1, "bindings"), (0, "unreadable"):
            request = json.dumps(asked | {"format": newest})
            answer = json.loads(call("get_plan", 60, request=request))
            self.assertEqual(min(newest, FORMAT), answer["format"])
            [found] = answer["networks"][0][listed]
            self.assertEqual(binding.id, found["id"])
        report = json.dumps(asked | {"version": "9", "interval": 10})
        receipt = call("report", 60, report=report, sequence=1)
        self.assertTrue(json.loads(receipt)["send_full"])

    def test_from_the_file_to_a_host_and_back(self):
        self.start()
        binding = self.bind(BLUE_ID)
        hints = queue.Queue()
        self.listen(hints.put)
        request = PlanRequest(
            host="node1", anchors=["namespace:blue-gw"], refresh=[BLUE_ID]
        )
        plan = self.client.get_plan(request)
        self.assertEqual(binding.id, plan.networks[0].bindings[0].id)
        self.assertEqual([BLUE_ID], plan.refreshed)

        beat = Report(host="node1", version="1", interval=10)
        full = beat.model_copy(
            update={"full": True, "anchors": request.anchors}
        )
        self.assertEqual(
            [True, False, False],
            [
                self.client.report(each).send_full
                for each in (beat, full, beat)
            ],
        )

        def hinted(least):
            """Earlier hints may be late or doubled."""
            while True:
                for change in hints.get(timeout=60).changes:
                    if change.revision >= least:
                        return change

        # The bind came before SQL knew that the host has the network.
        missed = hinted(plan.networks[0].revision)
        self.assertEqual(plan.networks[0].revision, missed.revision)

        self.assertFalse(self.client.read_network(RED_ID))
        with open(self.path, "w") as file:
            file.write("networks:\n" + RED)
        self.assertTrue(self.client.read_network(RED_ID))
        self.assertEqual(BLUE_ID, hinted(missed.revision + 1).network_id)
        waiting.until(lambda: not self.bindings_of(BLUE_ID), "the unbind")

        observed.network_anchors.drop(self.database.engine)
        error = self.assertRaises(
            conductor.Unavailable, self.client.get_plan, request
        )
        self.assertIn("no such table", str(error))
        self.assertNotIn("Traceback", self.log.output)

    def test_request_ids_travel_and_tokens_do_not(self):
        heard = queue.Queue()
        change = NetworkRevision(network_id="traced", revision=1)

        def on_hint(hint):
            # The process has one broker, where earlier tests leave hints.
            if change in hint.changes:
                heard.put(context.get_current())

        self.listen(on_hint)
        self.useFixture(context_fixture.ClearRequestContext())
        sent = context.RequestContext(auth_token="s3cret", user_id="alice")
        self.assertNotIn("s3cret", str(transport.request_ids()))
        agent.AgentClient(self.bus).notify(Hint(changes=[change]))
        self.assertEqual(sent.request_id, heard.get(timeout=60).request_id)

    def test_a_dead_broker_fails_calls_and_drops_hints(self):
        # In a process of its own, which a stuck call must not keep alive.
        done = subprocess.run(
            [sys.executable, "-c", DEAD_BROKER],
            capture_output=True,
            text=True,
            check=True,
        )
        self.assertEqual("the broker cannot be reached\n", done.stdout)
        self.assertIn("Could not tell agents", done.stderr)
        self.assertNotIn("s3cret", done.stderr)

    def test_a_late_reply_is_not_logged(self):
        log = self.useFixture(fixtures.FakeLogger(level=logging.DEBUG))
        amqpdriver.ReplyWaiters().put("late", {"result": "s3cret"})
        self.assertIn("late", log.output)
        self.assertNotIn("s3cret", log.output)

    def test_bad_configuration_is_named(self):
        for name, value, cause in [
            ("file", "/no/such/file", "/no/such/file"),
            ("file", None, "[inventory] file"),
            ("driver", "neutron", "[neutron] auth_type"),
        ]:
            self.conf.set_override(name, value, "inventory")
            self.assertIn(
                cause, str(self.assertRaises(ValueError, self.start))
            )


class WireTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        blue = self.put(base.network())
        self.old, self.new = self.bind(blue.id), self.bind(blue.id)
        self.sent = self.plan(*blue.anchors)

    def test_defaults_are_left_out_but_not_the_format(self):
        text = serialization.dump(self.sent)
        self.assertEqual(self.sent, serialization.load_plan(text))
        self.assertEqual(FORMAT, json.loads(text)["format"])
        self.assertEqual(
            {"id", "revision", "protocol", "ports", "backends", "listing"},
            set(json.loads(text)["channels"][0]),
        )

    def test_a_lagging_agent_loses_only_what_uses_a_new_field(self):
        for key in self.new.id, self.new.channel_id:
            field = f'"id":"{key}"'
            text = serialization.dump(self.sent).replace(
                field, f'{field},"novel":1'
            )
            [read] = serialization.load_plan(text).networks
            self.assertEqual([self.old.id], [b.id for b in read.bindings])
            self.assertEqual([self.new.id], [b.id for b in read.unreadable])
            self.assertLess(read.revision, self.sent.networks[0].revision)
