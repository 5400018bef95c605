"""Other services' exchanges and queues stay theirs, whoever starts first."""

import json

import oslo_messaging

from channelsvc import audit
from channelsvc.conductor.service import Conductor
from channelsvc.rpc import transport
from channelsvc.tests.integration.broker import base
from channelsvc.tests.integration.guest_rpc import agent, harness
from channelsvc.tests.unit.conductor import cloud_base

TOPIC = "channelsvc_notifications"


class BesideQuorumQueues(base.BrokerTestCase, cloud_base.CloudTestCase):
    #: The queue options of this service, and of the others.
    OURS, THEIRS = "", harness.QUORUM

    def start_conductor(self, own_url=None):
        url = (own_url or self.url) + self.OURS
        bus = transport.connect(self.conf, url)
        self.conf.set_override("transport_url", url)
        self.conf.set_override("poll_interval", 3600, "inventory")
        self.conf.set_override("notification_topic", TOPIC, "inventory")
        self.blue = self.cloud.add_network()
        service = Conductor(self.conf, bus)
        service.start()
        self.addCleanup(service.stop)
        base.until(lambda: self.stored(self.blue), "the first poll")

    def announce_a_port(self):
        port = self.cloud.add_port(self.blue)
        notifier = self.stock_notifier("neutron", TOPIC, self.THEIRS)
        notifier.info({}, "port.create.end", {"port": port})
        base.until(
            lambda: port["id"] in [p.id for p in self.stored(self.blue).ports],
            "the announced port",
        )

    def test_the_conductor_starts_before_neutron(self):
        self.start_conductor()
        self.await_log("the broker has no exchange neutron")
        self.assertEqual([], self.on_broker("neutron", f"{TOPIC}.info"))
        self.stock_server("neutron", self.THEIRS)
        self.await_log(f"has not declared the queue {TOPIC}.info")
        self.announce_a_port()

    def test_neutron_starts_first_and_later_loses_its_queue(self):
        self.stock_server("neutron", self.THEIRS)
        self.stock_notifier("neutron", TOPIC, self.THEIRS).info({}, "a", {})
        # As after the guide's move to a virtual host of our own.
        self.conf.set_override(
            "notification_transport_url", self.url, "inventory"
        )
        self.start_conductor(self.broker.create_vhost(f"{self.vhost}-own"))
        with self.channel() as channel:
            junk = channel.prepare_message(b"{", content_type="text/plain")
            channel.basic_publish(junk, "", f"{TOPIC}.info")
            self.await_log("that is no notification")
            self.announce_a_port()
            channel.queue_delete(f"{TOPIC}.info")
        self.await_log(f"has not declared the queue {TOPIC}.info")
        self.announce_a_port()

    def audit(self, *names, **options):
        transport.connect(self.conf, self.url)  # Adds the options.
        self.conf.set_override("transport_url", self.url + self.OURS)
        oslo_messaging.get_notification_transport(self.conf)
        group = "oslo_messaging_notifications"
        for name, value in {"driver": ["messagingv2"], **options}.items():
            self.conf.set_override(name, value, group)
        trail = audit.Audit(self.conf)
        self.addCleanup(trail.flush)
        trail.send(audit.Event(name, {}) for name in names)

    def take_events(self, queue, count):
        def take():
            with self.channel() as channel:
                return channel.basic_get(queue, no_ack=True)

        bodies = [base.until(take, "an event").body for _ in range(count)]
        return [
            json.loads(json.loads(body)["oslo.message"])["event_type"]
            for body in bodies
        ]

    def test_audit_events_wait_for_the_shared_queue(self):
        self.audit("first", "second")
        self.await_log("declares the queue notifications.info")
        self.assertEqual([], self.on_broker("openstack", "notifications.info"))
        nova = self.stock_notifier("nova", "notifications", self.THEIRS)
        nova.info({}, "theirs", {})
        events = self.take_events("notifications.info", 3)
        events.remove("theirs")
        self.assertEqual(["first", "second"], events)
        self.stock_server("openstack", self.THEIRS)

    def test_audit_events_reach_a_listeners_pool(self):
        class Endpoint(list):
            def info(self, context, publisher, event_type, payload, metadata):
                self.append(event_type)

        bus = oslo_messaging.get_notification_transport(
            agent.configuration(), self.url + self.THEIRS
        )
        heard = Endpoint()
        listener = oslo_messaging.get_notification_listener(
            bus,
            [oslo_messaging.Target("openstack", "notifications")],
            [heard],
            pool="billing",
        )
        listener.start()
        self.addCleanup(lambda: (listener.stop(), listener.wait()))
        self.audit("first")
        base.until(lambda: heard == ["first"], "the event")

    def test_audit_events_under_our_own_names_need_no_listener(self):
        transport.connect(self.conf, self.url)
        self.conf.set_override("control_exchange", "channelsvc")
        self.audit("first", topics=["channelsvc_audit"])
        queue = "channelsvc_audit.info"
        base.until(lambda: queue in self.on_broker("x", queue), "the queue")
        self.assertEqual(["first"], self.take_events(queue, 1))


class BesideClassicQueues(BesideQuorumQueues):
    OURS, THEIRS = harness.QUORUM, ""


class Bridge(base.BrokerTestCase):
    def start_bridge(self, query):
        self.bridge = harness.Bridge(
            self.temp_dir(), self.url + query, "trove"
        )
        self.addCleanup(self.bridge.process.kill)
        self.bridge.start()
        self.guest = harness.make_guest(
            "trove", "guestagent", guest_casts={"events.info": ("*",)}
        )
        with self.bridge.client() as client:
            client.apply(harness.protocol.BridgeUpdate((self.guest,)))

    def await_state(self, name):
        base.until(
            lambda: getattr(self.bridge.state().guests[self.guest.key], name),
            name,
        )

    def start_first(self, ours, theirs):
        self.start_bridge(ours)
        self.await_state("awaits_exchange")
        self.assertIn("no exchange trove", self.bridge.process.log_tail())
        queue = f"guestagent.{self.guest.instance_id}"
        self.assertEqual([], self.on_broker("trove", queue))
        self.stock_server("trove", theirs)

    def test_a_classic_bridge_says_what_differs_from_a_quorum_service(self):
        self.start_first("", harness.QUORUM)
        self.await_state("refused")
        self.assertIn(
            "inequivalent arg 'durable' for exchange 'trove'",
            self.bridge.process.log_tail(),
        )
        self.assertEqual([], self.on_broker("guestagent_fanout", "none"))

    def test_a_quorum_bridge_serves_a_classic_service_on_its_terms(self):
        self.start_first(harness.QUORUM, "")
        self.bridge.serve(self.guest)
        self.assertIn("trove is transient", self.bridge.process.log_tail())
        booted = agent.Agent(self.bridge.url(self.guest))
        self.addCleanup(booted.stop)
        bus = oslo_messaging.get_rpc_transport(agent.configuration(), self.url)
        self.addCleanup(bus.cleanup)
        target = oslo_messaging.Target("trove", "guestagent", fanout=True)
        oslo_messaging.get_rpc_client(bus, target).cast({}, "note", value=1)
        base.until(lambda: booted.endpoint.noted == [1], "the fanout cast")

    def test_a_guests_notification_waits_for_its_queue(self):
        self.stock_server("trove", harness.QUORUM)
        # As durable as the service's, so only the queue could differ.
        self.start_bridge("?amqp_durable_queues=true")
        self.bridge.serve(self.guest)
        raw = harness.BridgeTestCase.dial(self, self.guest).greet(listen=False)

        def notify():
            raw.send(
                "notify",
                id="1",
                topic="events.info",
                context={},
                message={
                    "event_type": "a",
                    "publisher_id": "guest",
                    "payload": {},
                },
            )
            return raw.expect("sent", "busy", "refused")["type"]

        self.assertEqual("busy", notify())
        self.assertEqual([], self.on_broker("x", "events.info"))
        theirs = self.stock_notifier("trove", "events", harness.QUORUM)
        theirs.info({}, "theirs", {})
        self.assertEqual("sent", notify())
