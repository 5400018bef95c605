"""The messages that one bind causes, counted in the broker's queues."""

import functools
import json
import time

from channelsvc.db import recipients
from channelsvc.db.observed import networks
from channelsvc.rpc import agent, transport
from channelsvc.tests.integration.broker import base
from channelsvc.tests.integration.guest_rpc import harness
from channelsvc.tests.unit.conductor.base import network


class Case:
    QUERY = ""

    def test_only_the_networks_living_hosts_get_a_message(self):
        bus = transport.connect(self.make_conf(), self.url + self.QUERY)
        self.addCleanup(bus.cleanup)
        blue = self.put(network())
        hosts = {
            "one": (blue.anchors, 0),
            "two": (blue.anchors, 0),
            "elsewhere": (["namespace:red"], 0),
            "dead": (blue.anchors, 2 * recipients.TOLD_FOR),
        }
        servers = [agent.hint_server(bus, x, lambda _: None) for x in hosts]
        for server in servers:
            server.start()
        for server in servers:
            server.stop()
        for server in servers:
            server.wait()  # Its queue stays, as a stopped agent's does.
        for host, (anchors, silence) in hosts.items():
            self.clock.now = time.time() - silence
            self.report(host, full=True, anchors=anchors)
        self.clock.now = time.time()
        self.report("queueless", full=True, anchors=blue.anchors)

        client = agent.AgentClient(
            bus, functools.partial(recipients.route, self.database)
        )
        client.notify(
            self.database.write(lambda x: networks.bump(x, [blue.id]))
        )
        client.flush()
        self.assertEqual(
            {"host": 3, "broadcast": 0, "dropped": 0}, client.counts
        )
        self.assertEqual(
            {"one": [blue.id], "two": [blue.id], "elsewhere": [], "dead": []},
            {host: self.queued(host) for host in hosts},
        )

    def queued(self, host):
        found = []
        with self.channel() as channel:
            while message := channel.basic_get(f"{agent.TOPIC}.{host}"):
                cast = json.loads(json.loads(message.body)["oslo.message"])
                changes = json.loads(cast["args"]["hint"])["changes"]
                found += [each["network_id"] for each in changes]
        return found


class ClassicQueues(Case, base.BrokerTestCase):
    pass


class QuorumQueues(Case, base.BrokerTestCase):
    STRICT = True
    QUERY = harness.QUORUM
