"""Clients with no token that send or read slowly delay nobody else."""

import contextlib
import re
import select
import socket
import urllib.parse
from wsgiref.simple_server import demo_app

import requests

from channelsvc.api.server import Server
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import api
from channelsvc.web import server as web_server

POST = b"POST /v1/channels HTTP/1.1\r\n"
#: What each kind of client sends, before it falls silent and reads nothing.
STALLS = {
    "silent": b"",
    "headers": POST + b"X-Slow: ",
    "body": POST + b"Content-Length: 99\r\n\r\n{",
    "chunks": POST + b"Transfer-Encoding: chunked\r\n\r\n9\r\n{",
}
UNREAD = b"GET /v1/openapi.json HTTP/1.1\r\n\r\n" * 200


def is_closed(link):
    poller = select.poll()
    poller.register(link, select.POLLRDHUP)
    return bool(poller.poll(0))


class SlowClientsTest(api.ApiTestCase):
    CONFIG = "[api]\nthreads = 1\n"

    def stall(self, data, url=None, source="127.0.0.1"):
        link = socket.socket()
        self.addCleanup(link.close)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        link.settimeout(60)
        link.bind((source, 0))
        link.connect(
            ("127.0.0.1", urllib.parse.urlsplit(url or self.url).port)
        )
        link.sendall(data)
        return link

    def patch_server(self, name, value):
        self.patch(web_server.WebServer, name, value)

    def test_stalled_requests_hold_no_worker(self):
        links = [self.stall(x) for x in STALLS.values() for _ in range(4)]
        self.call("GET", f"{self.url}/healthcheck")
        self.channel()
        # None has had to time out to make way.
        self.assertEqual([], select.select(links, [], [], 0)[0])

    def test_a_client_that_does_not_read_holds_no_worker(self):
        link = self.stall(UNREAD)
        # More turns than the kernel's buffers hold of its answers.
        for _ in range(200):
            self.call("GET", f"{self.url}/v1")
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**20)
        link.shutdown(socket.SHUT_WR)
        answers = link.makefile("rb").read()
        self.assertEqual(200, answers.count(b"HTTP/1.1 200 OK"))

    def test_a_full_server_closes_the_oldest_of_the_busiest_address(self):
        self.patch_server("GRACE", 0)
        self.patch_server("MAX_CONNECTIONS", 5)
        bystander = self.stall(b"GET /v1 HTTP/1.0\r\n", source="127.0.0.2")
        links = [self.stall(x) for x in [*STALLS.values()] * 3]
        self.call("GET", f"{self.url}/healthcheck")
        self.assertEqual(
            [True] * 9 + [False] * 3, [is_closed(each) for each in links]
        )
        bystander.sendall(b"\r\n")
        self.assertIn(b"200 OK", bystander.recv(99))

    def test_a_trickle_ends_at_the_deadline(self):
        self.patch_server("DEADLINE", 0.2)
        link = self.stall(STALLS["headers"])

        def trickle():
            with contextlib.suppress(OSError):
                link.send(b"x")
            return is_closed(link)

        waiting.until(trickle, "the connection to be closed")

    def test_an_idle_connection_is_closed_without_an_answer(self):
        # A client would take that for the answer to its next request.
        server = web_server.WebServer(("127.0.0.1", 0), demo_app, workers=1)
        server.timeout = 1
        server.listen()
        self.addCleanup(server.close)
        url = f"http://127.0.0.1:{server.server_port}"
        link = self.stall(b"GET / HTTP/1.1\r\n\r\n", url)
        statuses = re.findall(rb"HTTP/1.1 (\d+)", link.makefile("rb").read())
        self.assertEqual([b"200"], statuses)

    def test_a_body_that_is_cut_short_is_not_acted_on(self):
        link = self.stall(
            b"PATCH /v1/quotas/bob HTTP/1.1\r\nX-Auth-Token: admin\r\n"
            b'Content-Length: 99\r\n\r\n{"quota": {"channels": 1}}'
        )
        link.shutdown(socket.SHUT_WR)
        self.assertIn(b"cut short", link.makefile("rb").read())
        self.assertEqual([], self.call("GET", "/quotas"))

    def test_the_metrics_port_is_bounded_too(self):
        self.patch_server("GRACE", 0)
        self.patch_server("MAX_CONNECTIONS", 4)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.api.conf.set_override("metrics_port", port, "api")
        server = Server(self.api.conf, transport.connect(self.api.conf))
        server.start()
        self.addCleanup(server.stop)
        url = f"http://127.0.0.1:{port}/metrics"
        links = [self.stall(b"", url) for _ in range(8)]
        self.assertIn("database_up 1.0", requests.get(url, timeout=60).text)
        self.assertEqual(5, sum(map(is_closed, links)))
