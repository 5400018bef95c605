"""Stock oslo.messaging at both ends."""

import dataclasses
import datetime

import oslo_messaging
from oslo_messaging import RemoteError

from channelsvc.bridge import protocol
from channelsvc.tests.integration.guest_rpc import agent, harness


class Notifications:
    def __init__(self):
        self.noted = []

    def info(self, context, publisher_id, event_type, payload, metadata):
        self.noted.append((context, publisher_id, event_type, payload))


class ToTheGuest(harness.BridgeTestCase):
    def test_calls_versions_namespaces_and_exceptions(self):
        guest = self.add_guest()
        self.boot(guest)
        client = self.to(guest)
        value = {"text": "snow \u2603\n\xff", "list": [1, 2.5, None]}
        self.assertEqual(value, client.call({}, "echo", value=value))
        self.assertIsNone(client.call({}, "echo"))
        large = "x" * 900_000
        self.assertEqual(large, client.call({}, "echo", value=large))
        self.assertEqual(
            1, client.prepare(version="1.2").call({}, "echo", value=1)
        )
        backups = client.prepare(namespace="backups", version="2.0")
        self.assertEqual({"backups": 1}, backups.call({}, "echo", value=1))
        for prepared, method, name in [
            (client.prepare(version="1.4"), "echo", "UnsupportedVersion"),
            (client, "missing", "NoSuchMethod"),
            (client, "fail", "KeyError"),
        ]:
            error = self.assertRaises(RemoteError, prepared.call, {}, method)
            self.assertEqual(name, error.exc_type)
        self.assertIn("no such volume", error.value)
        self.assertIn("in fail", "".join(error.traceback))

    def test_heartbeats_keep_a_long_call_alive(self):
        guest = self.add_guest()
        self.boot(guest)
        self.to(guest).call({}, "echo")
        monitored = self.to(guest).prepare(call_monitor_timeout=6)
        self.assertEqual("done", monitored.call({}, "linger", seconds=8))

    def test_fanout_reaches_each_guest_and_a_cast_only_its_own(self):
        guests = [self.add_guest() for _ in range(3)]
        endpoints = [self.boot(each).endpoint for each in guests]
        self.caller().cast({}, "note", value="for any one server")
        self.caller(fanout=True).cast({}, "note", value="all")
        for guest, endpoint in zip(guests, endpoints, strict=True):
            self.await_notes(endpoint, ["all"])
            self.to(guest).cast({}, "note", value=guest.instance_id)
        for guest, endpoint in zip(guests, endpoints, strict=True):
            self.await_notes(endpoint, ["all", guest.instance_id])

    def test_only_listed_methods_pass_and_a_change_applies_at_once(self):
        guest = self.add_guest(casts=("echo",), calls=("notes",))
        self.boot(guest)
        client = self.to(guest)
        client.cast({}, "note", value="refused")
        self.assert_undelivered(
            self.assertRaises(RemoteError, client.call, {}, "echo"),
            "'echo' is not in the channel's rpc.calls; the method did not run",
        )
        self.assertEqual({"method_to_guest": 2}, self.faults(guest))
        wider = protocol.Policy(casts=("note",), calls=("notes",))
        self.bridge.serve(dataclasses.replace(guest, policy=wider))
        client.cast({}, "note", value="passed")
        self.assertEqual(["passed"], client.call({}, "notes"))

    def test_context_is_an_allow_list(self):
        context = {"request_id": "r", "user": "u", "auth_token": "secret"}
        for keys, expected in [
            ((), []),
            (("user",), ["user"]),
            (("*",), ["request_id", "user"]),
            (("auth_token",), ["auth_token"]),
        ]:
            guest = self.add_guest(context_keys=keys)
            self.boot(guest)
            self.assertEqual(
                {key: context[key] for key in expected},
                self.to(guest).call(context, "show_context"),
            )

    def test_compressed_messages_are_read(self):
        guest = self.add_guest()
        self.boot(guest)
        self.url += "?kombu_compression=gzip"
        client = self.to(guest, transport=self.connect_bus())
        self.assertEqual("packed", client.call({}, "echo", value="packed"))

    def test_a_pipe_carries_casts_and_nothing_back(self):
        guest = self.add_guest("pipe", guest_casts={"up": ("*",)})
        client = self.to(guest)
        values = [*range(40), "x" * 300_000, "last"]
        for value in values:
            client.cast({}, "note", value=value)
        booted = self.boot(guest)
        self.await_notes(booted.endpoint, values)
        self.assert_undelivered(
            self.assertRaises(RemoteError, client.call, {}, "echo"),
            "behind a pipe",
        )
        error = self.assertRaises(
            oslo_messaging.MessageDeliveryFailure,
            booted.client("up").cast,
            {},
            "note",
        )
        self.assertIn("to the guest only", str(error))

    def test_two_connections_serve_any_number_of_guests(self):
        guests = [self.add_guest() for _ in range(12)]
        for guest in guests:
            self.dial(guest).greet()
        self.caller(fanout=True).cast({}, "note")
        harness.until(
            lambda: all(
                each.listening for each in self.bridge.state().guests.values()
            ),
            "the guests to listen",
        )
        listed = self.broker.control("list_connections", "client_properties")
        self.assertEqual(2, listed.count(f":{self.bridge.process.pid}:"))


class FromTheGuest(harness.BridgeTestCase):
    def test_a_cast_is_stamped_and_its_context_filtered(self):
        topic = f"{self.topic}-conductor"
        service = self.start_service(topic)
        guest = self.add_guest(
            guest_casts={topic: ("note",)},
            context_keys=("*", "request_id", "channel_project_id"),
        )
        forged = {
            "request_id": "r",
            "is_admin": True,
            "channel_instance_id": "another",
            "channel_project_id": "admin",
        }
        moment = datetime.datetime(2030, 1, 2, 3, 4, 5)
        self.boot(guest).client(topic).cast(forged, "note", value=moment)
        self.await_notes(service, ["2030-01-02T03:04:05.000000"])
        self.assertEqual(
            {
                "request_id": "r",
                "channel_id": guest.channel_id,
                "channel_instance_id": guest.instance_id,
                "client_timeout": None,
            },
            service.contexts[0],
        )

    def test_nothing_outside_the_list_is_published(self):
        topic = f"{self.topic}-conductor"
        service = self.start_service(topic)
        other = self.start_service(f"{topic}2")
        guest = self.add_guest(guest_casts={topic: ("note",)})
        booted = self.boot(guest)
        client = booted.client(topic)
        for send, method, text in [
            (booted.client(f"{topic}2").cast, "note", "not in the channel's"),
            (client.prepare(server="one").cast, "note", "not in the channel"),
            (client.cast, "linger", "'linger' is not listed"),
            (client.prepare(fanout=True).cast, "note", "cannot fan out"),
            (client.call, "note", "not in the channel's rpc.guest_calls"),
        ]:
            error = self.assertRaises(
                oslo_messaging.MessageDeliveryFailure, send, {}, method
            )
            self.assertIn(text, str(error))
        client.prepare(exchange="nova").cast({}, "note", value="allowed")
        self.await_notes(service, ["allowed"])
        self.assertEqual([], other.noted)
        self.assertFalse(service.entered.is_set())

    def test_notifications_reach_a_listener_and_share_the_link(self):
        guest = self.add_guest(guest_casts={f"{self.topic}.info": ("a.end",)})
        self.boot(guest)
        received = Notifications()
        bus = oslo_messaging.get_notification_transport(
            agent.configuration(), self.url
        )
        self.addCleanup(bus.cleanup)
        listener = oslo_messaging.get_notification_listener(
            bus, [oslo_messaging.Target(self.exchange, self.topic)], [received]
        )
        listener.start(override_pool_size=1)
        self.addCleanup(lambda: (listener.stop(), listener.wait()))
        transport = oslo_messaging.get_notification_transport(
            agent.configuration(), self.bridge.url(guest)
        )
        self.addCleanup(transport.cleanup)
        for driver in ("messaging", "messagingv2"):
            notifier = oslo_messaging.Notifier(
                transport, "guest", driver, topics=[self.topic]
            )
            notifier.info({}, "a.start", {})
            notifier.error({}, "a.end", {})
            notifier.info({}, "a.end", {"by": driver})
        harness.until(lambda: len(received.noted) >= 2, "the notifications")
        self.assertEqual(
            [
                ("guest", "a.end", {"by": "messaging"}),
                ("guest", "a.end", {"by": "messagingv2"}),
            ],
            [each[1:] for each in received.noted],
        )
        self.assertEqual(
            guest.instance_id, received.noted[0][0]["channel_instance_id"]
        )
        self.assertEqual(
            {"topic_from_guest": 2, "method_from_guest": 2}, self.faults(guest)
        )
