"""The allow-list, and the limits on rate, time and size."""

import re
import select
import subprocess
import time

from channelsvc.sandbox import waiting
from channelsvc.tests.functional.haproxy import base, peers

ALLOW = [
    {"methods": ["POST"], "path_prefix": "/api/v1/push"},
    {"path_prefix": "/v1/AUTH_a/"},
    {"methods": ["GET"], "path_prefix": "/caf\u00e9 (1)"},
    {"methods": ["OPTIONS"]},
    {"methods": ["PATCH"], "exact": True},
    {"methods": ["PATCH"], "path_prefix": "/v2", "exact": True},
]


class AllowTest(base.HAProxyTestCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve_one(http={"allow": ALLOW})

    def assert_all_refused(self, targets, method="POST"):
        for target in targets:
            self.assertIn(
                self.ask(target, method=method).status, (400, 403), target
            )
        self.assertEqual([], self.server.seen)

    def test_prefix_matches_whole_segments(self):
        self.assert_all_refused(
            [
                "/",
                "/api/v1",
                "/api/v1/pushy",
                "/api/v1/push;x",
                "/api/v1/push%2fx",
                "/api/v1/push\\x",
                "/API/v1/push",
                "//api/v1/push",
                "/api//v1/push",
                "/admin/api/v1/push",
                "/admin?/api/v1/push",
                "/admin#/api/v1/push",
                "/admin/../api/v1/push",
                "http://channel/admin",
                "http://channel?/api/v1/push",
                "http://channel#/api/v1/push",
                "*",
            ]
        )

    def test_an_exact_entry_leaves_out_what_is_below(self):
        self.assert_all_refused(
            ["/a", "//", "//v2", "/v2/a", "/v2//", "/v2/..", "/v2%0a", "/v2a"],
            method="PATCH",
        )
        for target in "/", "/?a=/b", "/v2", "/v2/":
            self.assertEqual(
                200, self.ask(target, method="PATCH").status, target
            )

    def test_no_spelling_of_a_parent_segment_passes(self):
        parents = [
            *("..", ".%2e", "%2E%2e", "%252e%252E", "%25%32%65%25%32%65"),
            *("%25252e.", "%u002e%u002e", "%c0%ae%c0%ae", "%ef%bc%8e."),
            *("..;", "..;x=y", "..%3bx", "..%00", "..%20", ".%09.", "%%32e."),
        ]
        slashes = ["/", "//", "\\", "%2f", "%5C", "%252f", "%c0%af"]
        self.assert_all_refused(
            f"/api/v1/push/{target}"
            for parent in parents
            for slash in slashes
            for target in [
                parent,
                f"{parent}?x",
                f"{parent}{slash}query",
                f"x{slash}{parent}",
            ]
        )

    def test_method_cannot_be_overridden(self):
        self.assert_all_refused(["/api/v1/push"], method="DELETE")
        self.assert_all_refused(["/api/v1/push"], method="post")
        self.assert_all_refused(
            f"/api/v1/push?{query}=delete"
            for query in ["_method", "a=b&%5fMeth%6Fd", "a;_method", ".method"]
        )
        self.ask(
            "/api/v1/push",
            "X-HTTP-Method-Override: forged",
            "X_Method_Override: forged",
            "X-Original-URL: /forged",
            "SCRIPT_NAME: /forged",
            method="POST",
        )
        (seen,) = self.server.seen
        self.assertNotIn("forged", str(seen))

    def test_odd_but_harmless_paths_pass_unchanged(self):
        names = [
            *("", "/", "//a//", "/a;b=c", "/a\\b", "/a%2Fb", "/100%25"),
            *("/a..b", "/..a/b..", "/.../.", "/.hidden", "/%E2%82%AC%20%ff"),
            *("/a+b?marker=../..&_method=x", "/%252e"),
        ]
        for method, target in [
            *(("PUT", f"/v1/AUTH_a{name}") for name in names),
            ("POST", "/api/v1/push?payment_method=card"),
            ("GET", "/caf%C3%A9%20(1)/x"),
            ("GET", "/caf%c3%a9%20%281%29"),
            ("OPTIONS", "/any/../where"),
            ("OPTIONS", "*"),
        ]:
            self.assertEqual(
                200, self.ask(target, method=method).status, target
            )
            self.assertEqual(target, self.server.seen[-1].target)

    def test_each_request_on_a_connection_is_checked(self):
        guest = self.guest()
        self.assertEqual(200, guest.ask("/v1/AUTH_a").status)
        self.assert_refused(guest, guest.ask("/v1/AUTH_b"), 403)
        self.assertEqual({"not_allowed": 1}, self.counted().refused)


class RateTest(base.HAProxyTestCase):
    def exhaust(self, **caller):
        """Ask until refused, and return how many requests were served."""
        guest = self.guest(**caller)
        for served in range(1000):
            if (response := guest.ask()).status != 200:
                self.assert_refused(guest, response, 503)
                return served
        self.fail("the rate was never limited")

    def test_rate_is_per_guest_and_channel(self):
        backend, other = self.backend(), base.new_id()
        self.start(rate_per_guest=3)
        self.serve(
            base.channel(backend, limits={"rate_per_guest": 5}),
            base.channel(backend, id=other),
        )
        self.assertGreaterEqual(self.exhaust(), 5)
        self.assertGreaterEqual(self.exhaust(guest_id="neighbour"), 5)
        self.assertGreaterEqual(self.exhaust(channel_id=other), 3)
        self.assertEqual({"rate_limit": 2}, self.counted().refused)

    def test_guest_that_keeps_asking_gets_its_rate_and_no_more(self):
        backend = self.serve_one(limits={"rate_per_guest": 5})
        began = time.monotonic()
        waiting.until(
            lambda: [self.ask() for _ in range(20)] and len(backend.seen) > 10,
            "requests to be served beside the refused ones",
        )
        self.assertLessEqual(
            len(backend.seen), 5 * (time.monotonic() - began + 2)
        )

    def test_a_stalled_reader_keeps_little_in_the_kernel(self):
        def download(message, reader, writer):
            peers.answer(writer, bytes(32 * 2**20))

        backend, guest = self.serve_one(download), self.guest()
        guest.send(peers.request())
        guest.read(head_only=True)
        # Reading fast is what makes the kernel enlarge a buffer.
        guest.stream.read(16 * 2**20)
        listing = subprocess.check_output(
            ["ss", "-Htnm", f"dport = :{backend.port}"], text=True
        )
        sizes = [int(each) for each in re.findall(r"\b[rt]b(\d+)", listing)]
        self.assertEqual([256 * 1024] * 2, sizes)

    def test_trickled_headers_time_out(self):
        self.start(header_timeout=1)
        self.serve_one()
        idle, kept = self.guest(), self.guest()
        for guest in idle, kept:
            self.assertEqual(200, guest.ask().status)
        for guest in self.guest(), kept:
            guest.send(b"GET / HTTP/1.1\r\nX: ")
            for _ in range(300):
                if select.select([guest.socket], [], [], 0.13)[0]:
                    break
                guest.send(b"x")
            self.assertEqual(408, guest.read().status)
        self.assertEqual(200, idle.ask().status)


class MaxBodyTest(base.HAProxyTestCase):
    LIMIT = 300_000

    def upload(self, size):
        guest = self.guest()
        body = b"".join(
            peers.chunk(bytes(min(7000, size - start)))
            for start in range(0, size, 7000)
        )
        head = peers.request("/", "Transfer-Encoding: chunked", method="PUT")
        guest.send(head + body + peers.chunk(b""))
        return guest

    def test_declared_length(self):
        backend = self.serve_one(http={"max_body": self.LIMIT})
        self.assertEqual(200, self.ask(body=bytes(self.LIMIT)).status)
        for length in self.LIMIT + 1, 2**32 + 1, 2**63 - 1:
            response = self.ask("/", f"Content-Length: {length}")
            self.assertEqual(413, response.status)
            self.assertEqual(["close"], response.get("Connection"))
        self.assertEqual(1, len(backend.seen))

    def test_chunked_body(self):
        backend = self.serve_one(http={"max_body": self.LIMIT})
        self.assertEqual(200, self.upload(self.LIMIT).read().status)
        self.assertEqual(bytes(self.LIMIT), backend.seen[0].body)
        guest = self.upload(self.LIMIT + 1)
        self.assert_refused(guest, guest.read(), 413)
        # The backend never had the end of it, so it cannot act on a part.
        self.assertEqual(b"", b"".join(s.body for s in backend.seen[1:]))
        self.assertEqual({"too_large": 1}, self.counted().refused)

    def test_zero_allows_no_body(self):
        self.serve_one(http={"max_body": 0})
        self.assertEqual(200, self.ask().status)
        self.assertEqual(200, self.upload(0).read().status)
        guests = [self.upload(1) for _ in range(12)]
        self.assertEqual([413] * 12, [each.read().status for each in guests])
        self.assertEqual({"too_large": 12}, self.counted().refused)
        self.assertEqual(413, self.ask(body=b"x").status)
