"""A guest that breaks the protocol harms only itself."""

from concurrent import futures
import dataclasses
import json
import os
import pwd
import random
import socket

from oslo_messaging import RemoteError

from channelguest import framing
from channelsvc.bridge import protocol
from channelsvc.bridge.guests import links
from channelsvc.host import proxy_v2
from channelsvc.host.framing import FramedSocket
from channelsvc.host.paths import Directory
from channelsvc.relay.worker.admission.policy import Identity
from channelsvc.tests.integration.guest_rpc import harness


class Case(harness.BridgeTestCase):
    def setUp(self):
        super().setUp()
        self.pool = futures.ThreadPoolExecutor(4)
        self.addCleanup(self.pool.shutdown, wait=False)
        self.neighbour = self.add_guest()
        self.boot(self.neighbour)

    def call(self, guest, method="echo", **options):
        return self.pool.submit(self.to(guest, **options).call, {}, method)

    def assert_neighbour_is_served(self):
        self.assertEqual(1, self.to(self.neighbour).call({}, "echo", value=1))


class Forgery(Case):
    def test_a_guest_cannot_answer_another_guests_call(self):
        victim, guest = self.add_guest(), self.add_guest()
        honest, raw = self.dial(victim).greet(), self.dial(guest).greet()
        call = self.call(victim)
        frame = honest.take()
        self.assertNotIn("reply_", json.dumps(frame))
        raw.send("receipt", id=frame["id"])
        raw.send("reply", id=frame["id"], result="forged")
        harness.until(
            lambda: self.faults(guest) == {"unexpected": 2}, "two faults"
        )
        honest.send("reply", id=frame["id"], result="true")
        self.assertEqual("true", call.result())

    def test_a_guest_cannot_choose_what_the_caller_raises(self):
        guest = self.add_guest()
        raw = self.dial(guest).greet()
        trusting = self.connect_bus(allowed_remote_exmods=["os", "subprocess"])
        chosen = {"module": "builtins", "class": "OSError", "args": [2, "x"]}
        failure = {"name": "OSError", "text": "%s %(x)s", "traceback": []}
        for kind, fields in [
            ("failure", failure | chosen),
            ("failure", failure | {"name": "os.error", "module": "os"}),
            ("failure", failure | {"text": 1}),
            ("failure", failure | {"traceback": [1]}),
        ]:
            call = self.call(guest, transport=trusting)
            raw.send(kind, id=raw.take()["id"], **fields)
            self.assertIs(RemoteError, type(call.exception()))
        # A heartbeat that was not asked for raises AttributeError in oslo.
        call = self.call(guest)
        key = raw.take()["id"]
        raw.send("heartbeat", id=key)
        raw.send("reply", id=key, result=1, failure=json.dumps(chosen))
        self.assertEqual(1, call.result())

    def test_envelope_keys_from_a_guest_are_dropped(self):
        topic = f"{self.topic}-up"
        service = self.start_service(topic)
        guest = self.add_guest(guest_casts={topic: ("*",)})
        raw = self.dial(guest).greet()
        message = {"method": "note", "args": {"value": 1}}
        extra = {"_context_is_admin": True, "_timeout": 9, "_reply_q": "q"}
        for _ in range(2):  # The receiver drops a resent message.
            raw.send(
                "cast",
                id="1",
                topic=topic,
                context={},
                message=message | extra,
            )
            raw.expect("sent")
        raw.send("cast", id="2", topic=topic, context={}, message=message)
        self.await_notes(service, [1, 1])
        self.assertEqual(service.contexts[1], service.contexts[0])


class Sockets(harness.BridgeTestCase):
    OPTIONS = "relay_user = daemon"

    def dial_as(self, user, name):
        directory = Directory(str(self.bridge.directory / "bridge"))
        self.addCleanup(directory.close)
        os.seteuid(pwd.getpwnam(user).pw_uid)
        try:
            sock = directory.connect(name, harness.TIMEOUT)
        finally:
            os.seteuid(0)
        self.addCleanup(sock.close)
        return sock

    def greet_as(self, user, guest, instance_id):
        identity = Identity("", "", instance_id)
        fields = proxy_v2.for_backend(
            guest.channel_id, guest.network_id, identity
        )
        end = bytes(4), 1
        sock = self.dial_as(user, protocol.GUESTS_SOCKET)
        sock.sendall(proxy_v2.build(end, end, False, fields))
        harness.RawGuest(sock).greet()

    def test_only_the_agent_and_the_relay_are_believed(self):
        guest = harness.make_guest(self.exchange, self.topic, "network")
        guest = dataclasses.replace(guest, network_id="net")
        self.bridge.serve(guest)
        self.greet_as("daemon", guest, guest.instance_id)
        for user, instance_id in [
            ("nobody", guest.instance_id),
            ("daemon", "another"),
            ("daemon", ""),
        ]:
            self.assertRaises(
                ConnectionError, self.greet_as, user, guest, instance_id
            )
        for user in ("nobody", "daemon"):
            peer = FramedSocket(
                self.dial_as(user, protocol.CONTROL_SOCKET), 60
            )
            self.assertRaises(
                ConnectionError, peer.call, protocol.GetState(), protocol.State
            )


class Limits(Case):
    OPTIONS = "max_message_bytes = 65536\nmax_message_depth = 8"

    def test_replies_past_a_limit_fail_their_call(self):
        client = self.to(self.neighbour)
        error = self.assertRaises(
            RemoteError, client.call, {}, "repeat", text="x", times=70_000
        )
        self.assertIn("the bridge takes at most 65536", error.value)
        fits = json.loads("[" * 7 + "]" * 7)
        self.assertEqual(fits, client.call({}, "echo", value=fits))
        self.assert_undelivered(
            self.assertRaises(
                RemoteError, client.call, {}, "echo", value=[fits]
            ),
            "more than 8 levels",
        )

    def test_garbage_and_half_frames_are_skipped(self):
        guest = self.add_guest()
        raw = self.dial(guest).greet()
        call = self.call(guest)
        key = raw.take()["id"]
        reply = framing.encode({"type": "reply", "id": key, "result": "half"})
        raw.socket.sendall(random.Random(0).randbytes(300_000))
        raw.send("reply", id=key, result="x" * 70_000)
        raw.send("cast", id=[], topic={}, message=1)
        raw.send("cast", id="1", topic={}, message=1)
        raw.send("hello", nonce=None)
        raw.socket.sendall(reply[:-5])
        self.assert_neighbour_is_served()
        raw.send("reply", id=key, result="whole")
        self.assertEqual("whole", call.result())
        self.assertEqual(
            {"damaged", "malformed", "unexpected"}, set(self.faults(guest))
        )

    def test_a_flood_is_slowed_to_the_guests_rate(self):
        guest = self.add_guest(rate=1, guest_casts={"nobody": ("*",)})
        raw = self.dial(guest).greet()
        message = {"method": "note", "args": {}}
        # Unchecked, it would take seconds; at its rate, a quarter of an hour.
        cast = {
            "type": "cast",
            "topic": "nobody",
            "context": {},
            "message": message,
        }
        raw.socket.sendall(
            b"".join(
                framing.encode(cast | {"id": str(n)}) for n in range(1000)
            )
        )
        harness.until(lambda: self.messages(guest).get("guest_cast"), "one")
        for _ in range(20):
            self.assert_neighbour_is_served()
        self.assertLess(self.messages(guest)["guest_cast"], 100)

    def test_a_guest_that_stops_reading_delays_no_other(self):
        guest = self.add_guest()
        raw = self.dial(guest).greet()
        for _ in range(40):
            self.to(guest).cast({}, "note", value="x" * 50_000)
        raw.expect("deliver")
        for _ in range(20):
            self.assert_neighbour_is_served()
        # The neighbour did not have to wait for the guest to be dropped.
        self.assertEqual({}, self.faults(guest))

    def test_connections_are_limited(self):
        guest = self.add_guest()
        for _ in range(links.MAX_SESSIONS):
            self.dial(guest).greet(listen=False)
        self.assertRaises(ConnectionError, self.dial(guest).greet)
        self.assert_neighbour_is_served()


class Silence(Case):
    OPTIONS = "guest_timeout = 5"

    def test_a_guest_that_never_reads_loses_its_link_and_no_casts(self):
        guest = self.add_guest()
        self.dial(guest).greet()
        values = [f"{number}" * 50_000 for number in range(40)]
        for value in values:
            self.to(guest).cast({}, "note", value=value)
        harness.until(lambda: self.faults(guest).get("timeout"), "a time-out")
        self.await_notes(self.boot(guest).endpoint, values)

    def test_a_serial_port_outlives_the_agents_behind_it(self):
        """The host sees no close when an agent behind QEMU dies."""
        guest = self.add_guest("virtio_serial")
        ours, theirs = socket.socketpair()
        self.addCleanup(theirs.close)
        raw = harness.RawGuest(theirs)
        raw.send("listen", active=True)
        theirs.sendall(b'\xff00000000{"type":"rep')
        with ours, self.bridge.client() as client:
            client.attach(guest.key, ours.fileno())
        raw.expect("reset")
        self.assertFalse(self.bridge.state().guests[guest.key].listening)

        raw.greet()
        call = self.call(guest)
        raw.take()
        raw.greet()
        self.assert_undelivered(call.exception(), "began a new session")

        call = self.call(guest)
        raw.take()
        self.assert_undelivered(call.exception(), "not answered for 5 s")
        raw.expect("reset")

        raw.greet()
        call = self.call(guest)
        raw.send("reply", id=raw.take()["id"], result="back")
        self.assertEqual("back", call.result())
