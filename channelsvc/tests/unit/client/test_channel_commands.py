"""``openstack channel`` against the real API."""

import ssl

from channelsvc.tests import certificates
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.client.base import WEB


def addresses(channel):
    return [(each["host"], each["port"]) for each in channel["backends"]]


class ChannelCommandsTest(base.ApiTestCase):
    def after(self, line):
        self.assertEqual("", self.cli(line))
        return self.json("show web")

    def test_create_takes_what_people_type(self):
        web = self.json(
            "create web --protocol HTTP --port 8081,8082 --port 8082 --port 9 "
            "--backend 'http://a.example:9009/' --backend [2001:db8::1]:80 "
            "--backend 192.0.2.1 --header 'X-Scope-OrgID: {project_id}'"
        )
        self.assertEqual(web, self.json(f"show {web['id'].upper()}"))
        self.assertEqual([8081, 8082, 9], web["ports"])
        self.assertEqual(
            [("a.example", 9009), ("2001:db8::1", 80), ("192.0.2.1", None)],
            addresses(web),
        )
        self.assertIs(True, web["enabled"])
        table = self.cli("show web")
        for text in ("[2001:db8::1]:80", "X-Scope-OrgID: {project_id}"):
            self.assertIn(text, table)

    def test_lists_are_replaced_added_to_and_removed_from(self):
        self.offer()
        for line, expected in (
            ("set web --backend a:1,a:2", [("a", 1), ("a", 2)]),
            ("set web --add-backend b", [("a", 1), ("a", 2), ("b", None)]),
            ("unset web --backend A", [("b", None)]),
            ("set web --add-backend b,weight=7", [("b", None)]),
        ):
            web = self.after(line)
            self.assertEqual(expected, addresses(web), line)
        self.assertEqual(7, web["backends"][0]["weight"])
        self.assertIn("If-Match", self.requests[-2].headers)
        self.fails("unset web --port 1", "--port: 1 is not set")
        self.fails("unset web --backend b", "backends: is required")

    def test_tags_and_headers_add_to_what_is_there(self):
        self.offer(tags=["a"], http={"headers": {"X-A": "1", "X-B": "2"}})
        for line, tags, headers in (
            ("set web --tag b --header x-a:3", "ab", {"X-A": "3", "X-B": "2"}),
            ("unset web --tag a --header x-b", "b", {"X-A": "3"}),
            (
                "set web --no-tag --tag c --no-header --header C:",
                "c",
                {"C": ""},
            ),
            ("unset web --all-tag --header c", "", {}),
        ):
            web = self.after(line)
            self.assertEqual([*tags], web["tags"], line)
            self.assertEqual(headers, web["http"]["headers"], line)

    def test_unset_restores_defaults(self):
        plain = self.json(f"create web {WEB} --header A:b")
        flags = {
            "--description": "text",
            "--idle-timeout": "5",
            "--rate-per-guest": "5",
            "--require": "port",
            "--health-check": "http",
            "--max-body": "1K",
            "--signing-secret": "hunter2",
            "--websocket": "",
            "--tls": "",
        }

        def changed(channel):
            return {name for name in plain if plain[name] != channel[name]}

        line = " ".join(f"{flag} {value}" for flag, value in flags.items())
        self.assertEqual(9, len(changed(self.after(f"set web {line}"))))
        restored = self.after(f"unset web {' '.join(flags)}")
        self.assertEqual({"revision", "updated_at"}, changed(restored))

    def test_nothing_opens_up_by_accident(self):
        self.offer(http={"allow": [{"path_prefix": "/push"}]})
        self.fails("unset web --allow /push", "'set --no-allow'")
        self.assertEqual([], self.after("set web --no-allow")["http"]["allow"])

    def test_an_exact_path_is_an_entry_of_its_own(self):
        self.offer(http={"allow": [{"path_prefix": "/"}]})
        self.after("set web --add-allow GET=/")
        self.assertEqual(
            [{"methods": ["GET"], "path_prefix": "/", "exact": True}],
            self.after("unset web --allow /")["http"]["allow"],
        )

    def test_tls_follows_urls_but_never_goes_by_itself(self):
        self.offer()
        for line, expected in (
            ("unset web --tls-server-name", False),
            ("set web --backend https://a", True),
            ("set web --backend b:443", True),
            ("set web --backend http://a --no-tls", False),
        ):
            http = self.after(line)["http"] or {}
            self.assertEqual(expected, bool(http.get("tls")), line)
            self.assertEqual(expected, "tls: on" in self.cli("show web"))
        self.fails("set web --add-backend https://b", "give --tls")
        self.fails("set web --backend https://a,http://b", "give --tls")
        self.fails("set web --tls --backend http://a", "give --no-tls")
        self.fails("set web --no-tls --tls-server-name a", "contradicts")

    def test_mistakes_get_one_line_and_change_nothing(self):
        self.offer()
        before = self.json("list --long")
        for line, phrase in {
            "create x --port 1 --backend a": "Give --protocol",
            "create x --protocol ftp": "'ftp' is not one of http, tcp",
            "create x --protocol tcp --backend a": "ports: is required",
            f"create x {WEB} --port 70000": "'70000' is not a port",
            f"create x {WEB} --proxy-protocol": "proxy_protocol: does not",
            f"create x {WEB} --no-proxy-tlvs": "proxy_tlvs: does not",
            f"create x {WEB} --header 'A: {{nope}}'": "nope",
            f"create x {WEB} --header A:1 --header a:2": "given twice",
            f"create x {WEB} --signing-secret-file /gone": "cannot read",
            f"create 'a\nb' {WEB}": "name: has the control character",
            f"create x {WEB} 'a\nb'": r"unrecognized arguments: a\nb",
            "set web": "Nothing to set",
            "set web --public --private": "not allowed with",
            "set web --name ok --rate-per-guest 0": "limits.rate_per_guest",
            "show nope": "No channel has the name or id 'nope'",
            "show '\udcff'": "No channel has the name",
            "list --sort colour": "sort: ",
            "list --project ''": "must not be empty",
        }.items():
            self.fails(line, phrase)
        self.fails("unset web --tls", "only its owner", user="alice")
        self.assertEqual(before, self.json("list --long"))

    def test_list(self):
        a = self.offer("a", tags=["x", "y"])
        self.offer("b", protocol="tcp", tags=["x"], enabled=False)
        self.offer("c", visibility="private", project_id="bob")
        for flags, names in {
            "": "abc",
            "--name b": "b",
            "--protocol TCP": "b",
            "--private": "c",
            "--disable": "b",
            "--project bob": "c",
            "--tags x,y": "a",
            "--any-tags x,y": "ab",
            "--not-tags x,y": "bc",
            "--not-any-tags x,y": "c",
            "--sort name:desc --limit 2": "cb",
            f"--sort name --marker {a.id}": "bc",
        }.items():
            self.assertEqual([*names], self.column(f"list {flags}", "Name"))
        self.assertEqual(
            [None, None], self.column("list", "Backends", "alice")
        )
        self.assertEqual(
            [{"Ports": [8082], "Tags": ["x", "y"]}],
            self.json("list --name a -c Ports -c Tags"),
        )

    def test_sharing(self):
        self.offer(visibility="private")
        web = self.after("add project web alice bob")
        self.assertEqual(["alice", "bob"], web["shared_with"])
        self.cli("remove project web bob")
        self.assertEqual(["web"], self.column("list", "Name", "alice"))
        self.assertEqual([], self.json("list", "bob"))

    def test_delete_goes_on_after_a_failure(self):
        self.open_on(self.blue, self.offer("bound"))
        twins = [self.offer("twin").id, self.offer("twin").id]
        self.fails("show twin", "More than one channel is named", *twins)
        self.fails(
            f"delete bound nope {' '.join(twins)}", "2 of 4 failed", "cascade"
        )
        self.assertEqual(["bound"], self.column("list", "Name"))
        self.cli("delete bound --cascade")
        self.assertEqual([], self.json("list"))


class CertificateFilesTest(base.ApiTestCase):
    def create(self, content):
        path = self.write_file(content)
        return f"create web {base.WEB} --tls-ca-certificate {path}"

    def test_a_large_bundle_with_a_latin_1_comment(self):
        blocks = f"\n{certificates.Authority().certificate}" * 500
        made = self.json(self.create(b"# Soci\xe9t\xe9" + blocks.encode()))
        self.assertEqual(
            f"# Soci\ufffdt\ufffd{blocks}",
            made["http"]["tls"]["ca_certificate"],
        )

    def test_der_is_refused_with_a_way_out(self):
        der = ssl.PEM_cert_to_DER_cert(certificates.Authority().certificate)
        status, _, errors = self.attempt(self.create(der))
        self.assertEqual(2, status)
        self.assertIn("Convert DER", errors)


class AmbiguousInputTest(base.ApiTestCase):
    def test_a_bare_word_after_a_backend_is_pointed_out(self):
        line = "create web --protocol tcp --port 1 --backend"
        status, _, said = self.attempt(f"{line} host:27010,standby")
        self.assertEqual(0, status)
        self.assertIn("'standby' is taken as another backend", said)
        status, _, said = self.attempt("set web --backend db,bkp")
        self.assertEqual((0, 1), (status, len(said.splitlines())))
        self.assertIn("'bkp' is taken as another backend", said)
        for backends in "a", "a:1,b:2", "a:1,b.example", "a:1,::2":
            self.cli(f"set web --backend {backends}")

    def test_no_guest_context_keys_differs_from_the_default(self):
        self.cli(
            "create guest --protocol rpc --rpc-bus b --rpc-exchange e "
            "--rpc-topic t --no-rpc-guest-context-key"
        )
        for line, keys in (
            ("set guest --rpc-context-key is_admin", []),
            ("set guest --add-rpc-guest-context-key a", ["a"]),
            ("unset guest --rpc-guest-context-key a", []),
            ("unset guest --rpc-guest-context-key-list", None),
        ):
            self.cli(line)
            rpc = self.json("show guest")["rpc"]
            self.assertEqual(keys, rpc["guest_context_keys"], line)
