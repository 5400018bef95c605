"""The messages between agent and relay, and the checking of changes."""

import contextlib
import json
import os
import socket

from channelsvc.host import codec, framing
from channelsvc.relay.api import messages
from channelsvc.relay.api.messages import (
    Backend,
    Binding,
    Caller,
    Channel,
    Network,
    RelayUpdate,
)
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.settings import Settings
from channelsvc.relay.supervisor.control import ControlServer, RefreshQueue
from channelsvc.relay.supervisor.desired_state import DesiredState
from channelsvc.relay.supervisor.instance import Instance
from channelsvc.relay.supervisor.worker_pool import WorkerPool
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.context import WorkerConfig
from channelsvc.tests import base

CHANNEL = Channel("c", "tcp", (1,), (Backend("::1", 2),))
NETWORK = Network("n", (Caller("10.0.0.0/24", "p"),))
BINDING = Binding("b", "c", "n", ("port",))
EVERYTHING = RelayUpdate((CHANNEL,), (NETWORK,), (BINDING,))


class CodecTest(base.TestCase):
    def decode(self, **body):
        data = json.dumps({"type": "Holdings", "body": body}).encode()
        return codec.decode(data, [messages.RelayState])

    def test_a_report_from_a_newer_or_older_peer_is_understood(self):
        state = self.decode(pid=1, colour="red")
        self.assertEqual(messages.RelayState(1), state)

    def test_wrong_types_and_missing_fields_are_refused(self):
        for body in ({}, {"pid": "1"}, {"pid": True}):
            self.assertRaises(codec.Malformed, self.decode, **body)


class FramingTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.near, self.far = (
            framing.FramedSocket(s, 10) for s in socket.socketpair()
        )
        self.addCleanup(self.near.close)
        self.addCleanup(self.far.close)

    def test_descriptors_stay_with_their_message(self):
        self.near.send(EVERYTHING)
        with open(self.write_file("text")) as file:
            self.near.send(framing.Done(), [file.fileno()])
        self.assertEqual((EVERYTHING, []), self.far.receive(RelayUpdate))
        _, (descriptor,) = self.far.receive(framing.Done)
        self.addCleanup(os.close, descriptor)
        self.assertEqual(b"text", os.read(descriptor, 10))

    def test_another_version_or_a_huge_message_breaks_the_link(self):
        for header, words in [
            ((2, 0, 0), "speaks 2"),
            ((1, 0, 2**31), "many"),
        ]:
            self.near.socket.send(framing.HEADER.pack(*header))
            error = self.assertRaises(
                framing.ConnectionBroken, self.far.receive, RelayUpdate
            )
            self.assertIn(words, str(error))


class DesiredStateTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.desired = DesiredState()
        self.desired.commit(self.desired.resolve(EVERYTHING))

    def test_saying_it_again_or_removing_nothing_is_no_work(self):
        for update in (EVERYTHING, RelayUpdate(removed_bindings=("absent",))):
            self.assertEqual(RelayUpdate(), self.desired.resolve(update))

    def test_a_removal_takes_its_dependants(self):
        self.desired.add_listener(messages.Listener("tag", "b"), os.dup(2))
        resolved = self.desired.resolve(RelayUpdate(removed_channels=("c",)))
        self.assertEqual(
            (("b",), ("tag",)),
            (resolved.removed_bindings, resolved.removed_listeners),
        )
        self.desired.commit(resolved)
        self.assertEqual({}, self.desired.listeners)

    def test_a_replaced_binding_is_removed_whole(self):
        wider = RelayUpdate(bindings=(Binding("b", "c", "n"),))
        for update in (wider, RelayUpdate(removed_bindings=("b",))):
            self.desired.commit(self.desired.resolve(update))
        resolved = self.desired.resolve(RelayUpdate(removed_networks=("n",)))
        self.assertEqual((), resolved.removed_bindings)

    def test_a_replay_builds_the_same(self):
        copy = DesiredState()
        for update, _ in self.desired.replay(["n"]):
            copy.commit(copy.resolve(update))
        self.assertEqual(RelayUpdate(), copy.resolve(EVERYTHING))

    def test_wrong_changes_are_rejected(self):
        def channel(**settings):
            return RelayUpdate((Channel("d", "tcp", **settings),))

        def caller(*fields, **more):
            return RelayUpdate((), (Network("n", (Caller(*fields, **more),)),))

        def target(*fields, **more):
            targets = (messages.Target(*fields, **more),)
            binding = Binding("b", "c", "n", targets=targets)
            return RelayUpdate(bindings=(binding,))

        tunnelled = Backend("::1", port_id="p", network_id="n")
        for words, update in [
            ("not an IP", channel(backends=(Backend("example.com"),))),
            ("out of range", channel(backends=(Backend("::1", 65536),))),
            ("not positive", channel(limits=messages.Limits(0))),
            (
                "path",
                channel(health_check=messages.HealthCheck("http", "up")),
            ),
            ("protocol", RelayUpdate((Channel("c", "udp"),))),
            (
                "direction",
                RelayUpdate((Channel("c", "tcp", direction="inbound"),)),
            ),
            (
                "no backends",
                channel(direction="inbound", backends=(tunnelled,)),
            ),
            ("not an id", channel(backends=(Backend("::1", port_id="p"),))),
            ("UDP", RelayUpdate((Channel("d", "udp", (), (tunnelled,)),))),
            ("not an IP", target("p", "example.com")),
            ("not a MAC", target("p", "::1", macs=("fa:16",))),
            ("not a CIDR", caller("10.0.0.0/33")),
            ("not an id", caller("10.0.0.1", "a|b")),
            ("not a MAC", caller("10.0.0.1", macs=("fa:16",))),
            ("needs channel", RelayUpdate(bindings=(Binding("x", "d", "n"),))),
            ("needs channel", RelayUpdate((), (), (BINDING,), ("c",))),
            (
                "changes its channel",
                RelayUpdate(
                    (Channel("d", "tcp"),), (), (Binding("b", "d", "n"),)
                ),
            ),
        ]:
            error = self.assertRaises(
                framing.Rejected, self.desired.resolve, update
            )
            self.assertIn(words, str(error))


class ControlTest(base.TestCase):
    def test_only_trusted_users_are_answered(self):
        for uids, answered in [({os.geteuid()}, True), (set(), False)]:
            with contextlib.ExitStack() as stack:
                loop = stack.enter_context(contextlib.closing(EventLoop()))
                server, agent = (
                    stack.enter_context(socket.socket(socket.AF_UNIX))
                    for _ in range(2)
                )
                server.bind("")
                server.listen()
                pool = WorkerPool(WorkerConfig(Settings(""), {}), loop, print)
                ControlServer(
                    loop, pool, RefreshQueue(loop), Instance(0, server), uids
                )
                agent.connect(server.getsockname())
                framing.FramedSocket(agent, 10).send(messages.GetState())
                while loop.run_once(0):
                    pass
                answer = b""
                with contextlib.suppress(ConnectionResetError):
                    answer = agent.recv(1000)
                self.assertEqual(answered, b"Holdings" in answer)
                agent.close()
                loop.run_once(0)

    def test_only_an_agent_that_asks_hears_of_abandoned_connections(self):
        loop = self.enterContext(contextlib.closing(EventLoop()))
        server = self.enterContext(socket.socket(socket.AF_UNIX))
        server.bind("")
        server.listen()
        pool = WorkerPool(WorkerConfig(Settings(""), {}), loop, print)
        queue = RefreshQueue(loop)
        ControlServer(loop, pool, queue, Instance(0, server), {os.geteuid()})
        events = messages.Abandoned(("a",)), messages.RefreshRequest("n", 0)
        for asks, first in (True, events[0]), (None, events[1]):
            with socket.socket(socket.AF_UNIX) as sock:
                sock.connect(server.getsockname())
                agent = framing.FramedSocket(sock, 10)
                agent.send(messages.Subscribe(asks))
                while loop.run_once(0):
                    pass
                agent.receive(messages.Subscribed)
                for event in events:
                    queue.add(event)
                self.assertEqual(first, agent.receive(*messages.EVENTS)[0])
            loop.run_once(0)


class AddressTest(base.TestCase):
    def test_a_syn_with_no_ethernet_header_has_no_mac(self):
        frame = bytes(6) + b"sender" + b"\x08\x00" + b"\x45" + bytes(39)
        self.assertEqual(b"sender", addresses.sender_mac(frame))
        for syn in (b"", frame[14:], frame[:14]):
            self.assertIsNone(addresses.sender_mac(syn))

    def test_stable_addresses_differ_by_network_and_guest(self):
        found = {
            addresses.stable(network, addresses.pack(address))
            for network in "ab"
            for address in ("10.0.0.1", "10.0.0.2", "fe80::1", "fd00::1")
        }
        self.assertEqual((8, 2), (len(found), len({a[:8] for a in found})))
