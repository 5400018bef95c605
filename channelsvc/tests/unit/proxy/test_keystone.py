"""Keystone's credentials, through the real middleware and a stand-in."""

import datetime
import functools
from http import server
import json
import threading
import time

from keystoneauth1 import loading

from channelsvc.proxy import credentials, departures
from channelsvc.sandbox import waiting
from channelsvc.tests.unit.proxy import base


class Keystone(server.BaseHTTPRequestHandler):
    """Knows the tokens in ``server.tokens``, and a credential of alice's."""

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        identity = json.loads(self.rfile.read(size))["auth"]["identity"]
        match identity:
            case {"password": _}:
                self.describe(201, "service")
            case {"application_credential": {"id": "id", "secret": "s:cret"}}:
                self.describe(201, "alice")
            case _:
                self.answer(401, {})

    def do_GET(self):
        if token := self.headers["X-Subject-Token"]:
            self.server.asked.append(token)
            self.server.before_answering(token)
            self.describe(200, token)
            return
        links = [{"rel": "self", "href": self.server.url}]
        version = {"id": "v3.14", "status": "stable", "links": links}
        self.answer(200, {"version": version})

    def describe(self, status, name):
        if (expiry := self.server.tokens.get(name)) is None:
            self.answer(self.server.unknown_status, {})
            return
        owner = {"id": name, "name": name, "domain": {"id": "d", "name": "d"}}
        endpoint = {"id": "e", "interface": "internal", "url": self.server.url}
        service = {"id": "s", "type": "identity", "endpoints": [endpoint]}
        token = {
            "methods": ["password"],
            "expires_at": datetime.datetime.fromtimestamp(
                expiry, datetime.UTC
            ).isoformat(),
            "user": owner,
            "project": owner,
            "roles": [{"id": "member", "name": "member"}],
            "catalog": [service],
        }
        if (rules := self.server.access_rules.get(name)) is not None:
            token["application_credential"] = {"access_rules": rules}
            token["catalog"].append(service | {"type": "channel"})
        self.answer(status, {"token": token}, name)

    def answer(self, status, body, token=""):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("X-Subject-Token", token)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class KeystoneTest(base.ProxyTestCase):
    def setUp(self):
        super().setUp()
        keystone = server.ThreadingHTTPServer(("127.0.0.1", 0), Keystone)
        keystone.url = f"http://127.0.0.1:{keystone.server_port}/v3"
        keystone.tokens = dict.fromkeys(
            ["service", "alice", "bob"], time.time() + 3600
        )
        keystone.asked, keystone.unknown_status = [], 404
        keystone.access_rules = {}
        keystone.before_answering = lambda token: None
        threading.Thread(target=keystone.serve_forever, args=[0.01]).start()
        self.addCleanup(keystone.server_close)
        self.addCleanup(keystone.shutdown)
        self.keystone = keystone

        conf, group = self.api.conf, "keystone_authtoken"
        conf.set_override("auth_strategy", "keystone", "api")
        loading.register_auth_conf_options(conf, group)
        conf.register_opts(
            loading.get_auth_plugin_conf_options("v3password"), group
        )
        for name, value in {
            "auth_type": "v3password",
            "auth_url": keystone.url,
            "user_id": "service",
            "password": "secret",
            "project_id": "service",
        }.items():
            conf.set_override(name, value, group)
        self.now = 0
        self.patch(
            credentials,
            "KeystoneCredentials",
            functools.partial(
                credentials.KeystoneCredentials, clock=lambda: self.now
            ),
        )
        self.start(load_balancers=[base.BALANCER])

    def test_tokens_and_application_credentials_are_checked_once(self):
        for credential in ["Bearer alice", base.basic("id", "s:cret")] * 2:
            self.connect(credential=credential)
        self.assertEqual(["alice"] * 2, self.keystone.asked)
        self.assertEqual({"alice"}, {x.user_id for _, x in self.host.tickets})
        self.assert_status(403, credential="Bearer bob")

    def test_bad_ones_get_407_and_are_not_asked_about_again(self):
        self.connect(credential=base.basic("id", "s:cret"))
        for credential in (
            "Bearer nobody",
            "Bearer nobody",
            "Bearer é",
            base.basic("id", "wrong"),
            base.basic("anyone", "alice"),
            base.basic("", "alice"),
        ):
            self.assert_status(407, credential=credential)
        self.assertEqual(["alice", "nobody"], self.keystone.asked)

    def test_a_revoked_token_is_refused_when_its_time_is_up(self):
        self.connect()
        del self.keystone.tokens["alice"]
        self.now = 60
        self.assert_status(407)

    def test_one_in_use_is_checked_again_in_the_background(self):
        self.connect()
        del self.keystone.tokens["alice"]
        self.now = 30
        self.connect()
        waiting.until(lambda: b" 407 " in base.read_until(self.ask()), "407")

    def test_a_token_is_not_believed_past_its_expiry(self):
        self.keystone.tokens["alice"] = time.time() + 20
        self.connect()
        self.keystone.tokens["alice"] = time.time() - 1
        self.now = 20
        self.assert_status(407)

    def test_a_broken_keystone_is_not_taken_for_a_bad_credential(self):
        expiry = self.keystone.tokens.pop("alice")
        self.keystone.unknown_status = 500
        self.assert_status(503)
        self.keystone.tokens["alice"] = expiry
        self.connect()

    def test_a_flood_of_bad_credentials_starves_nobody(self):
        held, over = self.connect(), threading.Event()
        self.addCleanup(over.set)
        self.keystone.before_answering = lambda x: "bad" in x and over.wait()
        for number in range(30):
            self.ask(credential=f"Bearer bad{number}")
        waiting.until(lambda: len(self.keystone.asked) >= 3, "the flood")
        self.assert_echoes(held)
        self.connect()
        self.now = 600  # Known, so it needs none of the flood's turns.
        self.connect()
        self.connect(
            f"{self.other}:{base.PORT}", "Bearer bob", self.open("127.0.0.2")
        )
        self.assertEqual(2, sum("bad" in x for x in self.keystone.asked))

    def test_access_rules_must_allow_the_proxy(self):
        credential = base.basic("id", "s:cret")
        for service, method, path, status in (
            ("channel", "POST", "/proxy", 200),
            ("channel", "GET", "/proxy", 407),
            ("channel", "POST", "/v1/**", 407),
            ("compute", "POST", "/proxy", 407),
        ):
            rule = {"service": service, "method": method, "path": path}
            self.keystone.access_rules["alice"] = [rule]
            self.now += 600
            self.assert_status(status, credential=credential)
            self.assertEqual(
                200 if status == 200 else 401,
                self.get("/v1/channels/ssh/prometheus", credential)[0],
            )

    def flood(self, opener):
        """Fill a source's queue; return its clients, and what frees it."""
        self.patch(credentials, "MAX_QUEUED", 4)
        over = threading.Event()
        self.addCleanup(over.set)
        self.keystone.before_answering = lambda x: "bad" in x and over.wait()
        clients = [
            self.ask(credential=f"Bearer bad{x}", sock=opener(x))
            for x in range(4)
        ]
        waiting.until(lambda: len(self.keystone.asked) == 2, "the flood")
        return clients, over

    def test_behind_a_balancer_a_flood_fills_only_its_own_queue(self):
        def opener(number):
            return self.through_balancer(f"2001:db8::{number}")

        _, over = self.flood(opener)
        self.assert_status(429, credential="Bearer bad9", sock=opener(9))
        repeated = self.ask(credential="Bearer bad3", sock=opener(9))
        self.connect(sock=self.through_balancer("2001:db8:1::1"))
        over.set()
        self.assertStartsWith(base.read_all(repeated), b"HTTP/1.1 407 ")

    def test_clients_that_have_gone_leave_the_queue(self):
        self.patch(departures, "HALF_CLOSED_SECONDS", 0.05)
        clients, over = self.flood(lambda _: self.open())
        for sock in clients:
            sock.close()
        self.assertEqual(
            {"client_gone"}, {x["reason"] for x in self.records(4)}
        )
        good = self.ask()
        over.set()
        self.assertStartsWith(base.read_until(good), b"HTTP/1.1 200 ")
        self.assertEqual(3, len(self.keystone.asked))
