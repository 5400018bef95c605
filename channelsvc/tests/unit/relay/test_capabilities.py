"""Settings that one side of a conversation does not know."""

import dataclasses
import json
import os
import threading

from channelsvc.host import codec, framing, unix_socket
from channelsvc.relay.api import capabilities, messages, snapshot
from channelsvc.relay.api.capabilities import UnsupportedFilter
from channelsvc.relay.api.client import RelayClient
from channelsvc.relay.api.messages import (
    Binding,
    Caller,
    Channel,
    Network,
    RelayUpdate,
)
from channelsvc.tests import base

UPDATE = RelayUpdate(
    (Channel("c1", "tcp"), Channel("c2", "udp")),
    (Network("n1", (Caller("10.0.0.1"),)), Network("n2")),
    (
        Binding("b11", "c1", "n1", port_ids=()),
        Binding("b12", "c1", "n2"),
        Binding("b21", "c2", "n1"),
        Binding("b22", "c2", "n2"),
    ),
)


def received(message, path, value):
    """Return a message as it is read with one more key, or another value."""
    envelope = json.loads(codec.encode(message))
    part = envelope["body"]
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    return codec.decode(json.dumps(envelope).encode(), [type(message)])


def session(tag, descriptors):
    rest = ("::1", 1, "::1", 0, 0, False, None, (), None, None)
    return snapshot.Session(tag, descriptors, *rest)


class FilterTest(base.TestCase):
    def test_a_released_relay_gets_a_network_without_its_owner(self):
        update = RelayUpdate(networks=(Network("n", project_id="p"),))
        self.assertEqual(update, UnsupportedFilter().update(update))
        self.assertEqual(
            RelayUpdate(networks=(Network("n"),)),
            UnsupportedFilter(None).update(update),
        )

    def test_a_released_relay_is_spared_listings_and_holders(self):
        listing = messages.Listing("name", "", "tcp")
        strict, holder = Caller("10.0.0.1"), Caller("10.0.0.1", holder=True)
        update = RelayUpdate(
            (
                Channel("c1", "tcp", listing=listing),
                Channel("c2", "tcp", identity="holder"),
            ),
            (Network("n", (strict, holder)),),
        )
        self.assertEqual(
            RelayUpdate(
                (Channel("c1", "tcp"),),
                (Network("n", (strict,)),),
                removed_channels=("c2",),
            ),
            UnsupportedFilter(None).update(update),
        )

    def assert_closes(self, expected, term, update, terms=capabilities.OURS):
        supported = UnsupportedFilter(terms)
        result = supported.update(update)
        self.assertEqual(dict.fromkeys(expected, term), supported.closed)
        for name in ("channels", "networks", "bindings"):
            records = getattr(UPDATE, name)
            self.assertEqual(
                tuple(each for each in records if each.id not in expected),
                getattr(result, name),
            )
            self.assertEqual(
                tuple(each.id for each in records if each.id in expected),
                getattr(result, f"removed_{name}"),
            )

    def test_the_reader_closes_what_has_an_unknown_field_or_value(self):
        for path, value, term, closed in [
            (("bindings", 0, "names"), [], "Binding.names", "b11"),
            (("bindings", 1, "off"), False, "Binding.off", "b12"),
            (
                ("channels", 0, "limits", "x"),
                0,
                "Channel.limits.x",
                "c1 b11 b12",
            ),
            (
                ("channels", 1, "require"),
                "tpm",
                "Channel.require=tpm",
                "c2 b21 b22",
            ),
            (
                ("networks", 0, "callers", 0, "vlan"),
                7,
                "Network.callers.vlan",
                "n1 b11 b21",
            ),
            (("bindings", 0, "names"), None, None, ""),
        ]:
            update = received(UPDATE, path, value)
            self.assert_closes(closed.split(), term, update)

    def test_the_sender_closes_what_the_relay_does_not_list(self):
        for term, closed in {
            "Binding.port_ids": "b11",
            "Channel.protocol=udp": "c2 b21 b22",
            "Network.callers.prefix": "n1 b11 b21",
            "Binding.source_cidrs": "",
            "Channel.protocol=http": "",
        }.items():
            terms = capabilities.OURS - {term}
            self.assert_closes(closed.split(), term, UPDATE, terms)

    def test_an_update_with_an_unknown_part_is_refused(self):
        error = self.assertRaises(
            codec.Malformed, received, UPDATE, ["revoked"], ["b11"]
        )
        self.assertIn("Change.revoked", str(error))

    def test_a_handover_drops_the_sockets_of_what_is_closed(self):
        supported = UnsupportedFilter()
        supported.handover(received(UPDATE, ("channels", 0, "x"), 1), [])
        closed, kept = (messages.Listener(b, b) for b in ("b11", "b22"))
        self.assertEqual(
            (messages.AddListeners((kept,)), [11]),
            supported.handover(
                messages.AddListeners((closed, kept)), [10, 11]
            ),
        )
        sessions = (session("b11", 2), session("b22", 1), session("b22", 2))
        batch = received(snapshot.Sessions(sessions), ("sessions", 1, "x"), 1)
        self.assertEqual(
            (snapshot.Sessions(sessions[2:]), [23, 24]),
            supported.handover(batch, [20, 21, 22, 23, 24]),
        )


class ReleasedTest(base.TestCase):
    def test_all_that_was_released_is_still_known(self):
        self.assertEqual(set(), capabilities.RELEASED - capabilities.OURS)

    def test_no_new_setting_is_in_use_by_default(self):
        """Otherwise an older relay would have to close every binding."""
        channel = Channel(
            "c",
            "tcp",
            backends=(messages.Backend("::1"),),
            health_check=messages.HealthCheck("tcp"),
        )
        half = snapshot.HalfStream("reading", b"", 0, False)
        for message in (
            dataclasses.replace(UPDATE, channels=(channel,)),
            messages.AddListeners((messages.Listener("t", "b"),)),
            snapshot.Sessions(
                (dataclasses.replace(session("t", 2), sides=(half, half)),)
            ),
        ):
            used = capabilities.OURS.intersection(codec.terms_used(message))
            self.assertEqual(set(), used - capabilities.RELEASED)

    def test_the_release_checks_health_without_the_backends_names(self):
        def update(hosts):
            check = messages.HealthCheck("http", hosts=hosts)
            return RelayUpdate((Channel("c", "tcp", health_check=check),))

        named = update(("a.example",))
        self.assertEqual(update(None), UnsupportedFilter(None).update(named))
        self.assertEqual(named, UnsupportedFilter().update(named))

    def test_a_relay_that_lists_nothing_is_sent_only_released_settings(self):
        released = capabilities.RELEASED - {"Binding.port_ids"}
        self.patch(capabilities, "RELEASED", released)
        state_path, requests = self.temp_dir(), []
        os.mkdir(f"{state_path}/relay")
        server = unix_socket.listen(f"{state_path}/relay/control.sock", 0o600)
        self.addCleanup(server.close)

        def answer_as_released():
            with server.accept()[0] as calls, server.accept()[0] as events:
                for sock in (events, calls):
                    peer = framing.FramedSocket(sock, 30)
                    requests.append(
                        peer.receive(messages.Subscribe, RelayUpdate)[0]
                    )
                    peer.send(framing.Done())

        threading.Thread(target=answer_as_released, daemon=True).start()
        client = RelayClient(state_path)
        self.addCleanup(client.close)

        self.assertEqual({"b11": "Binding.port_ids"}, client.apply(UPDATE))
        self.assertEqual(UPDATE.bindings[1:], requests[1].bindings)
        self.assertEqual(("b11",), requests[1].removed_bindings)
