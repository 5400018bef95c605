"""Two real agents and relays under a real conductor, on OVN's topology."""

import pathlib

from channelsvc.agent.service import Agent
from channelsvc.conductor.service import Conductor
from channelsvc.db import targets
from channelsvc.host.ticket import Result
from channelsvc.model.intent.kinds import Backend
from channelsvc.relay.api.client import RelayClient
from channelsvc.rpc import transport
from channelsvc.sandbox import topology, waiting
from channelsvc.standalone.settings import write_yaml
from channelsvc.tests import base, tunnels
from channelsvc.tests.functional.agent import harness
from channelsvc.tests.unit.conductor.base import DatabaseTestCase


class TwoHostsTest(DatabaseTestCase, base.SealedTestCase):
    OPTIONS = {"tunnel_host": "127.0.0.1", "tunnel_port": 0}

    agent_conf = harness.AgentTestCase.agent_conf
    _end_data_plane = harness.AgentTestCase._end_data_plane

    def setUp(self):
        super().setUp()
        self.blue = self.make_network("blue", "alice", with_site=False)
        # Both agents see it, but only a guest's own host may dial from it.
        self.blue.site = topology.Namespace(f"ovnmeta-{self.blue.id}")
        self.blue.create_site()
        self.red = self.make_network("red", "bob")
        self.server = self.blue.add_guest("10.0.0.10")
        self.caller = self.red.add_guest("10.0.0.10")
        tunnels.serve(self, self.server)
        self.path = self.conf.state_path + "/inventory.yaml"
        self.place("node1")
        self.conf.set_override("driver", "static", "inventory")
        self.conf.set_override("file", self.path, "inventory")
        self.bus = transport.connect(self.conf, "kombu+memory:///")
        self.conductor = Conductor(self.conf, self.bus)
        self.conductor.start()
        self.addCleanup(self.conductor.stop)
        self.ssh = self.add_channel(
            protocol="tcp", direction="inbound", ports=[22], backends=[]
        )
        self.bind(self.blue.id, self.ssh)
        published = self.add_channel(
            project_id="alice",
            protocol="tcp",
            ports=[5432],
            backends=[Backend(port_id=self.server.port_id, port=22)],
        )
        self.bind(self.red.id, published, project_id="bob")
        self.confs = {x: self.agent_conf(x) for x in ("node1", "node2")}
        self.confs["node2"].set_override("enabled", False, "metrics")

    def place(self, host):
        blue = self.blue.inventory()
        blue["ports"][0]["host"] = host
        inventory = {"networks": [blue, self.red.inventory()]}
        write_yaml(pathlib.Path(self.path), inventory)

    def start_agent(self, host):
        agent = Agent(self.confs[host], self.bus)
        agent.start()
        self.addCleanup(agent.stop)
        self.assertTrue(agent.wait_reported(60))
        return agent

    def routes(self):
        with self.database.reading() as connection:
            [target] = targets.of_channel(connection, self.ssh)
            return targets.routes(connection, self.database.keys, target, 22)

    def await_route(self, host):
        return waiting.until(
            lambda: (
                [x.host for x in self.routes()] == [host] and self.routes()
            ),
            f"a route through {host}",
        )[0]

    def dial(self, route):
        result, sock = tunnels.open_tunnel(
            self, route, route.key, route.target
        )
        self.assertEqual(Result.OK, result)
        self.assertEqual(self.server.name, tunnels.greeting(sock)[0])
        return sock

    def call_backend(self):
        def answered():
            connection = self.caller.connect(5432)
            self.addCleanup(connection.close)
            self.assertEqual(self.server.name, tunnels.greeting(connection)[0])
            return connection

        return waiting.until(answered, "the backend")

    def test_a_moved_port_is_reached_through_its_new_host_with_agents_down(
        self,
    ):
        # The caller's listener belongs to the agent that starts first.
        second = self.start_agent("node2")
        first = self.start_agent("node1")
        old = self.await_route("node1")
        self.dial(old)
        through_old_host = self.call_backend()

        relay = RelayClient(self.confs["node1"].state_path, 20)
        self.addCleanup(relay.close)
        first.stop()
        relay.close_tunnel_listener()
        self.place("node2")
        new = self.await_route("node2")
        held = [through_old_host, self.dial(new), self.call_backend()]
        result, _ = tunnels.open_tunnel(self, new, old.key, old.target)
        self.assertEqual(Result.BAD_TICKET, result)

        second.stop()
        self.conductor.stop()
        for connection in *held, self.dial(new), self.call_backend():
            self.assertEqual(self.server.name, tunnels.greeting(connection)[0])
