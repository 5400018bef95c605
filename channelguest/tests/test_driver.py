"""The driver under stock oslo.messaging, against a scripted bridge."""

from concurrent import futures
import contextlib
import os
import queue
import socket

import fixtures
from oslo_config import cfg
import oslo_messaging
import testtools

from channelguest import address, framing

PATIENCE = 60


class Connection:
    """The bridge's end."""

    def __init__(self, sock):
        sock.settimeout(PATIENCE)
        self.socket = sock
        self._lines = sock.makefile("rb")

    def close(self):
        self._lines.close()
        self.socket.close()

    def send(self, kind, **fields):
        self.socket.sendall(framing.encode({"type": kind, **fields}))

    def expect(self, kind):
        decoder = framing.Decoder(2**20)
        decoder.feed(self._lines.readline())
        frame = decoder.take()
        assert frame and frame["type"] == kind, frame
        return frame

    def welcome(self, patience=PATIENCE, **more):
        nonce = self.expect("hello")["nonce"]
        self.send(
            "welcome", nonce=nonce, max_bytes=4096, patience=patience, **more
        )
        return self.expect("listen")["active"]

    def deliver(self, key, method="note", topic="agent", call=False):
        message = {"method": method, "args": {"value": key}}
        self.send(
            "deliver",
            id=key,
            topic=topic,
            call=call,
            message=message,
            context={},
        )


class Endpoint:
    def __init__(self):
        self.noted = queue.Queue()

    def note(self, context, value):
        self.noted.put(value)

    def loop(self, context, value):
        result = []
        result.append(result)
        return result


class Driver(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.useFixture(fixtures.Timeout(180, gentle=True))
        self.useFixture(fixtures.FakeLogger())
        # Longer than the address of a unix socket can be.
        directory = os.path.join(
            self.useFixture(fixtures.TempDir()).path, "a b" * 40
        )
        os.mkdir(directory)
        self.url = f"channel://{directory}/bridge"
        self.listener = socket.socket(socket.AF_UNIX)
        self.addCleanup(self.listener.close)
        with contextlib.chdir(directory):
            self.listener.bind("bridge")
        self.listener.listen()
        self.listener.settimeout(PATIENCE)
        self.pool = futures.ThreadPoolExecutor(1)
        self.addCleanup(self.pool.shutdown)

    def transport(self):
        made = oslo_messaging.get_rpc_transport(cfg.CONF, self.url)
        self.addCleanup(made.cleanup)
        return made

    def serve(self, topic="agent"):
        endpoint = Endpoint()
        target = oslo_messaging.Target(topic=topic, server="guest")
        self.server = oslo_messaging.get_rpc_server(
            self.transport(), target, [endpoint]
        )
        self.server.start(override_pool_size=1)
        self.addCleanup(self.server.wait)
        self.addCleanup(self.server.stop)
        return endpoint

    def cast(self, value=None, **options):
        client = oslo_messaging.get_rpc_client(
            self.transport(), oslo_messaging.Target(topic="up"), **options
        )
        return self.pool.submit(client.cast, {}, "note", value=value)

    def call(self, **options):
        client = oslo_messaging.get_rpc_client(
            self.transport(), oslo_messaging.Target(topic="up"), **options
        )
        return self.pool.submit(client.call, {}, "note")

    def accept(self):
        connection = Connection(self.listener.accept()[0])
        self.addCleanup(connection.close)
        return connection

    def session(self, **options):
        bridge = self.accept()
        bridge.welcome(**options)
        return bridge

    def assert_noted(self, endpoint, *values):
        for value in values:
            self.assertEqual(value, endpoint.noted.get(timeout=PATIENCE))

    def test_a_message_that_comes_again_runs_once(self):
        endpoint = self.serve()
        bridge = self.session()
        bridge.deliver("1")
        self.assertFalse(bridge.expect("receipt")["repeat"])
        bridge.close()
        bridge = self.session()
        bridge.deliver("1")
        bridge.deliver("2")
        self.assertTrue(bridge.expect("receipt")["repeat"])
        self.assert_noted(endpoint, "1", "2")

    def test_what_a_port_held_for_an_earlier_process_is_ignored(self):
        endpoint = self.serve()
        bridge = self.accept()
        bridge.send("welcome", nonce="old", max_bytes=1, patience=1)
        bridge.deliver("stale")
        bridge.expect("hello")
        bridge.send("reset")
        self.assertTrue(bridge.welcome())
        bridge.deliver("fresh")
        self.assert_noted(endpoint, "fresh")

    def test_nothing_is_taken_after_a_gap(self):
        endpoint = self.serve()
        bridge = self.session()
        bridge.socket.sendall(b'\xff00000000{"type":"del')
        bridge.deliver("2")
        bridge.welcome()
        bridge.deliver("1")
        bridge.deliver("2")
        self.assert_noted(endpoint, "1", "2")

    def test_a_silent_bridge_is_dialled_again(self):
        self.serve()
        self.session(patience=0.05)
        bridge = self.session()
        bridge.send("ping")
        bridge.expect("pong")

    def test_servers_share_a_link_and_a_stopped_one_takes_nothing(self):
        first, second = self.serve("first"), self.serve("second")
        bridge = self.session()
        bridge.deliver("2", topic="second")
        self.assert_noted(second, "2")
        self.server.stop()
        bridge.deliver("1", topic="second")
        self.assert_noted(first, "1")

    def test_the_last_server_to_stop_tells_the_bridge(self):
        self.serve()
        bridge = self.session()
        self.server.stop()
        self.assertFalse(bridge.expect("listen")["active"])
        bridge.deliver("1")
        bridge.send("ping")
        bridge.expect("pong")

    def test_a_result_that_cannot_be_sent_fails_its_call(self):
        self.serve()
        bridge = self.session()
        bridge.deliver("1", "loop", call=True)
        bridge.expect("receipt")
        self.assertIn("cannot be sent", bridge.expect("failure")["text"])

    def test_a_cast_is_sent_again_until_the_broker_has_it(self):
        self.useFixture(
            fixtures.MonkeyPatch("channelguest.link._BUSY_PAUSE", 0.01)
        )
        cast = self.cast()
        bridge = self.session()
        frame = bridge.expect("cast")
        bridge.close()
        bridge = self.session()
        self.assertEqual(frame, bridge.expect("cast"))
        bridge.send("busy", id=frame["id"])
        self.assertEqual(frame, bridge.expect("cast"))
        self.assertFalse(cast.done())
        bridge.send("sent", id=frame["id"])
        self.assertIsNone(cast.result())

    def test_a_cast_that_is_too_large_is_refused_in_the_guest(self):
        cast = self.cast("x" * 5000)
        self.session()
        self.assertIn("takes at most 4096", str(cast.exception()))

    def test_a_cast_with_few_retries_gives_up_with_the_cause(self):
        self.useFixture(
            fixtures.MonkeyPatch("channelguest.driver.ATTEMPT_SECONDS", 0)
        )
        self.url += "-absent"
        error = self.cast(retry=0).exception()
        self.assertIsInstance(error, oslo_messaging.MessageDeliveryFailure)
        self.assertIn("bridge-absent: there is no bridge", str(error))

    def test_a_forked_child_opens_a_link_of_its_own(self):
        client = oslo_messaging.get_rpc_client(
            self.transport(), oslo_messaging.Target(topic="up"), retry=3
        )
        self.serve()
        parents = self.session()
        if not (child := os.fork()):
            try:
                client.cast({}, "note")
                os._exit(0)
            finally:
                os._exit(1)
        childs = self.accept()
        self.assertFalse(childs.welcome())
        childs.send("sent", id=childs.expect("cast")["id"])
        self.assertEqual(0, os.waitpid(child, 0)[1])
        parents.send("ping")
        parents.expect("pong")

    def test_a_call_fails_at_once_on_a_bridge_that_would_ignore_it(self):
        answer = self.call()
        self.session()
        error = answer.exception(PATIENCE)
        self.assertIsInstance(error, oslo_messaging.MessageDeliveryFailure)
        self.assertIn("too old", str(error))

    def test_a_call_times_out_without_the_bridges_help(self):
        answer = self.call(call_monitor_timeout=1)
        bridge = self.session(takes_calls=True)
        self.assertEqual(1, bridge.expect("call")["heartbeat"])
        error = answer.exception(PATIENCE)
        self.assertIsInstance(error, oslo_messaging.MessagingTimeout)
        self.assertIn("heartbeats have stopped", str(error))
        error = self.call(timeout=0.1).exception(PATIENCE)
        self.assertIn("no answer in 0.1 s", str(error))


class Addresses(testtools.TestCase):
    def parse(self, text):
        url = oslo_messaging.TransportURL.parse(cfg.ConfigOpts(), text)
        return address.from_url(url)

    def test_urls(self):
        for text, expected in [
            ("channel:///dev/virtio-ports/a.b", "/dev/virtio-ports/a.b"),
            ("channel:////run/a%20b", "/run/a b"),
            ("channel://192.0.2.1:5671/", "192.0.2.1 port 5671"),
            ("channel://192.0.2.1:5671", "192.0.2.1 port 5671"),
            ("channel://[fe80::1%25eth0]:1/", "fe80::1%eth0 port 1"),
        ]:
            self.assertEqual(expected, str(self.parse(text)))

    def test_wrong_urls_say_what_is_right(self):
        for text in [
            "channel://",
            "channel://dev/virtio-ports/a",
            "channel://192.0.2.1/",
            "channel://192.0.2.1:70000/",
            "channel://user:password@192.0.2.1:1/",
            "channel://192.0.2.1:1,192.0.2.2:1/",
            "channel:///a?option=1",
        ]:
            error = self.assertRaises(
                oslo_messaging.InvalidTransportURL, self.parse, text
            )
            self.assertIn("channel:///PATH", str(error))
