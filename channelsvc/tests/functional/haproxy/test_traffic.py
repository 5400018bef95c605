"""Requests and responses pass through unchanged, and as streams."""

import hashlib
import random
import socket
import threading

from channelsvc.sandbox import waiting
from channelsvc.tests.functional.haproxy import base, peers

CHUNKED = "Transfer-Encoding: chunked"


def echo(message, reader, writer):
    """Send each piece of the body back as soon as it comes."""
    writer.write(f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n\r\n".encode())
    for piece in message.pieces(reader):
        writer.write(peers.chunk(piece))
    writer.write(peers.chunk(b""))


class TrafficTest(base.HAProxyTestCase):
    def test_methods_paths_and_headers_are_unchanged(self):
        sent = [
            ("accept", "a, b"),
            ("accept", "c"),
            ("x_odd.name", "caf\u00e9  %[src] $HOME"),
            ("x-channels", "not ours"),
            ("x-auth-token", "t" * 8000),
            ("range", "bytes=0-1"),
            ("x-http-method-override", "PUT"),
        ]
        answered = [("etag", '"AbC"'), ("location", "http://elsewhere/")]

        def behaviour(message, reader, writer):
            peers.answer(writer, b"", *(f"{n}: {v}" for n, v in answered))

        backend = self.serve_one(behaviour)
        guest = self.guest()
        for method, target in [
            ("GET", "/a/../b//c;d=%2e%2E/%zz?q=1&_method=x"),
            ("PROPFIND", "//"),
            ("OPTIONS", "*"),
            ("TRACE", "/"),
            ("delete", "/a\\b"),
        ]:
            response = guest.ask(
                target, *(f"{n}: {v}" for n, v in sent), method=method
            )
            self.assertEqual(answered, response.headers[1:])
            seen = backend.seen[-1]
            self.assertEqual(f"{method} {target} HTTP/1.1", seen.line)
            self.assertEqual(
                [("host", "channel"), *sent], seen.headers[: len(sent) + 1]
            )

    def test_hundreds_of_headers_pass_both_ways(self):
        items = [(f"x-object-meta-{n}", "v" * 30) for n in range(250)]
        lines = [f"{name}: {value}" for name, value in items]
        backend = self.serve_one(
            lambda message, reader, writer: peers.answer(writer, b"", *lines)
        )
        self.assertEqual(items, self.ask().headers[1:])
        self.assertEqual(200, self.ask("/", *lines).status)
        self.assertEqual(items, backend.seen[1].headers[1:251])

    def test_absolute_uri_becomes_its_path(self):
        backend = self.serve_one()
        for uri, path in [
            ("http://channel/a//b?c=/d", "/a//b?c=/d"),
            ("HTTP://channel//a", "//a"),
            ("http://channel", "/"),
        ]:
            self.assertEqual(200, self.ask(uri).status)
            self.assertEqual(path, backend.seen[-1].target)
        for uri in "ftp://channel/", "http://channel?/a", "a/b":
            self.assertEqual(400, self.ask(uri).status, uri)

    def test_bodies_stream_both_ways_at_once(self):
        self.serve_one(echo)
        guest = self.guest()
        guest.send(peers.request("/", CHUNKED, method="PUT"))
        pieces = guest.read(head_only=True).pieces(guest.stream)
        for piece in b"1", b"2", b"3":
            guest.send(peers.chunk(piece))
            self.assertEqual(piece, next(pieces))

    def test_large_body_arrives_intact_in_flat_memory(self):
        self.serve_one(echo)
        block, count = random.Random(1).randbytes(2**20 + 1), 128
        guest = self.guest()
        length = f"Content-Length: {len(block) * count}"
        guest.send(peers.request("/", length, method="PUT"))
        sent, received = hashlib.sha256(), hashlib.sha256()

        def upload():
            for _ in range(count):
                sent.update(block)
                guest.send(block)

        threading.Thread(target=upload, daemon=True).start()
        for piece in guest.read(head_only=True).pieces(guest.stream):
            received.update(piece)
        self.assertEqual(sent.hexdigest(), received.hexdigest())
        with open(f"/proc/{self.master.processes().worker}/status") as status:
            peak = next(each for each in status if each.startswith("VmHWM"))
        self.assertLess(int(peak.split()[1]), 64 * 1024)

    def test_backend_decides_on_100_continue(self):
        def behaviour(message, reader, writer):
            if message.target == "/full":
                peers.answer(writer, status="507 Insufficient Storage")
            else:
                writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                peers.answer(writer, b"".join(message.pieces(reader)))

        self.serve_one(behaviour, http={"max_body": 5})
        expect = "Expect: 100-continue", "Content-Length: 5"
        self.assertEqual(507, self.ask("/full", *expect, method="PUT").status)
        guest = self.guest()
        self.assertEqual(100, guest.ask("/", *expect, method="PUT").status)
        guest.send(b"hello")
        self.assertEqual(b"hello", guest.read().body)

    def test_guest_that_half_closes_gets_a_slow_reply(self):
        release = threading.Event()

        def behaviour(message, reader, writer):
            body = b"".join(message.pieces(reader))
            release.wait(60)
            peers.answer(writer, body)

        self.start(header_timeout=1)
        backend = self.serve_one(behaviour)
        guest = self.guest()
        guest.send(peers.request(method="POST", body=b"hello"))
        guest.socket.shutdown(socket.SHUT_WR)
        waiting.until(lambda: backend.seen, "the request")
        # Another connection's time-out shows that this much time has passed.
        self.assertEqual(408, self.guest().read().status)
        release.set()
        self.assertEqual(b"hello", guest.read().body)

    def test_silent_backend_gets_504_after_the_idle_timeout(self):
        self.serve_one(lambda *_: None, idle_timeout=1)
        guest = self.guest()
        self.assert_refused(guest, guest.ask(), 504)

    def test_backend_without_a_port_gets_the_one_dialled(self):
        for host in "127.0.0.1", "::1":
            backends = [self.backend(name, host=host) for name in "ab"]
            ports = [backend.port for backend in backends]
            self.serve(base.channel({"host": host}, ports=ports))
            for source in "10.0.0.10", "fd00::1":
                self.assertEqual(
                    [b"a", b"b"],
                    [self.ask(port=n, source=source).body for n in ports],
                )

    def test_host_is_replaced_and_redirects_lead_back(self):
        def redirect(message, reader, writer):
            peers.answer(writer, b"", f"Location: {message.target[1:]}")

        backend = self.serve_one(redirect, http={"host": "mirror.example"})
        for location, expected in [
            ("https://Mirror.example/a?b", "http://channel/a?b"),
            ("http://mirror.example", "http://channel"),
            ("http://mirror.example.org/", "http://mirror.example.org/"),
            ("/relative", "/relative"),
        ]:
            self.assertEqual(
                [expected], self.ask(f"/{location}").get("Location")
            )
        self.assertEqual(["mirror.example"], backend.seen[0].get("Host"))
