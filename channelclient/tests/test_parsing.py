from argparse import ArgumentTypeError
import contextlib
import io
import os

import fixtures
import testtools

from channelclient.osc.arguments import files, parsing


class ParsingTest(testtools.TestCase):
    def accepts(self, parse, cases):
        self.assertEqual(cases, {text: parse(text) for text in cases})

    def refuses(self, parse, cases):
        for text, cause in cases.items():
            error = self.assertRaises(ArgumentTypeError, parse, text)
            self.assertIn(cause, str(error))

    def test_choice(self):
        protocol = parsing.choice("http", "tcp_udp")
        self.accepts(
            protocol,
            {"HTTP": "http", "tcp-udp": "tcp_udp", "TCP+UDP": "tcp_udp"},
        )
        self.refuses(protocol, {"ftp": "'ftp' is not one of http, tcp_udp"})

    def test_ports(self):
        self.accepts(
            parsing.ports,
            {
                "8082": [8082],
                "8081,8082": [8081, 8082],
                " 1, 65535,": [1, 65535],
                "27000-27002,53": [27000, 27001, 27002, 53],
            },
        )
        self.refuses(
            parsing.ports,
            {
                "0": "'0' is not a port",
                "65536": "'65536' is not a port",
                "80.0": "'80.0' is not a port",
                "8_0": "'8_0' is not a port",
                "1-99999999999": "'99999999999' is not a port",
                "9-1": "runs backwards",
                ",": "is empty",
            },
        )

    def test_backends(self):
        self.accepts(
            parsing.backends,
            {
                "db.example.com": [{"host": "db.example.com"}],
                "192.0.2.1:80": [{"host": "192.0.2.1", "port": 80}],
                "[2001:DB8:0::1]:80": [{"host": "2001:db8::1", "port": 80}],
                "[2001:db8::1]": [{"host": "2001:db8::1"}],
                "2001:db8::1": [{"host": "2001:db8::1"}],
                "HTTP://a:9009/": [{"host": "a", "port": 9009}],
                "http://a": [{"host": "a", "port": 80}],
                "https://[::1]/": [{"host": "::1", "port": 443}],
                "udp://a": [{"host": "a"}],
                "backup": [{"host": "backup"}],
                "a:1,weight=3, b:2,backup": [
                    {"host": "a", "port": 1, "weight": 3},
                    {"host": "b", "port": 2, "backup": True},
                ],
                "a,backup2,bakup.": [
                    {"host": "a"},
                    {"host": "backup2"},
                    {"host": "bakup."},
                ],
                "a,backup=False": [{"host": "a", "backup": False}],
            },
        )
        self.refuses(
            parsing.backends,
            {
                "a:": "'' is not a port",
                "a:http": "'http' is not a port",
                "a:1,2": "'2' is not weight=N",
                "a,wieght=2": "'wieght=2' is not weight=N",
                "a:27010,bakup": "'bakup' looks like a misspelt backup",
                "a,Backups": "'Backups' looks like a misspelt backup",
                "a,weight": "'weight' looks like a misspelt weight=N",
                "a,weight:2": "'weight:2' looks like a misspelt weight=N",
                "a,weight=x": "'x' is not a whole number",
                ":80": "is not HOST",
                "[a]:80": "is not HOST",
                "a b:80": "is not HOST",
                "ftp://a": "'ftp' is not one of http, https",
                "http://a/api/v1": "has a path",
            },
        )

    def test_errors_repeat_no_secret(self):
        for parse, text in (
            (parsing.backends, "http://user:hunter2@a/"),
            (parsing.header, "Bearer hunter2"),
        ):
            error = self.assertRaises(ArgumentTypeError, parse, text)
            self.assertNotIn("hunter2", str(error))

    def test_header(self):
        self.accepts(
            parsing.header,
            {
                "X-A: {project_id}": [("X-A", "{project_id}")],
                "X-A=b: c, d": [("X-A", "b: c, d")],
                "X-A:a=b": [("X-A", "a=b")],
                "X-A:": [("X-A", "")],
            },
        )

    def test_allowed_requests(self):
        for text, methods, path in (
            ("post /api/v1/push", ["POST"], "/api/v1/push"),
            ("GET, HEAD:/a,b c", ["GET", "HEAD"], "/a,b c"),
            ("/v1", None, "/v1"),
            ("* /v1", None, "/v1"),
            ("GET", ["GET"], "/"),
        ):
            self.assertEqual(
                [{"methods": methods, "path_prefix": path}],
                parsing.allowed_requests(text),
            )
        self.refuses(
            parsing.allowed_requests,
            {
                " ": "is not methods and a path",
                "POST api/v1": "is not methods and a path",
                "api/v1": "is not methods and a path",
            },
        )

    def test_quantities(self):
        self.accepts(parsing.seconds, {"0": 0, "90s": 90, "2H": 7200})
        self.accepts(
            parsing.size,
            {"7": 7, "16M": 2**24, "16 MiB": 2**24, "16MB": 16_000_000},
        )
        self.refuses(parsing.seconds, {"-1": "not a time", "1y": "not a time"})
        self.refuses(parsing.size, {"1.5M": "not a size"})
        self.refuses(parsing.positive, {"0": "must be 1 or more"})

    def test_cidrs(self):
        self.accepts(
            parsing.cidrs, {"10.1.2.3/8,::1": ["10.0.0.0/8", "::1/128"]}
        )
        self.refuses(parsing.cidrs, {"10/8": "'10/8'"})

    def test_guest_cast(self):
        self.accepts(parsing.guest_cast, {"a.b=x,y": [("a.b", ["x", "y"])]})
        self.refuses(parsing.guest_cast, {"a": "is not TOPIC=METHOD"})

    def test_sorting(self):
        self.accepts(
            parsing.sorting, {"Created-At:DESC,id": "created_at:desc,id:asc"}
        )
        self.refuses(parsing.sorting, {"name:up": "is not one of asc, desc"})


class FilesTest(testtools.TestCase):
    def file(self, content):
        path = os.path.join(self.useFixture(fixtures.TempDir()).path, "file")
        with open(path, "wb") as file:
            file.write(content)
        return path

    def test_a_secret_loses_only_what_editors_add(self):
        for data, warned in (
            (b"\xef\xbb\xbfs3 cret\r\n", False),
            (b"s3 cret \n", True),
            (b"\ts3 cret\xc2\xa0", True),
            (b"s3 cret\n   \n", True),
        ):
            with contextlib.redirect_stderr(io.StringIO()) as said:
                secret = files.line(self.file(data))
            self.assertEqual("s3 cret", secret)
            self.assertEqual(warned, "white space" in said.getvalue())
            self.assertNotIn("s3", said.getvalue())
        self.assertEqual("[***]", repr([secret]))

    def test_headers_with_any_line_end(self):
        for end in b"\n", b"\r\n", b"\r", b" \n", b"\xc2\xa0\n":
            self.assertEqual(
                [("A", "1"), ("B", "2")],
                files.headers(self.file(b"A: 1" + end + b"B: 2" + end)),
            )

    def test_standard_input(self):
        stdin = io.TextIOWrapper(io.BytesIO(b"A: 1\r\n\r\nB: 2\n"))
        self.useFixture(fixtures.MonkeyPatch("sys.stdin", stdin))
        self.assertEqual([("A", "1"), ("B", "2")], files.headers("-"))

    def test_unusable_files(self):
        for path, cause in (
            (self.file(b"\n"), "is empty"),
            (self.file(b"\xff"), "is not UTF-8"),
            (self.file(b"") + ".gone", "No such file"),
            ("/dev/zero", "is over 128 KiB"),
        ):
            error = self.assertRaises(ArgumentTypeError, files.text, path)
            self.assertIn(cause, str(error))
            self.assertIn(path, str(error))
