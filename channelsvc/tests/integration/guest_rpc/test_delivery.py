"""What survives a late guest, a killed bridge and a restarted broker."""

from concurrent import futures
import os
import signal

import kombu
from oslo_messaging import RemoteError

from channelsvc.bridge import protocol
from channelsvc.bridge.bus.base import WINDOW
from channelsvc.tests.integration.guest_rpc import agent, harness


class Saboteur(agent.Endpoint):
    """Kills the bridge while it is busy delivering."""

    def __init__(self, process):
        super().__init__()
        self._process = process

    def note(self, context, value=None):
        super().note(context, value)
        if value == 20:
            os.kill(self._process.pid, signal.SIGKILL)


class Case(harness.BridgeTestCase):
    def in_background(self, function, *arguments, **keywords):
        pool = futures.ThreadPoolExecutor(1)
        self.addCleanup(pool.shutdown, wait=False)
        return pool.submit(function, *arguments, **keywords)

    def cast(self, guest, values):
        for value in values:
            self.to(guest).cast({}, "note", value=value)


class Durable(Case):
    QUERY = "?amqp_durable_queues=true"

    def test_no_cast_is_lost_or_repeated_across_kills_and_a_restart(self):
        process = self.bridge.process
        served = []
        for link in ("unix", "pipe"):
            guest = self.add_guest(link)
            self.cast(guest, range(400))
            endpoint = Saboteur(process)
            self.boot(guest, endpoint=endpoint)
            harness.until(lambda: not process.pid, "the bridge's death")
            self.cast(guest, range(400, 450))
            self.bridge.start()
            served.append((guest, endpoint))
        self.await_notes(endpoint, range(450))
        late = self.add_guest()
        self.cast(late, range(450))
        self.broker.stop()
        served.append((late, self.boot(late).endpoint))
        self.broker.start()
        for guest, endpoint in served:
            self.cast(guest, [450])
            self.await_notes(endpoint, range(451))

    def test_casts_with_no_receipt_come_back_first_and_in_order(self):
        guest = self.add_guest()
        self.cast(guest, range(3 * WINDOW))
        raw = self.dial(guest).greet()
        raw.take()
        for _ in range(WINDOW):
            raw.expect("deliver")
        raw.socket.close()
        self.await_notes(self.boot(guest).endpoint, range(1, 3 * WINDOW))


class Quorum(Durable):
    QUERY = harness.QUORUM

    def test_a_stock_server_accepts_the_queues_as_its_own(self):
        guest = self.add_guest(topic=self.topic)
        self.caller().cast({}, "note", value="kept")
        self.await_notes(self.start_service(self.topic), ["kept"])
        listed = self.broker.control("list_queues", "name", "type")
        kinds = dict(line.split() for line in listed.splitlines())
        fanout = f"{self.topic}_fanout_{guest.instance_id.replace('-', '')}"
        for name in (f"{self.topic}.{guest.instance_id}", fanout):
            self.assertEqual("quorum", kinds[name])


class Calls(Case):
    def lingering(self):
        """Return a guest, its agent, and a call that it is working on."""
        guest = self.add_guest(guest_casts={f"{self.topic}-up": ("note",)})
        booted = self.boot(guest, workers=2)
        call = self.in_background(self.to(guest).call, {}, "linger")
        harness.until(lambda: self.messages(guest).get("call"), "the call")
        return guest, booted, call

    def assert_fails(self, call, text):
        error = self.assertRaises(RemoteError, call.result)
        self.assert_undelivered(error, f"{text}; the method may or may not")

    def test_a_call_fails_when_the_bridge_is_killed(self):
        guest, _, call = self.lingering()
        self.bridge.process.kill()
        self.bridge.start()
        self.assert_fails(call, "the bridge restarted")
        self.assertEqual(1, self.to(guest).call({}, "echo", value=1))

    def test_a_call_fails_when_the_bridge_is_stopped(self):
        _, _, call = self.lingering()
        self.bridge.process.stop()
        self.assert_fails(call, "the bridge was stopped")

    def test_a_call_fails_when_its_guest_is_unbound(self):
        guest, _, call = self.lingering()
        with self.bridge.client() as client:
            client.apply(protocol.BridgeUpdate(removed=(guest.key,)))
        self.assert_fails(call, "no longer served on this host")

    def test_a_call_fails_when_its_guest_dies(self):
        guest = self.add_guest()
        raw = self.dial(guest).greet()
        call = self.in_background(self.to(guest).call, {}, "echo")
        raw.take()
        raw.socket.close()
        self.assert_fails(call, "the link to the guest was lost")

    def test_a_reply_and_a_cast_outlast_the_broker(self):
        guest, booted, call = self.lingering()
        self.broker.kill()
        booted.endpoint.proceed.set()
        client = booted.client(f"{self.topic}-up")
        cast = self.in_background(client.cast, {}, "note", value=1)
        harness.until(lambda: self.messages(guest).get("reply"), "the reply")
        self.assertFalse(cast.done())
        self.broker.start()
        self.declare_exchange()
        self.assertEqual("done", call.result())
        cast.result()
        self.assertEqual(1, self.messages(guest)["guest_cast"])
        # These queues were transient, so the bridge has had to make them anew.
        harness.until(
            lambda: self.bridge.state().guests[guest.key].queued, "the queues"
        )
        self.assertEqual(2, self.to(guest).call({}, "echo", value=2))

    def test_a_deleted_queue_is_made_again(self):
        guest = self.add_guest()
        self.boot(guest)
        self.to(guest).call({}, "echo")
        name = f"{self.topic}.{guest.instance_id}"
        self.broker.control("delete_queue", name)
        harness.until(
            lambda: (
                f"{name}\t1"
                in self.broker.control("list_queues", "name", "consumers")
            ),
            "a new consumer",
        )
        self.assertEqual(1, self.to(guest).call({}, "echo", value=1))

    def test_a_queue_that_the_broker_refuses_harms_no_other_guest(self):
        clash = harness.make_guest(self.exchange, self.topic)
        with kombu.Connection(
            self.broker.url.replace("rabbit", "amqp")
        ) as raw:
            raw.channel().queue_declare(
                f"{self.topic}.{clash.instance_id}", durable=True
            )
        guest = self.add_guest()
        self.boot(guest)
        with self.bridge.client() as client:
            client.apply(protocol.BridgeUpdate((clash,)))
        harness.until(
            lambda: self.bridge.state().guests[clash.key].refused, "a refusal"
        )
        self.assertEqual(1, self.to(guest).call({}, "echo", value=1))
