import json
import logging
import shutil
import sqlite3

import fixtures

from channelsvc.tests import api, certificates


class SecretsTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.log = self.useFixture(fixtures.FakeLogger(level=logging.DEBUG))
        self.authority = certificates.Authority()
        client = self.authority.issue("client")
        self.key = client.key
        self.offer = self.channel(
            protocol="http",
            backends=[{"host": "hidden.example.com"}],
            signing_secret="signing-s3cret",
            http={
                "headers": {"Authorization": "Bearer header-s3cret"},
                "tls": client.as_client(),
            },
        )
        self.path = f"/channels/{self.offer}"
        self.nobodys = ["signing-s3cret", client.key.splitlines()[1]]
        self.encrypted = [*self.nobodys, "header-s3cret"]
        self.owners = [*self.encrypted, "hidden.example.com"]
        self.made = self.bind(self.offer, self.blue)
        self.report(
            self.made,
            host="node-s3cret",
            usage={"connections": 7},
            backends=[{"host": "hidden.example.com", "healthy": False}],
        )

    def assert_hidden(self, words, text):
        self.assertEqual([], [word for word in words if word in text])

    def everything(self, user):
        paths = [
            "/channels",
            self.path,
            "/channels?backends=hidden",
            "/channels?sort=settings",
            "/bindings",
            f"/bindings/{self.made['id']}",
            "/networks",
            "/rules",
            "/agents",
        ]
        responses = [self.request("GET", path, user=user) for path in paths]
        for patch in {"ports": []}, {"http": {"max_body": "x"}}, {}:
            body = {"channel": patch}
            responses.append(self.request("PATCH", self.path, body, user))
        return "".join(response.text for response in responses)

    def test_a_user_sees_usage_but_no_backend_header_or_host(self):
        self.assert_hidden(
            [*self.owners, "node-s3cret"], self.everything("alice")
        )
        shown = self.binding(self.made, "alice")
        self.assertEqual("ACTIVE", shown["status"])
        self.assertEqual(7, shown["usage"]["connections"])
        channel = self.call("GET", self.path, user="alice")
        self.assertFalse({"backends", "http", "rpc"} & set(channel))

    def test_an_admin_sees_all_but_the_secret_and_the_key(self):
        text = self.everything("admin")
        self.assert_hidden(self.nobodys, text)
        self.assertIn("header-s3cret", text)
        shown = self.binding(self.made)
        self.assertFalse(shown["backends"][0]["healthy"])
        self.assertEqual("node-s3cret", shown["hosts"][0]["host"])

    def test_a_refused_secret_is_not_echoed(self):
        for patch in (
            {"signing_secret": "signing-s3cret\n"},
            {"signing_secret": "signing-s3cret" * 99},
            {"http": {"headers": {"A": "header-s3cret {"}}},
            {"http": {"headers": "header-s3cret"}},
            {"http": {"tls": {"ca_certificate": self.key}}},
        ):
            response = self.request("PATCH", self.path, {"channel": patch})
            self.assertEqual(400, response.status_code, patch)
            self.assert_hidden(self.encrypted, response.text)

    def test_logs_and_notifications_show_nothing(self):
        self.everything("admin")
        self.edit(self.offer, http={"websocket": True})
        self.call("DELETE", f"{self.path}?cascade=true")
        sent = [message for _, message in self.api.notifications()]
        self.assertEqual(5, len(sent))
        self.assert_hidden(self.owners, json.dumps(sent))
        self.assertIn("PATCH", self.log.output)
        self.assert_hidden(self.owners, self.log.output)

    def test_a_dump_shows_nothing_and_hosts_get_everything(self):
        self.edit(self.offer, name="renamed", visibility="private")
        self.call("PUT", f"{self.path}/projects/alice")
        connection = sqlite3.connect(self.api.directory / "channelsvc.db")
        self.addCleanup(connection.close)
        dump = "\n".join(connection.iterdump())
        self.assertIn("renamed", dump)
        self.assert_hidden(self.encrypted, dump)
        told = self.plan(self.blue)[self.offer].model_dump_json()
        for word in self.encrypted:
            self.assertIn(word, told)

    def test_a_key_among_certificates_is_neither_stored_nor_shown(self):
        stray, ca = (
            self.authority.issue("stray").key,
            self.authority.certificate,
        )
        # As from "openssl pkey -text", which also prints the key as digits.
        digits = "priv:\n    5e:c2:e7\n"
        hidden = ["PRIVATE KEY", stray.splitlines()[1], "5e:c2:e7"]
        for text in stray + digits + ca, ca + stray[:99], f"{ca}# {stray}":
            client = self.authority.issue("client")
            tls = {
                "ca_certificate": text,
                "client_certificate": client.certificate + stray,
                "client_key": client.key,
            }
            patch = {"channel": {"http": {"tls": tls}}}
            body = api.channel_body(protocol="http", http={"tls": tls})
            for response in (
                self.request("PATCH", self.path, patch),
                self.request("POST", "/channels", body),
            ):
                self.assert_hidden(hidden, response.text)
                shown = response.json()["channel"]["http"]["tls"]
                self.assertEqual(ca, shown["ca_certificate"])
        connection = sqlite3.connect(self.api.directory / "channelsvc.db")
        self.addCleanup(connection.close)
        self.assert_hidden(hidden, "\n".join(connection.iterdump()))
        self.assert_hidden(hidden, repr(self.api.notifications()))
        self.assert_hidden(hidden, self.log.output)

    def test_the_key_for_guests_is_checked_and_never_shown(self):
        own, other = map(self.authority.issue, ("own", "other"))
        http = {"certificate": own.certificate, "private_key": own.key}
        latest = {"headers": api.LATEST}
        body = api.channel_body(protocol="http", http=http)
        made = self.request("POST", "/channels", body, **latest)
        path = f"/channels/{made.json()['channel']['id']}"
        # An older client's edit must keep the key, or the next would fail.
        self.call("PATCH", path, {"channel": {"http": {"host": "a"}}})
        for words, change in (
            ("http.private_key: is not the key", {"private_key": other.key}),
            ("set both", {"private_key": None}),
            ("set both", {"certificate": None}),
            ("max_body", {"backend_protocol": "h2", "max_body": 0}),
        ):
            body = {"channel": {"http": change}}
            self.refused(400, words, "PATCH", path, body, **latest)
        connection = sqlite3.connect(self.api.directory / "channelsvc.db")
        self.addCleanup(connection.close)
        for text in (
            made.text,
            self.request("GET", "/channels", **latest).text,
            "\n".join(connection.iterdump()),
            repr(self.api.notifications()),
            self.log.output,
        ):
            self.assert_hidden([own.key.splitlines()[1]], text)

    def test_bad_tls_material_is_refused(self):
        other = self.authority.issue("other")
        garbage = (
            "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"
        )
        for words, tls in (
            ("http.tls.client_key", {"client_key": other.key}),
            ("http.tls.ca_certificate", {"ca_certificate": garbage}),
            ("client_key", {"client_key": None}),
        ):
            body = {"channel": {"http": {"tls": tls}}}
            self.refused(400, words, "PATCH", self.path, body)
        body = api.channel_body(
            protocol="http", http={"tls": {"ca_certificate": garbage}}
        )
        self.refused(400, "ca_certificate", "POST", "/channels", body)

    def test_lost_keys_lose_no_secret_and_hold_up_no_tenant(self):
        keys = self.api.directory / "fernet-keys"
        shutil.move(keys, keys.with_name("away"))
        body = {"channel": {"name": "new"}}
        self.refused(503, "keys", "PATCH", self.path, body)
        self.bind(self.offer, self.red, "bob")
        self.call("GET", "/channels", user="bob")
        shutil.move(keys.with_name("away"), keys)
        self.assertTrue(self.call("GET", self.path)["signed"])
