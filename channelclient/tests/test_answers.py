"""Answers that today's API never gives: a newer one's, or a proxy's."""

import http.server
import json
import socket
import threading

from keystoneauth1 import fixture, session, token_endpoint
from keystoneauth1.identity import v3
import testtools

from channelclient import errors, transport
from channelclient.client import Client
from channelclient.osc import columns

AGENT = {
    "host": "node1",
    "version": "9.0",
    "gateway": False,
    "alive": True,
    "interval": 10,
    "created_at": "2026-01-01T00:00:00Z",
    "reported_at": "2026-01-01T00:00:00Z",
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers))
        status, body = self.server.answers.pop(0)
        if not isinstance(body, str):
            body = json.dumps(body)
        self.send_response(status)
        self.send_header("X-Subject-Token", "from-keystone")
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass


class AnswersTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        self.seen = server.seen = []
        self.answers = server.answers = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"

    def client(self, url=None, **options):
        auth = token_endpoint.Token(url or self.url, "token")
        return Client(session.Session(auth, timeout=30), **options)

    def keystone_client(self, **options):
        auth = v3.Password(f"{self.url}/v3", user_id="u", password="p")
        return Client(session.Session(auth), **options)

    def test_new_fields_are_kept(self):
        sent = AGENT | {"zone": {"racks": [{"row": 1}]}, "hosts": [{"a": 1}]}
        self.answers.append((200, {"agent": sent, "more": 1}))
        agent = self.client().agents.get("node1")
        self.assertEqual(2026, agent.created_at.year)
        self.assertEqual(sent, agent.to_dict())
        self.assertIn("row", str(columns.cell("zone", sent["zone"])))

    def test_headers_and_endpoint_spellings(self):
        for suffix in ("", "/", "/v1", "/v1/"):
            self.answers.append((200, {"agent": AGENT}))
            self.client(
                f"{self.url}/channel{suffix}", global_request_id="req-1"
            ).agents.get("a/b?c")
            path, headers = self.seen.pop()
            self.assertEqual("/channel/v1/agents/a%2Fb%3Fc", path)
            self.assertEqual("channel 1.2", headers["OpenStack-API-Version"])
            self.assertEqual("req-1", headers["X-OpenStack-Request-ID"])

    def test_an_older_api_is_asked_for_its_newest_microversion(self):
        self.patch(transport, "API_VERSION", "1.7")
        version = {"version": {"max_version": "1.2"}}
        agent = (200, {"agent": AGENT})
        self.answers += [(406, ""), (200, version), agent, agent]
        client = self.client()
        for _ in range(2):
            self.assertEqual("node1", client.agents.get("node1").host)
        self.assertEqual(
            [f"channel {each}" for each in ("1.7", "latest", "1.2", "1.2")],
            [headers["OpenStack-API-Version"] for _, headers in self.seen],
        )

    def test_a_refused_microversion_is_otherwise_an_error(self):
        refused, version = (
            (406, ""),
            (200, {"version": {"max_version": "1.0"}}),
        )
        for options, answers in (
            ({"api_version": transport.API_VERSION}, [refused]),
            ({}, [refused, version, refused]),
            ({}, [refused, (200, {"version": []})]),
        ):
            self.answers += answers
            get = self.client(**options).agents.get
            error = self.assertRaises(errors.ApiError, get, "node1")
            self.assertEqual((406, []), (error.status, self.answers))

    def test_no_id_can_name_another_route(self):
        for project_id in ("", ".", ".."):
            self.assertRaises(
                errors.ChannelError,
                self.client().channels.remove_project,
                "web",
                project_id,
            )
        self.assertEqual([], self.seen)

    def test_paging_stays_on_the_endpoint(self):
        link = {"rel": "next", "href": "http://127.0.0.1:1/v1/x?marker=a%20b"}
        self.answers += [
            (200, {"agents": [AGENT], "agents_links": [link]}),
            (200, {"agents": [AGENT]}),
        ]
        self.assertEqual(2, len([*self.client().agents.list(alive=True)]))
        self.assertEqual("/v1/agents?alive=true&marker=a+b", self.seen[1][0])

    def test_the_catalogue_gives_the_endpoint(self):
        token = fixture.V3Token()
        token.set_project_scope()
        service = token.add_service("channel")
        for region in ("one", "two"):
            service.add_standard_endpoints(
                public=f"{self.url}/{region}/public",
                internal=f"{self.url}/{region}/internal",
                region=region,
            )
        self.answers += [(201, token), (200, {"agent": AGENT})]
        client = self.keystone_client(interface="internal", region_name="two")
        client.agents.get("node1")
        path, headers = self.seen[1]
        self.assertEqual("/two/internal/v1/agents/node1", path)
        self.assertEqual("from-keystone", headers["X-Auth-Token"])

    def test_not_in_the_catalogue(self):
        token = fixture.V3Token()
        token.add_service("compute").add_standard_endpoints(public=self.url)
        self.answers.append((201, token))
        error = self.assertRaises(
            errors.Unreachable, self.keystone_client().agents.get, "node1"
        )
        self.assertIn("endpoint for channel service not found", str(error))

    def test_keystone_refuses(self):
        self.answers.append((401, {"error": {"message": "Wrong password"}}))
        error = self.assertRaises(
            errors.Unauthorized, self.keystone_client().agents.get, "node1"
        )
        self.assertIn("Could not get a token", str(error))

    def test_an_error_page(self):
        self.answers.append((502, "<html>\nBad\n</html>"))
        error = self.assertRaises(
            errors.ServerError, self.client().agents.get, "node1"
        )
        self.assertEqual((502, None), (error.status, error.code))
        self.assertEqual(
            f"{self.url}/v1/agents/node1 answered Bad Gateway (HTTP 502)",
            str(error),
        )

    def test_an_error_is_one_line_of_text(self):
        self.answers.append((418, {"errors": [{"detail": "a\nb\x1b[2J"}]}))
        error = self.assertRaises(
            errors.ApiError, self.client().agents.get, "node1"
        )
        self.assertEqual(r"a\nb\x1b[2J (HTTP 418)", str(error))

    def test_another_service(self):
        agents = self.client().agents
        for body in ("<html>", [], {}, {"agent": {"host": 1}, "agents": [1]}):
            for call in (lambda: agents.get("node1"), agents.page):
                self.answers.append((200, body))
                self.assertRaises(errors.BadResponse, call)

    def test_no_answer(self):
        with socket.socket() as silent:
            silent.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{silent.getsockname()[1]}"
            error = self.assertRaises(
                errors.Unreachable, self.client(url).agents.page
            )
            self.assertEqual(
                f"Cannot reach the channel service at {url}: Connection "
                "refused",
                str(error),
            )
            silent.listen()
            auth = token_endpoint.Token(url, "token")
            hasty = Client(session.Session(auth, timeout=0.01))
            error = self.assertRaises(errors.Unreachable, hasty.agents.page)
            self.assertIn("timed out", str(error))

    def test_an_endpoint_with_no_scheme(self):
        error = self.assertRaises(
            errors.Unreachable, self.client("localhost:9797").agents.page
        )
        self.assertIn("must start with http://", str(error))
