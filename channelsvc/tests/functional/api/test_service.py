"""Limits, outages, files that change, audit and metrics."""

import json
import os
import socket
import urllib.parse

from keystoneauth1.fixture import V3Token
from keystonemiddleware.fixture import AuthTokenFixture
import requests

from channelsvc.api.schema import limits
from channelsvc.api.server import Server
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import api


class LimitsTest(api.ApiTestCase):
    def raw(self, message):
        url = urllib.parse.urlsplit(self.url)
        with socket.create_connection((url.hostname, url.port), 60) as link:
            link.sendall(message)
            link.shutdown(socket.SHUT_WR)
            head, _, body = link.makefile("rb").read().partition(b"\r\n\r\n")
        error = json.JSONDecoder().raw_decode(body.decode())[0]["errors"][0]
        self.assertEqual(int(head.split()[1]), error["status"])
        return error["status"]

    def test_bad_bodies_are_named(self):
        def wrapped(text):
            return '{"channel": {"name": ' + text + "}}"

        for data, words in (
            ("", "not JSON"),
            (b"\xff", "UTF-8"),
            ("[]", '{"channel"'),
            ('{"channel": 1}', "must be a JSON object"),
            ('{"channel": {}, "channel": {}}', "twice"),
            (wrapped("NaN"), "NaN"),
            (wrapped("9" * 5000), "too long"),
            (wrapped('"\\ud800"'), "U+D800"),
            (wrapped('"a\\n"'), "U+000A"),
            (wrapped("[" * 11 + "]" * 11), "10 levels"),
            (wrapped("[" * 100_000), "10 levels"),
            (wrapped(str([0] * 10_001)), "10000 values"),
            (json.dumps(api.channel_body(ports=[1] * 65)), "at most 64"),
            (json.dumps(api.channel_body(ports=[80.0])), "ports[0]"),
        ):
            response = self.request("POST", "/channels", data=data)
            self.assertEqual(400, response.status_code, words)
            self.assertIn(words, str(response.json()))
        self.assertEqual([], self.call("GET", "/channels"))

    def test_the_size_limit_is_exact_with_or_without_a_length(self):
        fitting = json.dumps(api.channel_body()).encode()
        fitting = fitting.ljust(limits.BODY_BYTES)
        for form in bytes, lambda data: iter([data[:99], data[99:]]):
            self.call("POST", "/channels", data=form(fitting))
            for data in fitting + b" ", fitting * 8:
                self.refused(
                    413, "1048576 bytes", "POST", "/channels", data=form(data)
                )

    def test_broken_http_is_answered_in_json(self):
        post = b"POST /v1/channels HTTP/1.1\r\nX-Auth-Token: admin\r\n"
        for status, message in (
            (400, b"nonsense\r\n\r\n"),
            (400, b"GET http://[/ HTTP/1.1\r\n\r\n"),
            (400, b"GET //[x]/ HTTP/1.1\r\n\r\n"),
            (400, b"GET / HTTP/1.1\r\n folded: first\r\n\r\n"),
            (400, b"GET / HTTP/1.1\r\nA: b\r\n\tfolded\r\n\r\n"),
            (400, b"GET / HTTP/1.1\r\nContent-Length: -5\r\n\r\n"),
            (400, post + b"Transfer-Encoding: chunked\r\n\r\n-1\r\n"),
            (400, post + b"Content-Length: x\r\n\r\n"),
            (400, post + b"Content-Length: -5\r\n\r\n"),
            (400, post + b"Content-Length: 99\r\n\r\n{"),
            (400, post + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
            (413, post + b"Content-Length: 99999999999\r\n\r\n"),
            (413, post + b"X: " + b"x" * limits.HEADER_BYTES + b"\r\n\r\n"),
        ):
            self.assertEqual(status, self.raw(message), message[:99])
        self.assertNotIn("Traceback", self.log.output)


class ServiceTest(api.ApiTestCase):
    def test_a_lost_database_gives_503_until_it_is_back(self):
        path = self.api.directory / "channelsvc.db"
        os.rename(path, path.with_name("away"))
        path.mkdir()
        for request in (
            ("GET", f"{self.url}/healthcheck"),
            ("GET", "/bindings"),
            ("POST", "/channels", api.channel_body()),
        ):
            self.refused(503, "database", *request)
        path.rmdir()
        os.rename(path.with_name("away"), path)
        self.channel()

    def test_an_edited_policy_applies_and_a_broken_one_does_not(self):
        def statuses():
            return [
                self.request("GET", "/agents", user=user).status_code
                for user in ("admin", "alice")
            ]

        self.assertEqual([200, 403], statuses())
        for text, expected in (
            ('"agent:show": "project_id:alice"', [403, 200]),
            ('"agent:show": [', [403, 200]),
            ("- a list", [403, 200]),
            ('"agent:show": "role:reader"', [200, 200]),
            ("# the defaults", [200, 403]),
        ):
            self.rewrite("policy.yaml", text)
            self.assertEqual(expected, statuses(), text)
        self.assertIn("Keeping the last good policy", self.log.output)

    def test_an_edited_token_file_applies_and_a_broken_one_does_not(self):
        user = "{user_id: x, project_id: 007, roles: [reader]}"
        self.rewrite("tokens.yaml", f"tokens:\n  t0ken: {user}\n")
        self.refused(401, "X-Auth-Token", "GET", "/channels")
        self.call("GET", "/quotas/007", user="t0ken")
        self.rewrite("tokens.yaml", "tokens:\n  t0ken: {user_id: x}\n")
        waiting.until(lambda: "line 2" in self.log.output, "it to be logged")
        self.call("GET", "/quotas/007", user="t0ken")
        self.assertNotIn("t0ken", self.log.output)

    def test_every_change_is_notified_with_who_made_it(self):
        channel = self.channel(approval="manual")
        self.edit(channel, visibility="shared", description="x")
        self.call("PUT", f"/channels/{channel}/projects/alice")
        self.api.notifications()
        outer = f"req-{api.new_id()}"
        response = self.request(
            "POST",
            "/bindings",
            self.binding_body(channel, self.blue),
            "alice",
            headers={"X-OpenStack-Request-ID": outer},
        )
        ((who, message),) = self.api.notifications()
        self.assertEqual(
            ("alice", response.headers["X-OpenStack-Request-ID"], outer),
            (who.user_id, who.request_id, who.global_request_id),
        )
        self.assertEqual(
            self.blue, message["payload"]["binding"]["network_id"]
        )

        self.call("POST", f"{response.headers['Location']}/approve")
        self.refused(409, "binding", "DELETE", f"/channels/{channel}")
        self.call("DELETE", f"/channels/{channel}/projects/alice")
        self.edit(channel, visibility="public")
        self.rule(channel, project_ids=["bob"])
        self.set_quota("bob", bindings=1)
        self.call("DELETE", f"/channels/{channel}?cascade=true")
        self.assertEqual(
            "binding.approve channel.unshare binding.withdraw channel.update "
            "binding.restore rule.create binding.create quota.update "
            "rule.delete binding.delete binding.delete channel.delete",
            " ".join(
                message["event_type"].removeprefix("channel.")
                for _, message in self.api.notifications()
            ),
        )

    def test_the_request_id_is_what_rpc_sends(self):
        sent = []
        self.api.notify = lambda _: sent.append(transport.request_ids())
        response = self.request("POST", "/channels", api.channel_body())
        self.assertEqual(
            response.headers["X-OpenStack-Request-ID"], sent[0]["request_id"]
        )

    def second_server(self, **options):
        for name, value in options.items():
            self.api.conf.set_override(name, value, "api")
        server = Server(self.api.conf, transport.connect(self.api.conf))
        server.start()
        self.addCleanup(server.stop)
        return server

    def test_metrics_have_a_series_for_each_route_only(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = self.second_server(metrics_port=port).url
        self.call("GET", f"/channels/{self.channel()}")
        self.request("BREW", "/coffee")
        text = requests.get(
            f"http://127.0.0.1:{port}/metrics", timeout=60
        ).text
        for line in (
            'channelsvc_api_requests_total{method="GET",'
            'route="/v1/channels/{channel_id}",status="200"} 1.0',
            'channelsvc_api_requests_total{method="other",route="other",'
            'status="404"} 1.0',
            'channelsvc_channels{protocol="tcp"} 1.0',
            "channelsvc_api_database_up 1.0",
        ):
            self.assertIn(line, text.splitlines())

    def test_a_taken_port_is_named(self):
        port = urllib.parse.urlsplit(self.url).port
        error = self.assertRaises(OSError, self.second_server, port=port)
        self.assertIn("[api] host and port", str(error))


class KeystoneDownTest(api.ApiTestCase):
    CONFIG = (
        "[api]\nauth_strategy = keystone\n"
        "[keystone_authtoken]\nauth_type = password\n"
        "auth_url = http://127.0.0.1:1/v3\nusername = x\npassword = x\n"
        "user_domain_id = default\nhttp_request_max_retries = 0\n"
        "www_authenticate_uri = https://keystone.example/\n"
        "delay_auth_decision = true\n"
    )

    def test_a_token_gives_503_and_none_gives_401(self):
        self.refused(503, "Keystone", "GET", "/channels")
        forged = {"X-Identity-Status": "Confirmed", "X-Roles": "admin"}
        self.refused(401, "token", "GET", "/agents", user="", headers=forged)
        self.call("GET", f"{self.url}/healthcheck")


class KeystoneTokenTest(api.ApiTestCase):
    CONFIG = KeystoneDownTest.CONFIG

    def test_is_admin_project_comes_from_the_token(self):
        keystone = self.useFixture(AuthTokenFixture())
        self.rewrite("policy.yaml", '"agent:show": "is_admin_project:True"')
        for value, status in (None, 200), (True, 200), (False, 403):
            token = V3Token(project_id="alice", is_admin_project=value)
            user = keystone.add_token(token)
            response = self.request("GET", "/agents", user=user)
            self.assertEqual(status, response.status_code, value)
