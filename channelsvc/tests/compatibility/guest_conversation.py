"""The guest driver and the bridge, talking through a recording proxy."""

import contextlib
import json
import pathlib
import queue
import socket
import struct
import threading
import zlib

import fixtures
import oslo_messaging

from channelsvc.sandbox import waiting
from channelsvc.tests.compatibility import headers, internals

_PATIENCE = 60
_CONFIG = """
[DEFAULT]
state_path = {directory}
transport_url = kombu+memory:///
[bus:main]
transport_url = kombu+memory:///
exchanges = compatibility
"""
_GUEST = {
    "binding_id": "binding",
    "channel_id": headers.CHANNEL,
    "network_id": headers.NETWORK,
    "instance_id": headers.CALLER[2],
    "link": "network",
    "bus": "main",
    "exchange": "compatibility",
    "topic": "guestagent",
    "owns_topic": True,
    "policy": {
        "casts": ["note"],
        "calls": ["echo", "fail", "wait"],
        "guest_casts": {"conductor": ["note"], "events.info": ["*"]},
        "context_keys": ["request_id"],
    },
}


def body_of(frame):
    return json.loads(frame[9:])


def frame_of(body):
    text = json.dumps(body, separators=(",", ":")).encode()
    return b"\xff%08x%s\n" % (zlib.crc32(text), text)


class _Endpoint:
    def __init__(self, conversation):
        self._conversation = conversation
        self.noted = queue.Queue()

    def note(self, context, value):
        context.pop("client_timeout", None)  # oslo.messaging's own.
        self.noted.put((value, context))

    def echo(self, context, value):
        return [value, context]

    def fail(self, context):
        """Fail with no traceback, which would hold this machine's paths."""
        circular = []
        circular.append(circular)
        return circular

    def wait(self, context):
        self._conversation.await_frame("heartbeat")


class Conversation(fixtures.Fixture):
    """Connects the two as the relay does, after its PROXY v2 ``header``.

    With ``fields``, only those types of frame and fields of each get through,
    so each side hears just what it would from the release that had them.
    """

    def __init__(self, header, fields=None):
        super().__init__()
        self._header, self._fields = header, fields
        #: The first frame of each type, as it was sent.
        self.frames = {}

    def _setUp(self):
        self._directory = pathlib.Path(
            self.useFixture(fixtures.TempDir()).path
        )
        self._stack = contextlib.ExitStack()
        self.addCleanup(self._stack.close)
        config_file = self._directory / "channelsvc.conf"
        config_file.write_text(_CONFIG.format(directory=self._directory))
        conf = internals.configuration(config_file)
        self._bus = internals.connect_bus(conf)
        bridge = internals.new_bridge(conf)
        bridge.start()
        self._stack.callback(bridge.stop)
        self._add_guest()
        listener = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(self._directory / "proxy"))
        listener.listen()
        threading.Thread(
            target=self._proxy, args=[listener], daemon=True
        ).start()
        self._link = oslo_messaging.get_rpc_transport(
            conf, f"channel://{self._directory}/proxy"
        )
        self._stack.callback(self._link.cleanup)

    def _connect(self, name):
        sock = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        sock.connect(str(self._directory / "bridge" / name))
        return sock

    def _add_guest(self):
        control = self._connect("control.sock")
        body = json.dumps({"type": "Change", "body": {"guests": [_GUEST]}})
        control.sendall(struct.pack("!HHI", 1, 0, len(body)) + body.encode())
        answer = control.recv(2**16)
        assert b'"Done"' in answer, answer

    def _proxy(self, listener):
        self._guest = self._stack.enter_context(listener.accept()[0])
        bridge = self._connect("guests.sock")
        bridge.sendall(self._header)
        threading.Thread(
            target=self._copy, args=[bridge, self._guest], daemon=True
        ).start()
        self._copy(self._guest, bridge)

    def _copy(self, source, sink):
        with contextlib.suppress(OSError), source.makefile("rb") as frames:
            for frame in frames:
                # A writer may first end whatever line was left unfinished.
                if frame.strip():
                    sink.sendall(self._heard(frame))

    def _heard(self, frame):
        body = body_of(frame)
        self.frames.setdefault(body["type"], frame)
        if self._fields is None:
            return frame
        known = self._fields.get(body["type"], ())
        kept = {key: value for key, value in body.items() if key in known}
        return frame_of(kept) if kept else b""

    def await_frame(self, kind):
        waiting.until(lambda: kind in self.frames, f"a {kind}", _PATIENCE)

    def _serve(self, transport, topic):
        endpoint = _Endpoint(self)
        target = oslo_messaging.Target("compatibility", topic, server="one")
        server = oslo_messaging.get_rpc_server(transport, target, [endpoint])
        server.start()
        self._stack.callback(server.wait)
        self._stack.callback(server.stop)
        return endpoint

    def _client(self, transport, topic):
        target = oslo_messaging.Target("compatibility", topic)
        return oslo_messaging.get_rpc_client(
            transport, target, timeout=_PATIENCE
        )

    def run(self):
        """Send every kind of message, and return what came of each."""
        in_guest = self._serve(self._link, "guestagent")
        on_bus = self._serve(self._bus, "conductor")
        self.await_frame("listen")
        to_guest = self._client(self._bus, "guestagent")
        context = {"request_id": "req-1", "auth_token": "test-only"}
        outcomes = {"call": to_guest.call(context, "echo", value="é")}
        to_guest.cast(context, "note", value=1)
        outcomes["cast"] = in_guest.noted.get(timeout=_PATIENCE)
        try:
            to_guest.call({}, "fail")
        except oslo_messaging.RemoteError as error:
            outcomes["failure"] = error.exc_type
        # On a busy machine the heartbeat comes too late for the caller.
        with contextlib.suppress(oslo_messaging.MessagingTimeout):
            to_guest.prepare(call_monitor_timeout=2).call({}, "wait")
        self.await_frame("heartbeat")

        from_guest = self._client(self._link, "conductor")
        from_guest.cast({}, "note", value=2)
        outcomes["guest cast"] = on_bus.noted.get(timeout=_PATIENCE)
        try:
            from_guest.cast({}, "forbidden")
        except oslo_messaging.MessagingException as error:
            outcomes["refusal"] = type(error).__name__
        oslo_messaging.Notifier(
            self._link, "guest", "messagingv2", topics=["events"]
        ).info({}, "backup.end", {"size": 3})
        self._guest.sendall(self._heard(frame_of({"type": "ping"})))
        self.await_frame("pong")
        return json.loads(json.dumps(outcomes))
