"""One shard on loopback, whose event loop and clock the test drives."""

import contextlib
import dataclasses
import os
import select
import socket
import struct
import tempfile
import time

from channelsvc.host import codec
from channelsvc.host.paths import Directory
from channelsvc.relay.api import messages, snapshot, socket_options
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.settings import Settings
from channelsvc.relay.worker.context import (
    LOCAL_SERVICES,
    Context,
    WorkerConfig,
)
from channelsvc.relay.worker.shard import Shard
from channelsvc.relay.worker.timer_wheel import TICK_SECONDS
from channelsvc.tests import base

TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
ALICE, BOB, STRANGER = "127.0.0.10", "127.0.0.11", "127.0.0.99"
CALLERS = (
    messages.Caller(ALICE, "project", "alice-port", "alice-vm"),
    messages.Caller(BOB, "project", "bob-port"),
)


def reset(sock):
    sock.setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, socket_options.CLOSE_RESETS
    )
    sock.close()


def readable(sock):
    poller = select.poll()
    poller.register(sock, select.POLLIN)
    return bool(poller.poll(0))


def parse_header(data):
    """Return a PROXY v2 header's source address, its TLVs and what follows."""
    assert data[:13] == b"\r\n\r\n\x00\r\nQUIT\n\x21", data
    (length,) = struct.unpack_from("!H", data, 14)
    family, size = {1: (socket.AF_INET, 4), 2: (socket.AF_INET6, 16)}[
        data[13] >> 4
    ]
    rest, values = data[20 + 2 * size : 16 + length], {}
    while rest:
        kind, count = struct.unpack_from("!BH", rest)
        values[kind], rest = rest[3 : 3 + count].decode(), rest[3 + count :]
    source = socket.inet_ntop(family, data[16 : 16 + size])
    return source, values, data[16 + length :]


class Rig(contextlib.ExitStack):
    """Channel "channel" bound to "network" as "binding"."""

    def __init__(self, access_log=None, **settings):
        super().__init__()
        self.now = 1000.0
        self.refresh_requests = []
        self.path = self.enter_context(tempfile.TemporaryDirectory())
        directory = self.own(Directory(self.path))
        self.config = WorkerConfig(
            Settings(self.path, workers=1, **settings),
            {name: directory / name for name in LOCAL_SERVICES},
            access_log,
        )
        self.channel = messages.Channel("channel", "tcp_udp")
        self.network = messages.Network("network", CALLERS)
        self.binding = messages.Binding("binding", "channel", "network")
        self.listeners = {}
        self._start()
        self.callback(self._stop)

    def own(self, thing):
        return self.enter_context(contextlib.closing(thing))

    def _start(self):
        self.loop = EventLoop(lambda: self.now)
        self.context = Context(
            self.config, self.loop, self.refresh_requests.append
        )
        self.shard = Shard(self.context)
        self.configure()
        for tag, sock in self.listeners.items():
            self._give(tag, sock)

    def _stop(self):
        """Close its descriptors as a process's death would."""
        for listener in self.shard._listeners.values():
            listener.socket.close()
            for session in listener.binding.sessions:
                stream = getattr(session, "_stream", None)
                backend = getattr(session, "_backend", None)
                for sock in (
                    getattr(session, "_socket", None),
                    getattr(backend, "socket", None),
                    getattr(
                        getattr(session, "_connector", None), "socket", None
                    ),
                    stream and stream.upstream.socket,
                    *getattr(backend, "_previous", ()),
                ):
                    if sock:
                        sock.close()
        self.loop.close()
        pipe = self.context.pipe
        for descriptor in filter(
            None, (pipe.reader, pipe.writer, self.context.spare)
        ):
            os.close(descriptor)

    def _give(self, tag, sock):
        group = tag if self.channel.hostnames else None
        listener = messages.Listener(tag, "binding", group=group)
        request = messages.AddListeners((listener,))
        self.shard.listen(request, [os.dup(sock.fileno())])

    def upgrade(self):
        """Move everything to a new shard, by way of the wire format."""
        batches = [
            (codec.encode(batch), [os.dup(each) for each in descriptors])
            for batch, descriptors in self.shard.save()
        ]
        health = self.shard.counters().backends
        self._stop()
        self._start()
        for data, descriptors in batches:
            self.shard.adopt(
                codec.decode(data, [snapshot.Sessions]), descriptors
            )
        self.shard.adopt_health(health)

    def configure(self, callers=None, port_ids=None, sources=None, **channel):
        self.channel = dataclasses.replace(self.channel, **channel)
        if callers is not None:
            self.network = messages.Network("network", callers)
        if port_ids is not None or sources is not None:
            self.binding = dataclasses.replace(
                self.binding, port_ids=port_ids, source_cidrs=sources
            )
        self.shard.apply(
            messages.RelayUpdate(
                (self.channel,), (self.network,), (self.binding,)
            )
        )

    def listen(self, kind=TCP, address=("127.0.0.1", 0)):
        """Add a listener, and return its port."""
        sock = self.own(socket.socket(type=kind))
        socket_options.prepare(sock)
        sock.bind(address)
        if kind == TCP:
            sock.listen()
        port = sock.getsockname()[1]
        self.listeners[f"{kind}:{port}"] = sock
        self._give(f"{kind}:{port}", sock)
        return port

    def server(self, kind=TCP, address=("127.0.0.1", 0), listen=True):
        sock = self.own(socket.socket(type=kind))
        sock.bind(address)
        if kind == TCP and listen:
            sock.listen()
        return sock

    def local_server(self, protocol_name):
        sock = self.own(socket.socket(socket.AF_UNIX))
        sock.bind(self.context.local_sockets[protocol_name])
        sock.listen(1024)
        return sock

    def dial(self, port, source=ALICE, kind=TCP):
        sock = self.own(socket.socket(type=kind))
        sock.bind((source, 0))
        sock.connect(("127.0.0.1", port))
        sock.setblocking(False)
        return sock

    def spin(self):
        """Run the loop until nothing is ready; fail if that never happens."""
        for _ in range(10_000):
            if not self.loop.run_once(0):
                return
        raise AssertionError("the loop is spinning")

    def until(self, condition):
        deadline = time.monotonic() + 30
        while True:
            self.spin()
            if result := condition():
                return result
            assert time.monotonic() < deadline, f"waited for {condition}"
            time.sleep(0.001)

    def wait(self, seconds):
        """Let the clock run."""
        self.spin()
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + TICK_SECONDS / 4)
            self.spin()

    def accept(self, server):
        self.until(lambda: readable(server))
        sock = self.own(server.accept()[0])
        sock.setblocking(False)
        return sock

    def receive(self, sock):
        self.until(lambda: readable(sock))
        return sock.recv(2**16)

    def fill(self, sock):
        """Write until everything on the way is full; return how much."""
        total, refusals = 0, 0
        while refusals < 2:
            try:
                total += sock.send(bytes(2**18))
                refusals = 0
            except BlockingIOError:
                refusals += 1
            self.spin()
        return total

    @property
    def usage(self):
        return self.shard.counters().bindings.get("binding", messages.Usage())


def backend(server, **settings):
    return messages.Backend(*server.getsockname(), **settings)


class RigTestCase(base.TestCase):
    """Has a rig with one TCP port and one backend."""

    def setUp(self):
        super().setUp()
        self.build()

    def build(self, **settings):
        self.rig = rig = Rig(**settings)
        self.addCleanup(self.check_no_bug)
        self.addCleanup(rig.close)
        self.server = rig.server()
        rig.configure(backends=(backend(self.server),))
        self.port = rig.listen()

    def check_no_bug(self):
        self.assertEqual("", self.log.output)

    def connect(self, source=ALICE):
        """Return the guest's end and the backend's of a new connection."""
        guest = self.rig.dial(self.port, source)
        return guest, self.rig.accept(self.server)

    def assert_passes(self, sender, receiver, data=b"ping"):
        sender.send(data)
        self.assertEqual(data, self.rig.receive(receiver))

    def assert_reset(self, sock):
        self.assertRaises(ConnectionResetError, self.rig.receive, sock)

    def assert_quiet(self, sock):
        self.rig.spin()
        self.assertFalse(readable(sock))
