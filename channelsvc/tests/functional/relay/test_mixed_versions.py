"""A relay beside an agent, or another relay, that knows more or less."""

import json

from channelsvc.host import codec, framing
from channelsvc.relay.api import messages
from channelsvc.tests.functional.relay import harness
from channelsvc.tests.functional.relay.harness import TCP, UDP, echoes

KNOWS_NO_PORT_IDS = """
from channelsvc.relay.api import capabilities
capabilities.OURS -= {"Binding.port_ids"}
"""

# Adds a key to whatever a condition picks, but only in a handover.
HANDS_OVER_MORE = """
from channelsvc.host import codec
from channelsvc.relay.supervisor import handover
plain, hand_over = codec._plain, handover.hand_over
def more(record):
    return {**plain(record), "future": 1} if %s else plain(record)
def patched(*arguments):
    codec._plain = more
    return hand_over(*arguments)
handover.hand_over = patched
"""


class MixedVersionsTest(harness.RelayTestCase):
    def serve_two(self, **options):
        """Open a connection and a flow on "closed" and on "kept"."""
        self.relay = self.start(**options)
        backend = self.echo_backend()
        self.guests, self.socks = {}, {}
        for name in ("closed", "kept"):
            network = self.network()
            network.id = name
            (guest,) = network.guests
            port_ids = (guest.port_id,) if name == "closed" else None
            self.serve(network, backend, port_ids=port_ids)
            self.guests[name] = guest
            self.socks[name] = [self.dial(guest, kind) for kind in (TCP, UDP)]
            self.assertTrue(all(map(echoes, self.socks[name])))

    def replace_relay(self, **options):
        self.start(**options)
        self.assertEqual(0, self.relay.wait(30))

    def assert_only_one_is_closed(self, term):
        self.assertRaises(
            ConnectionResetError, self.socks["closed"][0].recv, 1
        )
        self.assertRaises(
            ConnectionRefusedError, echoes, self.socks["closed"][1]
        )
        self.assertRaises(
            ConnectionRefusedError, self.dial, self.guests["closed"]
        )
        self.assertTrue(all(map(echoes, self.socks["kept"])))
        self.assertEqual(
            ["kept"], [b.id for b in self.client.state().bindings]
        )
        self.assertEqual({"kept"}, set(self.client.counters().bindings))
        self.assertIn(
            f"Closed closed: the relay cannot enforce {term!r}",
            self.relay_log.read_text(),
        )

    def test_a_newer_agents_restriction_closes_only_its_binding(self):
        self.serve_two()
        binding = messages.Binding("closed", "channel", "closed")
        message = json.loads(
            codec.encode(messages.RelayUpdate(bindings=(binding,)))
        )
        message["body"]["bindings"][0]["hours"] = [9, 17]
        body = json.dumps(message).encode()
        peer = self.control_socket()

        peer.socket.sendall(
            framing.HEADER.pack(framing.VERSION, 0, len(body)) + body
        )

        answer, _ = peer.receive(messages.UpdateApplied)
        self.assertEqual({"closed": "Binding.hours"}, answer.closed)
        self.assert_only_one_is_closed("Binding.hours")

    def test_an_older_successor_is_not_given_what_it_cannot_enforce(self):
        self.serve_two()
        self.replace_relay(patch=KNOWS_NO_PORT_IDS)
        self.assert_only_one_is_closed("Binding.port_ids")

    def test_a_newer_predecessors_restriction_closes_its_binding(self):
        self.serve_two(
            patch=HANDS_OVER_MORE % "getattr(record, 'port_ids', 0)"
        )
        self.replace_relay()
        self.assert_only_one_is_closed("Binding.future")

    def test_a_session_that_cannot_be_restored_is_reset(self):
        picked = "hasattr(record, 'mac') and 'closed' in record.tag"
        self.serve_two(patch=HANDS_OVER_MORE % picked)
        self.replace_relay()
        self.assertRaises(
            ConnectionResetError, self.socks["closed"][0].recv, 1
        )
        self.assertTrue(echoes(self.dial(self.guests["closed"])))
        self.assertTrue(all(map(echoes, self.socks["kept"])))
