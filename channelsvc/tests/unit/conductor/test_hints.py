"""Which hosts are sent a hint, counted in messages."""

import functools
import json
import threading
import time
import types

from channelsvc.db import recipients
from channelsvc.db.observed import networks
from channelsvc.db.tables import observed
from channelsvc.model.intent.rpc import HOLDS_QUEUES_ANCHOR, server_anchor
from channelsvc.model.observed import metadata_port
from channelsvc.model.wire.hint import Hint, NetworkRevision
from channelsvc.model.wire.report import KEPT_PREFIX, SUMMARY_ANCHOR, Report
from channelsvc.rpc import agent
from channelsvc.tests.unit.conductor import base

BLUE, RED = "namespace:blue", "namespace:red"


class Bus(list):
    """Keeps each cast as its host, or None for all, and its changes."""

    def before_cast(self, host):
        pass

    def prepare(self, server, fanout):
        def cast(context, method, hint):
            self.before_cast(server)
            changes = json.loads(hint)["changes"]
            self.append((None if fanout else server, changes))

        return types.SimpleNamespace(cast=cast)


class HintTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.clock.now = time.time()
        self.bus = Bus()
        self.patch(agent, "client", lambda *_: self.bus)
        self.agents = agent.AgentClient(
            None, functools.partial(recipients.route, self.database)
        )
        self.blue, self.red = base.network(), base.network("red")
        self.put(self.blue, self.red)

    def report(self, host, full=True, **fields):
        return super().report(host, full=full, **fields)

    def sent(self, hint):
        self.bus.clear()
        self.agents.notify(hint)
        self.agents.flush()
        return sorted((host for host, _ in self.bus), key=str)

    def told(self, *some):
        ids = [each.id for each in some]
        return self.sent(self.database.write(lambda x: networks.bump(x, ids)))

    def test_each_host_gets_one_message_of_its_own_networks(self):
        self.report("both", anchors=[BLUE, RED])
        self.report("one", anchors=[BLUE])
        self.report("neither", anchors=["namespace:green"])
        self.assertEqual(["both"], self.told(self.red))
        self.assertEqual(["both", "one"], self.told(self.blue, self.red))
        self.assertEqual(
            {"both": 2, "one": 1}, {host: len(x) for host, x in self.bus}
        )

    def test_an_anchor_that_names_a_host_needs_no_report_of_it(self):
        for host in "gateway1", "node:1", "other":
            self.report(host)
        anchors = [
            "gateway:gateway1",
            metadata_port.host_anchor("node:1", "blue"),
            metadata_port.host_anchor("agentless", "blue"),
        ]
        change = NetworkRevision(network_id="b", revision=1, anchors=anchors)
        self.assertEqual(
            ["gateway1", "node:1"], self.sent(Hint(changes=[change]))
        )
        self.assertEqual(anchors[:1], dict(self.bus)["gateway1"][0]["anchors"])

    def test_a_host_hears_that_its_anchor_has_left_the_network(self):
        self.report("node1", anchors=[BLUE])
        self.bind(self.blue.id)
        self.put(self.blue.model_copy(update={"anchors": ["namespace:new"]}))
        self.assertEqual(
            ["node1"], self.sent(Hint(changes=self.hints.changes))
        )

    def test_a_host_with_no_site_hears_while_it_keeps_the_plan(self):
        kept = [KEPT_PREFIX + self.blue.id]
        self.report("node1", anchors=[SUMMARY_ANCHOR, BLUE, RED])
        self.report("node1", False, anchors=kept, lost_anchors=[BLUE, RED])
        self.assertEqual(["node1"], self.told(self.blue))
        self.assertEqual([], self.told(self.red))
        self.report("node1", False, lost_anchors=kept)
        self.assertEqual([], self.told(self.blue))

    def test_an_older_agent_that_has_lost_a_site_hears_everything(self):
        self.report("node1", anchors=[BLUE])
        self.assertEqual([], self.told(self.red))
        self.report("node1", False, lost_anchors=[BLUE])
        self.assertEqual(["node1"], self.told(self.blue))
        self.report("node1")
        self.assertEqual(["node1"], self.told(self.blue))
        self.report("node1", anchors=[SUMMARY_ANCHOR])
        self.assertEqual([], self.told(self.blue))

    def test_changes_that_are_merged_keep_the_hosts_of_both(self):
        self.report("old", anchors=[BLUE])
        self.report("new", anchors=[RED])
        changes = [
            NetworkRevision(
                network_id="b", revision=revision, anchors=[anchor]
            )
            for revision, anchor in ((2, RED), (1, BLUE))
        ]
        self.assertEqual(["new", "old"], self.sent(Hint(changes=changes)))
        self.assertEqual([2, 2], [x[0]["revision"] for _, x in self.bus])

    def test_a_dead_hosts_queue_does_not_grow(self):
        self.report("current", anchors=[BLUE])
        self.clock.now -= recipients.TOLD_FOR + 3 * self.REPORT_INTERVAL + 1
        self.report("retired", anchors=[BLUE])
        self.assertEqual(["current"], self.told(self.blue))

    def test_a_network_on_most_of_many_hosts_is_broadcast(self):
        self.patch(recipients, "MANY_HOSTS", 1)
        for host in "a", "b":
            self.report(host, anchors=[BLUE])
        self.assertEqual([None], self.told(self.blue))
        for host in "c", "d":
            self.report(host)
        self.assertEqual(["a", "b"], self.told(self.blue))

    def test_a_server_is_told_to_its_host_and_to_those_that_hold_queues(self):
        server = base.network()
        self.database.write(lambda x: networks.add_server(x, server.id, "p"))
        self.report("own", anchors=[SUMMARY_ANCHOR, server_anchor(server.id)])
        self.report("holder", anchors=[SUMMARY_ANCHOR, HOLDS_QUEUES_ANCHOR])
        self.report("other", anchors=[SUMMARY_ANCHOR])
        self.report("released")
        self.assertEqual(["holder", "own", "released"], self.told(server))

    def test_a_host_that_the_inventory_gives_needs_no_report_of_it(self):
        self.report("node1")
        self.report("node2")
        self.put(
            self.blue.model_copy(update={"hosts": ["node1", "agentless"]})
        )
        self.assertEqual(["node1"], self.told(self.blue))
        self.assertIn(BLUE, self.bus[0][1][0]["anchors"])

    def test_a_host_whose_report_was_lost_hears_everything(self):
        self.report("node1")
        self.report("node1", full=False, skip=1)
        self.assertEqual(["node1"], self.told(self.blue))
        self.report("node1")
        self.assertEqual([], self.told(self.blue))

    def test_a_change_for_many_hosts_does_not_delay_the_next(self):
        self.patch(agent, "_FEW_HOSTS", 1)
        for host in "a", "b":
            self.report(host, anchors=[BLUE])
        self.report("urgent", anchors=[RED])
        began, overtaken = threading.Event(), threading.Event()
        self.addCleanup(overtaken.set)

        def before_cast(host):
            if host == "urgent":
                overtaken.set()
            else:
                began.set()
                assert overtaken.wait(30)

        self.bus.before_cast = before_cast
        self.agents.notify(
            self.database.write(lambda x: networks.bump(x, [self.blue.id]))
        )
        self.assertTrue(began.wait(30))
        self.assertEqual(["a", "b", "urgent"], self.told(self.red))

    def test_one_queue_that_refuses_costs_no_other_host_its_hint(self):
        tried = []

        def before_cast(host):
            tried.append(host)
            if len(tried) <= refused:
                raise OSError("refused")

        self.bus.before_cast = before_cast
        for host in "abcde":
            self.report(host, anchors=[BLUE])
        refused = 1
        self.assertEqual(4, len(self.told(self.blue)))
        refused = 100  # An outage is not tried once for each host.
        self.assertEqual([], self.told(self.blue))
        self.assertEqual(5 + 3, len(tried))
        self.assertEqual(
            {"host": 4, "broadcast": 0, "dropped": 6}, self.agents.counts
        )

    def test_all_are_told_when_sql_cannot_say_who(self):
        observed.agent_anchors.drop(self.database.engine)
        self.assertEqual([None], self.told(self.blue))

    def test_a_new_anchor_brings_only_recent_changes(self):
        def missed(*anchors):
            report = Report(
                host="node1", version="1", interval=10, anchors=list(anchors)
            )
            found = recipients.missed(self.database, report)
            return [each.network_id for each in found]

        self.assertEqual([], self.statements(missed))
        self.assertEqual([self.blue.id], missed(BLUE))
        self.assertEqual([self.red.id], missed(KEPT_PREFIX + self.red.id))
        anchor = metadata_port.host_anchor("node1", "green")
        green = self.put(base.network(anchors=[anchor]))
        self.assertEqual([green.id], missed(metadata_port.SERVING_ANCHOR))
        self.patch(recipients, "RECENT", -60)
        self.assertEqual([], missed(BLUE))
