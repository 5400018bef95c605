"""A setting that the agent or the relay is too old to enforce."""

from channelsvc.model.observed.identity import Caller
from channelsvc.relay.api import capabilities, client
from channelsvc.tests.functional.agent import harness

UNKNOWN_TO_THE_RELAY = {
    "Binding.port_ids",
    "Channel.balance=source",
    "Network.callers.instance_id",
}


class MixedVersionsTest(harness.AgentTestCase):
    def setUp(self):
        super().setUp()
        known = capabilities.OURS - UNKNOWN_TO_THE_RELAY
        self.patch(
            client,
            "UnsupportedFilter",
            lambda _: capabilities.UnsupportedFilter(known),
        )
        self.network, other = self.make_network(), self.make_network()
        self.guest = self.network.add_guest("10.0.0.10")
        self.neighbour = other.add_guest("10.0.0.10")
        self.start_agent()
        self.bind(self.channel(), other)
        self.offered = self.channel()
        self.binding = self.bind(self.offered, self.network)

    def assert_closes(self, cause, change, undo):
        closed, kept = self.connect(self.guest), self.connect(self.neighbour)
        self.ask(closed)
        self.ask(kept)
        change()
        self.assertEqual(cause, self.await_state(self.binding, "failed").cause)
        self.assertRaises(ConnectionResetError, closed.recv, 1)
        self.assertRaises(ConnectionRefusedError, self.guest.connect, 1688)
        self.assertEqual(self.neighbour.port_id, self.ask(kept))
        undo()
        self.await_state(self.binding)
        self.assert_served(self.guest)
        self.assertNotIn("refused", self.log.output)

    def test_a_network_that_the_agent_cannot_read(self):
        field = f'"id":"{self.network.id}"'

        def send(fields):
            self.conductor.rewrite = lambda text: text.replace(field, fields)
            self.describe(self.network)

        self.assert_closes(
            "agent_too_old",
            lambda: send(f'{field},"quarantined":true'),
            lambda: send(field),
        )

    def test_a_binding_that_the_relay_cannot_enforce(self):
        narrow = self.binding.model_copy(
            update={"port_ids": [self.guest.port_id]}
        )
        self.assert_closes(
            "relay_too_old",
            lambda: self.describe(self.network, bindings=[narrow]),
            lambda: self.describe(self.network, bindings=[self.binding]),
        )

    def test_callers_that_the_relay_cannot_enforce(self):
        callers = [Caller(prefix="10.0.0.10/32", instance_id=harness.new_id())]
        self.assert_closes(
            "relay_too_old",
            lambda: self.describe(self.network, callers=callers),
            lambda: self.describe(self.network),
        )

    def test_a_channel_that_the_relay_cannot_enforce(self):
        def send(**fields):
            self.conductor.channels[self.offered.id] = self.offered.model_copy(
                update=fields
            )
            self.describe(self.network)

        self.assert_closes(
            "relay_too_old",
            lambda: send(revision=2, balance="source"),
            lambda: send(revision=3),
        )
