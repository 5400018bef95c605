"""A real bridge process on a real broker, with the test as its agent."""

import atexit
import contextlib
import functools
import os
import pathlib
import socket
import sys
import uuid

import oslo_messaging
from testtools import content, matchers

from channelguest import framing
from channelsvc.agent.guest_rpc.socket_dirs import SocketDirectories
from channelsvc.bridge import protocol
from channelsvc.bridge.client import BridgeClient
from channelsvc.model.intent import rpc
from channelsvc.sandbox import waiting
from channelsvc.tests import base, daemon, servers
from channelsvc.tests.integration.guest_rpc import agent

TIMEOUT = 120
QUORUM = "?rabbit_quorum_queue=true&rabbit_transient_quorum_queue=true"


@functools.cache
def shared_broker():
    """Return this process's broker, on ports that other tests leave free."""
    broker = servers.RabbitMQ(port=5772)
    broker.setUp()
    atexit.register(broker.cleanUp)
    return broker


def until(condition, what):
    return waiting.until(condition, what, TIMEOUT)


class Bridge:
    """``channelsvc-bridge``, and what an agent would do for it."""

    def __init__(self, directory, url, exchange, options=""):
        self.directory = pathlib.Path(directory)
        self.guests = {}
        self._folders = SocketDirectories(str(self.directory))
        config = self.directory / "bridge.conf"
        config.write_text(
            f"[DEFAULT]\nstate_path = {directory}\n"
            f"[bus:main]\ntransport_url = {url}\nexchanges = {exchange}\n"
            f"[bridge]\n{options}\n"
        )
        module = "channelsvc.cmd.bridge"
        self.process = daemon.Daemon(
            "bridge",
            [sys.executable, "-m", module, f"--config-file={config}"],
            self.directory,
            ready=lambda: self.state().buses["main"].connected,
        )

    def client(self):
        return contextlib.closing(BridgeClient(str(self.directory)))

    def state(self):
        with self.client() as client:
            return client.state()

    def start(self):
        self.process.start()
        self.serve(*self.guests.values())

    def serve(self, *guests):
        """Add or change guests, and wait until their queues exist."""
        with self.client() as client:
            client.apply(protocol.BridgeUpdate(guests))
            self.guests |= {guest.key: guest for guest in guests}
            until(
                lambda: all(x.queued for x in client.state().guests.values()),
                "the guests' queues",
            )
            held = client.state().guests
            for guest in guests:
                if guest.link in ("unix", "pipe") and (
                    not held[guest.key].attached
                ):
                    self.path(guest).parent.mkdir(exist_ok=True)
                    descriptor = self._folders.make(guest)
                    client.attach(guest.key, descriptor)
                    os.close(descriptor)

    def path(self, guest):
        name = rpc.link_name(guest.channel_id, guest.link)
        return self.directory / guest.instance_id / name

    def url(self, guest):
        return f"channel://{self.path(guest)}"


def make_guest(exchange, topic, link="unix", own_topic=False, **policy):
    instance_id = str(uuid.uuid4())
    return protocol.Guest(
        binding_id=str(uuid.uuid4()),
        channel_id=str(uuid.uuid4()),
        instance_id=instance_id,
        link=link,
        bus="main",
        exchange=exchange,
        topic=topic,
        policy=protocol.Policy(**{"casts": ("*",), "calls": ("*",)} | policy),
        servers=(instance_id,),
        owns_topic=own_topic,
    )


class RawGuest:
    """A guest that writes its own frames."""

    def __init__(self, sock):
        sock.settimeout(TIMEOUT)
        self.socket = sock
        self._decoder = framing.Decoder(framing.MAX_BYTES_TO_GUEST)

    def send(self, kind, **fields):
        self.socket.sendall(framing.encode({"type": kind, **fields}))

    def expect(self, *kinds):
        """Return the next frame of one of these kinds."""
        while True:
            while self._decoder.waiting:
                frame = self._decoder.take()
                if frame and frame["type"] in kinds:
                    return frame
            data = self.socket.recv(2**16)
            if not data:
                raise ConnectionError("the bridge hung up")
            self._decoder.feed(data)

    def greet(self, listen=True):
        self.send("hello", version=1, nonce=uuid.uuid4().hex)
        self.expect("welcome")
        self.send("listen", active=listen)
        return self

    def take(self):
        """Return the next message, having sent its receipt."""
        frame = self.expect("deliver")
        self.send("receipt", id=frame["id"], repeat=False)
        return frame


class BusTestCase(base.SealedTestCase):
    """Each test has an exchange and a topic of its own on one broker."""

    TIMEOUT = 600
    #: Overrides of [oslo_messaging_rabbit], for the bridge and its callers.
    QUERY = ""

    def setUp(self):
        super().setUp()
        self.broker = self.start_broker()
        self.exchange = f"x{uuid.uuid4().hex}"
        self.topic = f"t{uuid.uuid4().hex}"
        self.url = self.broker.url + self.QUERY
        self.transport = self.connect_bus()
        self.declare_exchange()

    def declare_exchange(self):
        """Do as the exchange's service does, for which the bridge waits."""
        self.caller(topic="nobody").cast({}, "note")

    def start_broker(self):
        broker = shared_broker()
        broker.start()
        return broker

    def connect_bus(self, **options):
        transport = oslo_messaging.get_rpc_transport(
            agent.configuration(), self.url, **options
        )
        self.addCleanup(transport.cleanup)
        return transport

    def caller(self, transport=None, serializer=None, **target):
        """Return a stock client on the broker."""
        target = {"exchange": self.exchange, "topic": self.topic} | target
        return oslo_messaging.get_rpc_client(
            transport or self.transport,
            oslo_messaging.Target(**target),
            timeout=TIMEOUT,
            serializer=serializer,
        )

    def start_agent(self, url, **options):
        started = agent.Agent(url, **options)
        self.addCleanup(started.stop)
        return started

    def start_service(self, topic, **options):
        """Start a stock server on the broker, for guests to cast to."""
        target = oslo_messaging.Target(self.exchange, topic, server="one")
        return self.start_agent(self.url, target=target, **options).endpoint

    def await_notes(self, endpoint, expected):
        until(lambda: len(endpoint.noted) >= len(expected), "the casts")
        self.assertEqual(list(expected), endpoint.noted)

    def assert_undelivered(self, error, text):
        self.assertIs(oslo_messaging.RemoteError, type(error))
        self.assertEqual("MessageDeliveryFailure", error.exc_type)
        self.assertIn(text, error.value)


class BridgeTestCase(BusTestCase):
    OPTIONS = ""

    def setUp(self):
        super().setUp()
        self.bridge = Bridge(
            self.temp_dir(), self.url, self.exchange, self.OPTIONS
        )
        self.addCleanup(self._stop_bridge)
        self.bridge.start()

    def _stop_bridge(self):
        self.bridge.process.stop()
        log = self.bridge.process.log.read_text()
        self.addDetail("bridge.log", content.text_content(log[-8000:]))
        self.expectThat(log.count("Traceback"), matchers.Equals(0))

    def add_guest(self, link="unix", topic=None, **policy):
        guest = make_guest(
            self.exchange, topic or self.topic, link, bool(topic), **policy
        )
        self.bridge.serve(guest)
        return guest

    def boot(self, guest, **options):
        """Start a stock agent in a guest."""
        return self.start_agent(self.bridge.url(guest), **options)

    def dial(self, guest):
        sock = socket.socket(socket.AF_UNIX)
        self.addCleanup(sock.close)
        with contextlib.chdir(self.bridge.path(guest).parent):
            sock.connect(self.bridge.path(guest).name)
        return RawGuest(sock)

    def to(self, guest, **options):
        return self.caller(server=guest.instance_id, **options)

    def faults(self, guest):
        return self.bridge.state().faults.get(guest.channel_id, {})

    def messages(self, guest):
        return self.bridge.state().messages.get(guest.channel_id, {})
