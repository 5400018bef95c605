"""Requests with an absolute URI."""

import queue
import socket

from channelsvc.tests.unit.proxy import base
from channelsvc.tests.unit.proxy.base import PORT

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class ForwardingTest(base.ProxyTestCase):
    def play(self, answer, after=b"\r\n\r\n"):
        """Have guests answer and stay open; return all that each is sent."""
        heard = queue.Queue()

        def guest(sock):
            seen = base.read_until(sock, after)
            sock.sendall(answer)
            heard.put(seen + base.read_all(sock))

        self.host.guest = guest
        return heard

    def head(self, name=None, user="alice", more="", method="GET"):
        return (
            f"{method} http://{name or self.vm}:{PORT}/a%2Fb?c=d HTTP/1.1\r\n"
            f"Host: forged\r\nProxy-Authorization: Bearer {user}\r\n{more}\r\n"
        ).encode()

    def test_the_credential_never_reaches_the_guest(self):
        self.start()
        heard = self.play(OK, after=b"0\r\n\r\n")
        sock = self.open()
        more = (
            "Authorization: Basic own\r\nProxy-Connection: keep-alive\r\n"
            "Connection: x-hop, transfer-encoding\r\nX-Hop: 1\r\n"
            "Upgrade: h2c\r\nTransfer-Encoding: chunked\r\n"
        )
        body = b"2\r\nhi\r\n0\r\nProxy-Authorization: Bearer alice\r\n\r\n"
        sock.sendall(self.head(more=more, method="POST") + body)
        self.assertEqual(OK, base.read_until(sock, b"\r\nok"))
        self.assertEqual(
            f"POST /a%2Fb?c=d HTTP/1.1\r\nHost: {self.vm}:{PORT}\r\n"
            "Authorization: Basic own\r\nTransfer-Encoding: chunked\r\n"
            "Connection: close\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
            heard.get(timeout=base.PATIENCE).decode(),
        )

    def test_each_request_of_a_kept_alive_client_goes_to_its_own_guest(self):
        self.start()
        # A guest that ignores "close", and answers twice.
        heard = self.play(OK + OK.replace(b"ok", b"no"))
        sock = self.open()
        sock.sendall(
            self.head()
            + self.head(self.other, "bob")
            + self.head(self.other, "alice")
            + self.head(user="nobody")
        )
        answers = base.read_all(sock)
        self.assertStartsWith(answers, OK + OK + b"HTTP/1.1 403 ")
        self.assertIn(b"HTTP/1.1 407 ", answers)
        self.assertEqual(
            [self.vm, self.other],
            [target.instance_id for target, _ in self.host.tickets],
        )
        for _ in range(2):
            seen = heard.get(timeout=base.PATIENCE)
            self.assertEqual(
                (1, 0), (seen.count(b"GET"), seen.count(b"Bearer"))
            )

    def test_a_large_body_passes_both_ways_after_100_continue(self):
        self.start()
        body = bytes(range(256)) * 8192

        def guest(sock):
            base.read_until(sock)
            sock.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            with sock.makefile("rb") as stream:
                got = stream.read(len(body))
            sock.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + got)

        self.host.guest = guest
        connection = self.http()
        more = f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n"
        connection.sock.sendall(self.head(more=more, method="PUT"))
        self.assertStartsWith(
            base.read_until(connection.sock), b"HTTP/1.1 100"
        )
        connection.sock.sendall(body)
        answer = connection.response_class(connection.sock)
        answer.begin()
        self.assertTrue(answer.read() == body)

    def test_a_guest_that_breaks_off_never_looks_finished(self):
        self.start()
        self.host.guest = lambda sock: (
            base.read_until(sock),
            sock.sendall(OK.replace(b": 2", b": 9")),
        )
        sock = self.open()
        sock.sendall(self.head())
        self.assertRaises(ConnectionResetError, base.read_all, sock)

    def test_a_guest_that_is_silent_or_speaks_no_http(self):
        self.start(idle_timeout=0.3)
        for answer, status in (b"SSH-2.0-x\r\n\r\n", b"502"), (b"", b"504"):
            self.play(answer)
            sock = self.open()
            sock.sendall(self.head())
            self.assertStartsWith(base.read_until(sock), b"HTTP/1.1 " + status)

    def test_requests_that_could_be_read_two_ways_are_refused(self):
        self.start()
        for request in (
            self.head(
                more="Content-Length: 5\r\nTransfer-Encoding: chunked\r\n"
            ),
            self.head(more="Content-Length: 5\r\nContent-Length: 6\r\n"),
            self.head(more="Proxy-Authorization: Bearer bob\r\n"),
            self.head(more="Proxy-Authorization : Bearer bob\r\n"),
            self.head().replace(b"http:", b"https:"),
        ):
            sock = self.open()
            sock.sendall(request)
            sock.shutdown(socket.SHUT_WR)
            answer = base.read_all(sock)
            self.assertStartsWith(answer, b"HTTP/1.1 400 ")
            self.assertNotIn(b"bob", answer)
        self.assertEqual([], self.host.tickets)
