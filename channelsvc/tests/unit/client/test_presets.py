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

    def test_mistakes(self):
        self.fails("create a --preset nsf --backend a", "'nsf'", "nfs, node")
        self.fails("create a --preset nfs", "backends")
        self.fails("create a --port 1 --backend a", "--protocol", "--preset")
