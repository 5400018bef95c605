"""A ``Location`` that names a backend leads back to the channel."""

from channelsvc.tests import certificates
from channelsvc.tests.functional.haproxy import base, peers

DIALLED = "192.0.2.1:8080"


def redirect(message, reader, writer):
    peers.answer(writer, b"", f"Location: {message.get('To')[0]}")


class RedirectTest(base.HAProxyTestCase):
    def location(self, sent, host=DIALLED, path="/", **caller):
        guest = self.guest(**caller)
        named = f"Host: {host}\r\n" if host else ""
        head = f"GET {path} HTTP/1.0\r\n{named}To: {sent}\r\n\r\n"
        guest.send(head.encode())
        (location,) = guest.read().get("Location")
        return location

    def assert_rewritten(self, *origins):
        for origin in origins:
            for rest in "", "/a//b@c:1?d=http://e/#f", "?a=/@", "#a":
                self.assertEqual(
                    f"http://{DIALLED}{rest}",
                    self.location(origin + rest),
                    origin,
                )

    def assert_unchanged(self, *locations):
        self.assertEqual(locations, tuple(map(self.location, locations)))

    def test_every_spelling_of_a_backend_and_nothing_else(self):
        port = self.backend(behaviour=redirect).port
        self.serve(
            base.channel(
                {"host": "shelf.example", "port": port},
                {"host": "::1", "port": 81, "backup": True},
                addresses={"shelf.example": ["127.0.0.1"], "::1": ["::1"]},
            )
        )
        self.assert_rewritten(
            f"http://shelf.example:{port}",
            f"HTTPS://Shelf.Example.:0{port}",
            f"//127.0.0.1:{port}",
            f"http://[::FFFF:7f00:1]:{port}",
            "http://[0:0::0001]:81",
            "http://[::1]",
            "http://shelf.example:",
            f"http://192.0.2.1:{port}",
            f"https://{DIALLED}",
        )
        self.assertEqual(
            f"http://me:pw@{DIALLED}/",
            self.location(f"http://me:pw@shelf.example:{port}/"),
        )
        self.assert_unchanged(
            "/relative//shelf.example",
            f"ftp://shelf.example:{port}/",
            f"http://shelf.example.org:{port}/",
            f"http://127.0.0.1x.example:{port}/",
            f"http://127.0.0.10:{port}/",
            f"http://shelf.example:{port}@elsewhere/",
            f"http://elsewhere/?next=http://shelf.example:{port}/",
            "http://shelf.example:81/",
            "http://192.0.2.1:9999/",
            "https://shelf.example/",
            "https://192.0.2.1/",
        )

    def test_names_that_a_tls_backend_is_sent(self):
        authority = certificates.Authority()
        context = authority.issue("tls.example").as_server()
        backend = self.backend(behaviour=redirect, context=context)
        tls = {
            "ca_certificate": authority.certificate,
            "server_name": "tls.example",
        }
        self.serve(
            base.channel(backend, http={"tls": tls, "host": "www.example:81"})
        )
        self.assert_rewritten(
            "https://tls.example",
            "https://www.example:81",
            f"https://www.example:{backend.port}",
        )
        self.assert_unchanged("https://tls.example:81/", "http://192.0.2.1/a")
        # A guest that dials port 80 sends a Host with no port.
        self.assertEqual(
            "http://192.0.2.1/a",
            self.location("https://192.0.2.1/a", "192.0.2.1"),
        )

    def test_port_80_of_the_dialled_host_is_another_service(self):
        self.serve_one(redirect)
        self.assert_unchanged(
            "http://192.0.2.1/latest/meta-data",
            "//192.0.2.1/a",
            "http://192.0.2.1/",
        )

    def test_port_80_of_the_dialled_host_is_a_backend_that_has_it(self):
        backend = self.backend(behaviour=redirect)
        spare = {"host": "::1", "port": 80, "backup": True}
        self.serve(base.channel(backend, spare))
        self.assert_rewritten("http://192.0.2.1")

    def test_a_redirect_that_adds_a_slash_may_leave_its_port_out(self):
        """As nginx's does, with ``port_in_redirect off``."""
        self.serve_one(redirect)
        for path, sent, host in [
            ("/shelf", "/shelf/", DIALLED),
            ("/a/b?c=/d", "/a/b/?c=/d", DIALLED),
            ("/caf%c3%a9", "/caf%C3%A9/", DIALLED),
            ("/shelf", "/other/", "192.0.2.1"),
            ("/shelf", "/shelf", "192.0.2.1"),
        ]:
            self.assertEqual(
                f"http://{host}{sent}",
                self.location(f"http://192.0.2.1{sent}", path=path),
            )

    def test_backend_without_a_port_can_redirect_to_another_one(self):
        port = self.backend(behaviour=redirect).port
        self.serve(
            base.channel({"host": "127.0.0.1"}, ports=[*range(81, 144), port])
        )
        for sent, expected in [
            (f"http://127.0.0.1:{port}/", "http://[fd00::1]:5/"),
            ("http://127.0.0.1:143/", "http://[fd00::1]:143/"),
            ("https://[fd00::1]:81/", "http://[fd00::1]:81/"),
            ("http://127.0.0.1:144/", "http://127.0.0.1:144/"),
        ]:
            self.assertEqual(
                expected, self.location(sent, "[fd00::1]:5", port=port)
            )

    def test_without_a_usable_host_the_dialled_address_stands_in(self):
        port = self.serve_one(redirect).port
        sent = f"http://127.0.0.1:{port}/a"
        # The fixture's PROXY header has one address for both ends.
        for host, address, expected in [
            (None, "10.0.0.10", "http://10.0.0.10:8080/a"),
            (None, "fd00::1", "http://[fd00::1]:8080/a"),
            (r"\x0d\x0aa", "10.0.0.10", "http://10.0.0.10:8080/a"),
        ]:
            self.assertEqual(
                expected, self.location(sent, host, source=address)
            )
