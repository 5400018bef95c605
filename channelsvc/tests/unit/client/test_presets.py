from channelsvc.tests import certificates
from channelsvc.tests.unit.client import base


class PresetTest(base.ApiTestCase):
    def test_each_preset_makes_a_channel_with_its_fields(self):
        names = self.column("preset list", "Name", "alice")
        self.assertEqual(sorted(names), names)
        self.assertGreaterEqual(len(names), 12)
        for name in names:
            wanted = self.alice.presets.get(name).channel
            more = (
                "" if wanted.keys() & {"direction", "rpc"} else "--backend a"
            )
            if name == "nova-metadata":
                more += " --signing-secret secret"
            made = self.json(f"create {name} --preset {name} {more}")
            for field, value in wanted.items():
                if isinstance(value, dict):
                    self.assertLessEqual(value.keys(), made[field].keys())
                else:
                    self.assertEqual(value, made[field], (name, field))

    def test_flags_override_only_what_they_name(self):
        preset = self.json("preset show Prometheus-Remote-Write")["channel"]
        made = self.json(
            "create m --preset prometheus-remote-write --port 1 --header "
            "'x-scope-orgid: t-{project_id}' --header 'A: b' --backend "
            "https://mimir"
        )
        self.assertEqual([1], made["ports"])
        self.assertEqual(
            {"X-Scope-OrgID": "t-{project_id}", "A": "b"},
            made["http"]["headers"],
        )
        self.assertIsNotNone(made["http"]["tls"])
        self.assertEqual(
            [each["path_prefix"] for each in preset["http"]["allow"]],
            [each["path_prefix"] for each in made["http"]["allow"]],
        )

    def test_a_list_is_replaced_whole(self):
        made = self.json(
            "create m --preset package-mirror --backend a --allow 'GET /x'"
        )
        self.assertEqual(1, len(made["http"]["allow"]))
        self.assertEqual("/x", made["http"]["allow"][0]["path_prefix"])

    def test_another_protocol_does_not_drop_restrictions_unseen(self):
        made = self.json("create s --preset syslog --protocol udp --backend a")
        self.assertEqual(("udp", [514]), (made["protocol"], made["ports"]))
        self.fails(
            "create m --preset package-mirror --protocol tcp --backend a",
            "http: does not apply",
        )

    def test_novas_metadata_is_never_without_its_secret(self):
        create = "create m --preset nova-metadata --backend a"
        words = "signing_secret: is required", "metadata_proxy_shared_secret"
        self.fails(create, *words)
        self.cli(f"{create} --signing-secret secret")
        self.cli("set m --description 'The secret is kept'")
        self.fails("unset m --signing-secret", *words)
        self.cli("create plain --protocol http --port 81 --backend a")
        self.fails("set plain --nova-metadata --require instance", *words)

    def test_novas_metadata_takes_no_setting_that_would_break_it(self):
        identity = certificates.Authority().issue("server")
        tls = (
            f"--certificate {self.write_file(identity.certificate)} "
            f"--private-key {self.write_file(identity.key)}"
        )
        create = "create m --preset nova-metadata --backend a"
        for flags, words in {
            "--hostname a.example": "hostnames: does not apply",
            tls: "http.certificate: does not apply",
            "--require port": "require: must be instance",
        }.items():
            self.fails(f"{create} --signing-secret s {flags}", words)

    def test_mistakes(self):
        self.fails("create a --preset nsf --backend a", "'nsf'", "nfs, node")
        self.fails("create a --preset nfs", "backends")
        self.fails("create a --port 1 --backend a", "--protocol", "--preset")
