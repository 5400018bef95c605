"""The API on a real broker, and without it."""

import json

import kombu

from channelsvc.api.server import Server
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import api, base, servers


class BusTest(api.Calls, base.SealedTestCase):
    TIMEOUT = 600

    def received(self):
        with kombu.Connection(
            self.broker.url.replace("rabbit", "amqp")
        ) as bus:
            channel = bus.channel()
            channel.queue_declare("notifications.info", auto_delete=False)
            message = channel.basic_get("notifications.info", no_ack=True)
        return message and json.loads(json.loads(message.body)["oslo.message"])

    def test_writes_go_on_without_it_and_are_notified_when_it_returns(self):
        self.broker = self.useFixture(servers.RabbitMQ())
        service = self.useFixture(api.Api())
        conf = service.conf
        conf.set_override("transport_url", self.broker.url)
        conf.set_override(
            "driver", ["messagingv2"], "oslo_messaging_notifications"
        )
        bus = transport.connect(conf)
        self.addCleanup(bus.cleanup)
        server = Server(conf, bus)
        server.start()
        self.addCleanup(server.stop)
        self.url = server.url
        network = api.Network(id=api.new_id(), project_id="alice")
        service.publish(network)

        self.broker.stop()
        channel = self.channel()
        binding = self.bind(channel, network.id)
        unknown = self.binding_body(channel, api.new_id())
        self.refused(503, "try again", "POST", "/bindings", unknown)
        self.broker.start()

        first, second = (
            waiting.until(self.received, "a notification", 120)
            for _ in range(2)
        )
        self.assertEqual("channel.channel.create", first["event_type"])
        self.assertEqual(binding["id"], second["payload"]["binding"]["id"])
        self.assertEqual("alice", second["_context_user"])
        self.assertIsNone(second.get("_context_auth_token"))
