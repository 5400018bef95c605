"""Narrowing a delegation, whatever becomes of the agent meanwhile."""

import pathlib

from channelsvc.model.intent.kinds import Backend
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.relay.api import capabilities, client
from channelsvc.sandbox import backends
from channelsvc.tests import remote_backends
from channelsvc.tests.functional.agent import harness

LOST, KEPT = remote_backends.ADDRESS, "192.0.2.3"


class DelegationTest(harness.AgentTestCase):
    def setUp(self):
        super().setUp()
        self.remote = self.useFixture(remote_backends.RemoteBackends(KEPT))
        self.network = self.make_network()
        self.guest = self.network.add_guest("10.0.0.10")

    def offer(self, protocol, port, backend_port):
        channel = ChannelPlan(
            id=harness.new_id(),
            revision=1,
            protocol=protocol,
            ports=[port],
            backends=[Backend(host=LOST, port=backend_port)],
            proxy_protocol=protocol != "http",
            allowed_cidrs=[f"{LOST}/32"],
        )
        self.conductor.channels[channel.id] = channel
        return self.bind(channel, self.network)

    def offer_lines(self, port):
        backend = self.remote.start(backends.tcp_backend)
        binding = self.offer("tcp", port, backend.port)
        held = self.connect(self.guest, port)
        self.ask(held)
        return binding, held

    def delegate(self, binding, *addresses):
        before = self.conductor.channels[binding.channel_id]
        self.conductor.channels[before.id] = before.model_copy(
            update={
                "revision": before.revision + 1,
                "allowed_cidrs": [f"{each}/32" for each in addresses],
            }
        )
        self.describe(self.network)

    def restart(self, kept):
        self.conductor.reports = {}
        self.start_agent()
        self.await_state(kept)

    def test_a_new_agent_needs_no_saved_plan_to_end_connections(self):
        self.start_agent()
        narrowed, cut = self.offer_lines(1688)
        widened, kept = self.offer_lines(1689)
        server = self.remote.listen()
        web = self.offer("http", 8082, server.getsockname()[1])
        download = self.connect(self.guest, 8082)
        download.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        self.addCleanup(server.accept()[0].close)
        self.agent.stop()

        pathlib.Path(self.saved_plan()).write_text("damaged")
        self.delegate(narrowed, KEPT)
        self.delegate(web, KEPT)
        self.delegate(widened, LOST, KEPT)
        self.restart(widened)
        self.assertRaises(ConnectionResetError, cut.recv, 1)
        self.assertRaises(ConnectionResetError, download.recv, 1)
        self.assertEqual(self.guest.port_id, self.ask(kept))

        # It may have been led to the address that was added.
        self.delegate(widened, LOST)
        self.assertRaises(ConnectionResetError, kept.recv, 1)
        self.await_served(self.guest, 1689)

    def test_the_saved_plan_stands_in_for_the_first_releases_relay(self):
        self.patch(
            client,
            "UnsupportedFilter",
            lambda _: capabilities.UnsupportedFilter(None),
        )
        self.start_agent()
        narrowed, cut = self.offer_lines(1688)
        same, kept = self.offer_lines(1689)
        self.agent.stop()

        self.delegate(narrowed, KEPT)
        self.restart(same)
        self.assertRaises(ConnectionResetError, cut.recv, 1)
        self.assertEqual(self.guest.port_id, self.ask(kept))
