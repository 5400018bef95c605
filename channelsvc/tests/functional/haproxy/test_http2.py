"""HTTP/2 on both sides, with what only a raw client would send."""

import contextlib
import socketserver
import threading

import h2.config
import h2.connection
import h2.events

from channelsvc.host.paths import Directory
from channelsvc.relay.api import messages
from channelsvc.sandbox import waiting
from channelsvc.tests.functional.haproxy import base, peers


def connection(client_side):
    made = h2.connection.H2Connection(
        h2.config.H2Configuration(
            client_side, "utf-8", validate_outbound_headers=False
        )
    )
    made.initiate_connection()
    return made


def events(sock, http):
    while True:
        sock.sendall(http.data_to_send())
        if not (data := sock.recv(65536)):
            return
        yield from http.receive_data(data)


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        http = connection(client_side=False)
        with contextlib.suppress(OSError):
            for event in events(self.request, http):
                if isinstance(event, h2.events.StreamReset):
                    self.server.seen.append([("reset", event.stream_id)])
                elif isinstance(event, h2.events.RequestReceived):
                    self.server.seen.append(event.headers)
                    if (":path", "/silent") in event.headers:
                        continue
                    ok = [(":status", "200")]
                    http.send_headers(event.stream_id, ok, end_stream=True)


class Http2Test(base.HAProxyTestCase):
    def setUp(self):
        super().setUp()
        self.server = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), Handler
        )
        self.server.daemon_threads, self.server.seen = True, []
        threading.Thread(
            target=self.server.serve_forever, args=(0.02,), daemon=True
        ).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)

    def offer(self, http=(), **fields):
        backend = {"host": "127.0.0.1", "port": self.server.server_address[1]}
        http = {"backend_protocol": "h2", **dict(http)}
        self.serve(base.channel(backend, http=http, **fields))

    def dial(self, action="ok"):
        name = messages.HAPROXY_CHANNEL_SOCKET.format(base.CHANNEL)
        with contextlib.closing(Directory(self.haproxy.directory)) as place:
            sock = place.connect(name, 20)
        self.addCleanup(sock.close)
        authority = "|".join([action, base.CHANNEL, *base.CALLER.values()])
        sock.sendall(peers.proxy_header(authority, "guest", "10.0.0.10", 8080))
        return sock

    def status(self, *headers, action="ok", **pseudo):
        """Return the answer's status, or None if the stream is reset."""
        sock, http = self.dial(action), connection(client_side=True)
        pseudo = {
            "method": "GET",
            "scheme": "http",
            "authority": "a.test",
            "path": "/open",
        } | pseudo
        first = [(f":{name}", value) for name, value in pseudo.items()]
        http.send_headers(1, [*first, *headers], end_stream=True)
        for event in events(sock, http):
            if isinstance(event, h2.events.ResponseReceived):
                return int(dict(event.headers)[":status"])
            if isinstance(event, h2.events.StreamReset):
                return None
        return None

    def test_the_backend_sees_only_the_true_identity(self):
        self.offer()
        forged = "x-channel-project-id", "x_channel_project_id"
        self.assertEqual(200, self.status(*((x, "admin") for x in forged)))
        (seen,) = self.server.seen
        self.assertIn((":authority", "a.test"), seen)
        self.assertIn(("x-channel-project-id", "alice"), seen)
        self.assertNotIn("admin", dict(seen).values())
        self.assertEqual(403, self.status(action="deny"))

    def test_no_pseudo_header_or_host_passes_the_allow_list(self):
        self.offer({"allow": [{"path_prefix": "/open"}]})
        self.assertEqual(403, self.status(path="/closed"))
        for pseudo in (
            {"authority": "a.test/closed?"},
            {"authority": "a.test/open/..", "path": "/closed"},
            {"scheme": "http://a.test/closed?"},
            {"path": "http://a.test/closed"},
            {"method": "GET /closed?"},
        ):
            self.status(**pseudo)
        self.status(("host", "a.test/closed?"))
        guest = peers.Guest(self.dial())
        self.addCleanup(guest.close)
        guest.send(b"GET /open HTTP/1.1\r\nHost: a.test/closed?\r\n\r\n")
        guest.read()
        self.assertEqual(200, self.status())
        self.assertEqual(
            {("GET", "/open")},
            {(x[":method"], x[":path"]) for x in map(dict, self.server.seen)},
        )

    def test_a_host_header_cannot_differ_from_the_authority(self):
        self.offer(hostnames=["a.test"])
        self.assertEqual(421, self.status(("host", "a.test"), authority="b"))
        self.status(("host", "b.test"))
        self.assertNotIn("b.test", repr(self.server.seen))

    def test_a_change_applies_to_an_open_connection(self):
        self.offer()
        sock, http = self.dial(), connection(client_side=True)

        def ask(stream_id):
            request = {
                ":method": "POST",
                ":scheme": "http",
                ":authority": "a.test",
                ":path": "/",
                "te": "trailers",
            }
            http.send_headers(stream_id, [*request.items()], end_stream=True)
            # The h2 library cannot read an answer that follows a GOAWAY.
            sock.sendall(http.data_to_send())
            waiting.until(lambda: self.server.seen, "the request")
            return dict(self.server.seen.pop())

        self.assertNotIn("x-new", ask(1))
        self.offer({"headers": {"X-New": "{project_id}"}})
        seen = ask(3)
        self.assertEqual(("alice", "trailers"), (seen["x-new"], seen["te"]))

    def test_a_reset_reaches_the_backend_after_a_reload(self):
        self.offer()
        sock, http = self.dial(), connection(client_side=True)
        head = [(":method", "GET"), (":scheme", "http"), (":authority", "a")]

        def send(what, count):
            sock.sendall(http.data_to_send())
            waiting.until(lambda: len(self.server.seen) >= count, what)

        http.send_headers(1, [*head, (":path", "/silent")], end_stream=True)
        send("the first request", 1)
        self.offer({"headers": {"X-New": "1"}})
        http.send_headers(3, [*head, (":path", "/silent")], end_stream=True)
        send("the second request", 2)
        self.assertIn(("x-new", "1"), self.server.seen[1])
        http.reset_stream(3)
        send("its reset", 3)
        self.assertIn("reset", dict(self.server.seen[2]))

    def test_health_checks_speak_http2(self):
        self.offer(health_check={"type": "http", "path": "/up", "interval": 1})
        waiting.until(lambda: self.server.seen, "a probe")
        self.assertIn((":path", "/up"), self.server.seen[0])
