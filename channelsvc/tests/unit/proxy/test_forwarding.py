"""Requests with an absolute URI."""

import queue
import socket
import struct
import threading

from channelsvc.proxy import departures
from channelsvc.sandbox import waiting
from channelsvc.tests.unit.proxy import base
from channelsvc.tests.unit.proxy.base import PORT

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = "Transfer-Encoding: chunked\r\n"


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

    def send(self, *arguments, body=b"", **options):
        sock = self.open()
        sock.sendall(self.head(*arguments, **options) + body)
        return sock

    def status(self, *arguments, **options):
        return int(base.read_until(self.send(*arguments, **options))[9:12])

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

    def test_a_guests_heads_are_bounded(self):
        self.start()
        hint = b"HTTP/1.1 103 Early Hints\r\n\r\n"
        for answer, status in (
            (OK.replace(b"\n", b"\n" + b"a:\n" * 99, 1), b"200"),
            (OK.replace(b"\n", b"\n" + b"a:\n" * 100, 1), b"502"),
            (hint * 8 + OK, b"200"),
            (hint * 9 + OK, b"502"),
        ):
            self.play(answer)
            sock = self.send()
            while (head := base.read_until(sock)) == hint:
                pass
            self.assertEqual(status, head[9:12])

    def test_trailers_are_bounded_both_ways_and_a_bodys_lines_are_not(self):
        self.start()
        lines = b"0\r\n" + b"a:\n" * 500
        chunk = b"%x\r\n%b\r\n" % (len(lines), lines)
        head = f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n".encode()
        self.play(head + chunk + b"0\r\n\r\n")
        self.assertIn(lines, base.read_until(self.send(), b"\r\n0\r\n\r\n"))
        for body in lines + b"\r\n", chunk + b"0" + lines + b"\r\n":
            self.play(head + body)
            sock = self.send(more="Connection: close\r\n")
            self.assertRaises(ConnectionResetError, base.read_all, sock)
            self.play(OK, after=b"\r\n0\r\n\r\n")
            self.assertEqual(400, self.status(more=CHUNKED, body=body))

    def test_a_guest_cannot_redirect_its_caller_to_another(self):
        self.start()
        own, other = f"{self.vm}:{PORT}", f"{self.other}:{PORT}"
        wanted = {
            "/login?next=http://a//b": 302,
            "page": 302,
            f"HTTP://{own.upper()}/a": 302,
            f"//{own}": 302,
            f"http://{other}/": 502,
            f"https://{other}/": 502,
            f"http://{self.vm}:22/": 502,
            f"http://{own}0/": 502,
            f"http://{own}@{other}/": 502,
            f"http:{other}": 502,
            f"//{other}": 502,
            f"/\\{other}": 502,
            f"/\t/{other}": 502,
            f"/a\r\nLocation: //{other}": 502,
        }
        got = {}
        for place in wanted:
            self.play(f"HTTP/1.1 302 F\r\nLocation: {place}\r\n\r\n".encode())
            got[place] = self.status()
        self.assertEqual(wanted, got)
        self.assertIn(b"redirect", base.read_until(self.send(), b".\n"))

    def test_a_request_ends_when_its_client_goes(self):
        self.start()
        self.host.guest = base.read_all
        for count, (seconds, reset) in enumerate([(600, 1), (0.05, 0)], 1):
            self.patch(departures, "HALF_CLOSED_SECONDS", seconds)
            sock = self.send(body=b"GET /pipelined")
            waiting.until(lambda: self.metric("open_connections"), "a tunnel")
            linger = struct.pack("ii", reset, 0)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            sock.close()
            self.assertEqual("client_gone", self.records(count)[-1]["reason"])
            self.assertEqual(0, self.metric("open_connections"))

    def test_a_client_that_half_closes_is_answered(self):
        self.patch(departures, "HALF_CLOSED_SECONDS", base.PATIENCE)
        self.start()
        closed = threading.Event()
        self.host.guest = lambda sock: (
            base.read_until(sock),
            closed.wait(base.PATIENCE),
            sock.sendall(OK),
        )
        sock = self.send()
        sock.shutdown(socket.SHUT_WR)
        waiting.until(lambda: self.metric("open_connections"), "a tunnel")
        self.get("/healthcheck")  # By now the proxy has seen the FIN.
        closed.set()
        self.assertEqual(OK, base.read_all(sock))
