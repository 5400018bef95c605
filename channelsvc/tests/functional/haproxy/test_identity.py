"""What a backend is told about the caller, whatever the guest sends."""

import hmac
import re

from channelsvc.model.intent.template import IDENTITY_HEADERS
from channelsvc.tests.functional.haproxy import base, peers

OWN = {"headers": {"X-Scope-OrgID": "{project_id}"}}
KEY = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="
FORGED = peers.request("/second", "X-Channel-Project-Id: forged")


def careless(message, reader, writer):
    """Leave bodies unread, so that they are taken for requests."""
    peers.answer(writer, message.line.encode())


def switching(message, reader, writer):
    """Agree to any upgrade, asked for or not, and then echo."""
    writer.write(
        b"HTTP/1.1 101 Switching Protocols\r\n"
        b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
        b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"
    )
    while data := reader.read1(65536):
        writer.write(data)


class IdentityTest(base.HAProxyTestCase):
    def test_backend_gets_each_field(self):
        backend = self.serve_one(
            http={"headers": {"X-Who": "{{{project_id}}} at {ip}"}}
        )
        for source in "10.0.0.10", "fe80::f816:3eff:fe00:1":
            self.assertEqual(200, self.ask(source=source).status)
            seen = backend.seen[-1]
            fields = {"channel_id": base.CHANNEL, "ip": source, **base.CALLER}
            for field, name in IDENTITY_HEADERS.items():
                self.assertEqual([fields[field]], seen.get(name))
            self.assertEqual([f"{{alice}} at {source}"], seen.get("X-Who"))

    def _ask_nova(self, secret, **caller):
        backend = self.serve_one(
            http={"nova_metadata": True}, signing_secret=secret
        )
        self.ask(
            "/",
            "X-Instance-ID: forged",
            "x_instance_id_signature: forged",
            "X.Tenant.ID: forged",
            "X-Metadata-Provider: forged",
            "X_Metadata_Provider_Signature: forged",
            "X-Forwarded-For: forged",
            **caller,
        )
        seen = backend.seen[-1]
        self.assertNotIn("forged", repr(seen.headers))
        return seen

    def test_nova_gets_its_signed_headers(self):
        server = base.CALLER["instance_id"]
        secret = "a 'shared', secret)"
        seen = self._ask_nova(secret)
        signed = hmac.new(secret.encode(), server.encode(), "sha256")
        self.assertEqual([server], seen.get("X-Instance-ID"))
        self.assertEqual(["alice"], seen.get("X-Tenant-ID"))
        self.assertEqual(
            [signed.hexdigest()], seen.get("X-Instance-ID-Signature")
        )

    def test_nothing_is_signed_for_nova_without_a_server(self):
        seen = self._ask_nova("secret", instance_id="")
        self.assertEqual([], seen.get("X-Instance-ID-Signature"))

    def test_header_of_a_missing_field_is_left_out(self):
        backend = self.serve_one(
            http={"headers": {"X-Vm": "vm-{instance_id}", "X-Ip": "{ip}"}}
        )
        self.ask(
            "/",
            "X-Vm: forged",
            "X-Channel-Port-Id: forged",
            project_id="",
            port_id="",
            instance_id="",
        )
        self.assertEqual(
            {
                "host",
                "x-channel-id",
                "x-channel-network-id",
                "x-forwarded-for",
                "x-ip",
            },
            {name.lower() for name, _ in backend.seen[0].headers},
        )

    def test_the_relays_decision_selects_the_status(self):
        backend = self.serve_one()
        for action, status in [
            ("deny", 403),
            ("later", 503),
            ("busy", 503),
            ("from-a-newer-relay", 403),
        ]:
            guest = self.guest(action=action)
            self.assert_refused(guest, guest.ask(), status)
        self.assertEqual([], backend.seen)
        self.assertEqual(
            {"denied": 2, "identity_unknown": 1, "busy": 1},
            self.counted().refused,
        )

    def test_channel_that_is_not_served_gets_503(self):
        self.serve_one()
        guest = self.guest(base.new_id())
        self.assert_refused(guest, guest.ask(), 503)

    def test_no_spelling_of_a_reserved_header_gets_through(self):
        backend = self.serve_one(http=OWN)
        for name in [
            *IDENTITY_HEADERS.values(),
            "X-Channel-Signature",
            "X-Scope-OrgID",
            "Forwarded",
            "X-Real-IP",
            "X-Forwarded-Host",
        ]:
            spellings = [
                f"{case(name.replace('-', separator))}: forged"
                for separator in "-_.!#$%&'*+^`|~"
                for case in (str.lower, str.upper)
            ]
            self.assertEqual(200, self.ask("/", *spellings).status)
        self.assertNotIn("forged", str(backend.seen))
        self.assertEqual(["alice"], backend.seen[-1].get("X-Scope-OrgID"))

    def test_connection_header_hides_nothing(self):
        backend = self.serve_one(http=OWN)
        self.ask(
            "/",
            "Connection: keep-alive, X-Channel-Project-Id, X-Scope-OrgID",
            "Proxy-Connection: X-Channel-Project-Id",
        )
        (seen,) = backend.seen
        self.assertEqual(["alice"], seen.get("X-Channel-Project-Id"))
        self.assertEqual(["alice"], seen.get("X-Scope-OrgID"))
        self.assertEqual([], seen.get("Connection"))
        self.assertEqual([], seen.get("Proxy-Connection"))

    def test_malformed_requests_forge_nothing(self):
        backend = self.serve_one()
        forged = b"X-Channel-Project-Id: forged"
        size = len(FORGED) + 5
        for rest in [
            b"A: b\r\n " + forged + b"\r\n\r\n",
            b"A: b\r\n\t" + forged + b"\r\n\r\n",
            b"A: b\r" + forged + b"\r\n\r\n",
            b"A: b\n" + forged + b"\r\n\r\n",
            b"A: b\0" + forged + b"\r\n\r\n",
            b"X-Channel-Project-Id : forged\r\n\r\n",
            b"X-Channel-Project-Id\xa0: forged\r\n\r\n",
            b": empty\r\nContent-Length: %d\r\n\r\n%s" % (size - 5, FORGED),
            *(
                framing.replace(b"SIZE", b"%d" % size)
                + b"\r\n\r\n0\r\n\r\n"
                + FORGED
                for framing in [
                    b"Content-Length: SIZE\r\nTransfer-Encoding: chunked",
                    b"Content-Length: 5\r\nContent-Length: SIZE",
                    b"Content-Length:\r\nContent-Length: 5",
                    b"Content-Length: +5",
                    b"Transfer-Encoding: chunked, identity",
                    b"Transfer-Encoding: xchunked",
                    b"Content_Length: 5\r\nContent-Length: SIZE",
                    b"Transfer_Encoding: chunked\r\nContent-Length: SIZE",
                ]
            ),
        ]:
            guest = self.guest()
            guest.send(b"POST / HTTP/1.1\r\nHost: channel\r\n" + rest)
            self.assertIsNotNone(guest.read(), rest)
        self.assertEqual(200, self.ask().status)
        for seen in backend.seen:
            self.assertEqual(["alice"], seen.get("X-Channel-Project-Id"))
            framing = seen.get("Content-Length") + seen.get(
                "Transfer-Encoding"
            )
            self.assertLess(len(framing), 2, seen)
            for name, value in seen.headers:
                self.assertTrue(re.fullmatch(r"[\w-]+", name), seen)
                self.assertFalse(re.search("[\r\n\0]", value), seen)

    def test_http2_prior_knowledge_is_refused(self):
        backend = self.serve_one()
        guest = self.guest()
        guest.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
        self.assertIn(guest.read().status, (400, 405))
        self.assertEqual([], backend.seen)

    def test_announcing_a_reserved_trailer_is_refused(self):
        backend = self.serve_one(http=OWN)
        for names in (
            "X-Channel-Port-Id",
            "ETag, x_scope.orgid",
            '"a, Forwarded',
        ):
            guest = self.guest()
            self.assert_refused(
                guest, guest.ask("/", f"Trailer: {names}"), 400
            )
        self.assertEqual([], backend.seen)
        self.assertEqual(200, self.ask("/", "Trailer: ETag, X-Scope").status)

    def test_trailers_never_become_headers(self):
        backend = self.serve_one()
        guest = self.guest()
        guest.send(
            peers.request("/", "Transfer-Encoding: chunked", method="POST")
            + b"1\r\na\r\n0\r\nX-Channel-Project-Id: forged\r\n\r\n"
        )
        self.assertEqual(200, guest.read().status)
        self.assertEqual(
            ["alice"], backend.seen[0].get("X-Channel-Project-Id")
        )

    def test_trace_cannot_echo_the_channels_headers(self):
        backend = self.serve_one(http={"headers": {"Authorization": "secret"}})
        for method in "TRACE", "Trace", "TRACK":
            guest = self.guest()
            self.assert_refused(guest, guest.ask(method=method), 405)
        self.assertEqual([], backend.seen)


class CarelessBackendTest(base.HAProxyTestCase):
    def test_guests_never_share_a_backend_connection(self):
        backend = self.serve_one(careless)
        for project_id in "alice", "bob", "carol":
            guest = self.connect(project_id=project_id)
            for _ in range(3):
                guest.ask()
            guest.close()
        self.assertEqual(
            [1, 1, 1, 2, 2, 2, 3, 3, 3],
            [seen.connection for seen in backend.seen],
        )

    def test_request_with_a_body_is_the_last_on_its_connection(self):
        backend = self.serve_one(careless)
        for framed in [
            peers.request("/first", method="POST", body=FORGED),
            peers.request("/first", body=FORGED),
            peers.request("/first", f"Content-Length: {2**32}") + FORGED,
            peers.request("/first", "Transfer-Encoding: chunked")
            + peers.chunk(FORGED)
            + peers.chunk(b""),
        ]:
            guest = self.guest()
            guest.send(framed)
            self.assertEqual(b"/first", guest.read().body.split()[1])
            self.assertEqual(b"GET /other HTTP/1.1", self.ask("/other").body)
        for first in (s for s in backend.seen if "/first" in s.line):
            self.assertEqual(["close"], first.get("Connection"))

    def test_http_1_0_with_a_body_cannot_ask_for_keep_alive(self):
        backend = self.serve_one()
        framed = peers.request(
            "/", "Connection: keep-alive", method="PUT", body=FORGED
        )
        guest = self.guest()
        guest.send(framed.replace(b"HTTP/1.1", b"HTTP/1.0", 1))
        self.assertEqual(200, guest.read().status)
        (seen,) = backend.seen
        self.assertEqual("PUT / HTTP/1.0", seen.line)
        self.assertNotIn("keep-alive", seen.get("Connection"))

    def test_guests_connection_outlives_a_body(self):
        backend = self.serve_one()
        guest = self.guest()
        for _ in range(3):
            self.assertEqual(200, guest.ask(method="PUT", body=b"x").status)
        self.assertEqual([1, 2, 3], [s.connection for s in backend.seen])

    def test_keep_alive_after_body(self):
        backend = self.serve_one(http={"keep_alive_after_body": True})
        guest = self.guest()
        for _ in range(3):
            guest.ask(method="PUT", body=b"x")
        self.assertEqual([1, 1, 1], [s.connection for s in backend.seen])

    def test_no_tunnel_but_an_allowed_websocket(self):
        backend = self.backend(behaviour=switching)
        for allowed, protocol, options in [
            (False, "websocket", {}),
            (True, "h2c", {}),
            (True, "other, websocket", {}),
            (True, "websocket", {"method": "POST"}),
            (True, "websocket", {"body": FORGED}),
        ]:
            self.serve(base.channel(backend, http={"websocket": allowed}))
            guest = self.guest()
            response = guest.ask(
                "/",
                "Connection: upgrade",
                f"Upgrade: {protocol}",
                KEY,
                **options,
            )
            self.assert_refused(guest, response, 502)
            self.assertEqual([], backend.seen[-1].get("Upgrade"))

    def test_connect_is_refused(self):
        backend = self.serve_one(careless)
        guest = self.guest()
        guest.send(b"CONNECT db:5432 HTTP/1.1\r\nHost: db:5432\r\n\r\n")
        self.assert_refused(guest, guest.read(), 405)
        self.assertEqual([], backend.seen)

    def test_websocket_where_allowed(self):
        backend = self.serve_one(switching, http={"websocket": True})
        guest = self.guest()
        response = guest.ask(
            "/", "Connection: Upgrade, X-Channel-Id", "Upgrade: WebSocket", KEY
        )
        self.assertEqual(101, response.status)
        guest.send(b"\x81\x02hi")
        self.assertEqual(b"\x81\x02hi", guest.stream.read(4))
        self.assertEqual(["upgrade"], backend.seen[0].get("Connection"))
        self.assertEqual([base.CHANNEL], backend.seen[0].get("X-Channel-Id"))

    def test_declined_upgrade_opens_no_tunnel(self):
        backend = self.serve_one(careless, http={"websocket": True})
        guest = self.guest()
        guest.send(
            peers.request(
                "/", "Connection: upgrade", "Upgrade: websocket", KEY
            )
            + FORGED
        )
        self.assertEqual(b"GET / HTTP/1.1", guest.read().body)
        self.assertEqual(b"GET /second HTTP/1.1", guest.read().body)
        self.assertNotIn("forged", str(backend.seen))
