"""A guest that has gone frees its backend; one that half-closes is served."""

import contextlib
import socket
import struct
import threading

from channelsvc.sandbox import waiting
from channelsvc.tests import end_to_end, remote_backends
from channelsvc.tests.functional.haproxy import peers

HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
LARGE = bytes(range(256)) * 2**14


class LongPollTest(end_to_end.EndToEndTestCase):
    def behave(self, message, reader, writer):
        path = message.target
        if path in ("/watch", "/pause"):
            writer.write(HEAD + b"sl")
        if path in ("/poll", "/watch"):
            with contextlib.suppress(ConnectionResetError):
                reader.read(1)
            self.freed.append(path)
        elif path == "/pause":
            self.release.wait(60)
            writer.write(b"ow")
        elif path == "/slow":
            self.release.wait(60)
            writer.write(HEAD + b"slow")
        else:
            peers.answer(writer, LARGE if path == "/large" else b"fast")

    def send(self, *paths, after_another=False):
        """Return a guest once the backend has its first request."""
        guest = peers.Guest(self.connect(self.alice, 8082))
        self.addCleanup(guest.close)
        if after_another:
            self.assertEqual(b"fast", guest.ask().body)
        before = len(self.server.seen)
        guest.send(b"".join(map(peers.request, paths)))
        waiting.until(lambda: self.server.seen[before:], "the request")
        return guest

    def test_guests_that_give_up_and_guests_that_half_close(self):
        self.freed, self.release = [], threading.Event()
        self.addCleanup(self.release.set)
        remote = self.useFixture(remote_backends.RemoteBackends())
        with remote.machine.entered():
            self.server = peers.Backend(
                "a", self.behave, remote_backends.ADDRESS, 0, None
            )
        self.addCleanup(self.server.stop)
        channel = self.channel(
            "http",
            8082,
            self.server,
            backends=[self.server.address],
            limits={"connections_per_guest": 10},
        )
        self.bind(channel, self.blue)

        patient = [
            (self.send("/slow"), [b"slow"]),
            (self.send("/slow", after_another=True), [b"slow"]),
            (self.send("/pause"), [b"slow"]),
            (self.send("/slow", "/"), [b"slow", b"fast"]),
            (self.send("/pause", "/large"), [b"slow", LARGE]),
        ]
        for guest, _ in patient:
            guest.socket.shutdown(socket.SHUT_WR)

        # The second round fits only if the first gave its allowance back.
        for rounds in 1, 2:
            leaving = [
                self.send("/poll"),
                self.send("/poll"),
                self.send("/poll", after_another=True),
                self.send("/watch"),
                self.send("/poll"),
            ]
            self.assertEqual(200, leaving[3].read(head_only=True).status)
            self.assertEqual(b"sl", leaving[3].stream.read(2))
            leaving[4].socket.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
            for guest in leaving:
                guest.close()
            waiting.until(
                lambda n=5 * rounds: len(self.freed) == n, "the backend's end"
            )

        self.release.set()
        for guest, bodies in patient:
            for body in bodies:
                self.assertEqual(body, guest.read().body)
            self.assertIsNone(guest.read())
