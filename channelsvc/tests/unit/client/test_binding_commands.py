"""Commands about bindings, networks, rules, quotas and agents."""

from unittest import mock

from channelclient import errors
from channelsvc.db.observed import placements
from channelsvc.model.observed.metadata_port import SERVING_ANCHOR
from channelsvc.model.wire.operation import Operation
from channelsvc.model.wire.report import BackendHealth, Usage
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import network, new_id


class BindingCommandsTest(base.ApiTestCase):
    def test_bind_prints_the_url_and_unbind_undoes_it(self):
        web = self.offer()
        self.report(full=True)
        table = self.cli("bind web --wait blue", "alice")
        self.assertIn(" http://169.254.169.254:8082/ ", table)
        self.assertIn(" IDLE ", table)
        self.fails("bind web blue", "already bound", user="alice")
        self.fails("bind web red", "No network has the name", user="alice")
        self.fails("bind web", "Give a network")
        self.fails("bind web red --port db", "'db' is not a port id")
        self.cli(f"unbind {web.id.upper()} {self.blue.id.upper()}", "alice")
        self.fails("unbind web blue", "'web' is not bound to network 'blue'")
        self.fails("unbind nope blue", "No channel has the name")
        self.fails("unbind web nope", "No network has the name")

    def test_an_ambiguous_network(self):
        self.offer()
        twin = self.put(network("blue", anchors=[]))
        self.fails("bind web blue", self.blue.id, twin.id)

    def test_a_name_that_abbreviates_a_binding_command(self):
        for port, name in enumerate(("app", "de", "list"), start=1):
            self.offer(name, ports=[port])
            self.assertEqual(
                name, self.json(f"bind {name} blue")["channel_name"]
            )

    def test_wait_fails_with_the_detail(self):
        self.offer()
        self.report(anchors=["namespace:blue"])
        self.fails("bind web blue --wait-timeout 0", "BUILD", "not applied")
        (binding,) = self.bindings_of(self.blue.id)
        failed = self.serving(binding, state="failed", detail="port is taken")
        self.report(bindings=[failed])
        self.fails("binding show web blue --wait", "ERROR", "port is taken")
        self.fails("set web --port 9 --wait-timeout 0", "BUILD")
        self.cli("set web --disable --wait")

    def test_list_by_operating_status(self):
        binding = self.open_on(self.blue, self.offer())
        report = self.serving(binding, cause=Operation("none").to_cause())
        self.report(anchors=["namespace:blue"], bindings=[report])
        command = "binding list --long --status ACTIVE --operating-status"
        self.assertEqual([], self.json(f"{command} ONLINE", "alice"))
        (row,) = self.json(f"{command} OFFLINE", "alice")
        self.assertEqual("OFFLINE", row["Operating Status"])
        self.assertEqual("no backend answers", row["Operating Status Detail"])

    def test_show_has_usage_and_backend_health(self):
        binding = self.open_on(
            self.blue, self.offer(backends=[{"host": "::1", "port": 1}])
        )
        down = BackendHealth(host="::1", port=1, healthy=False, detail="reset")
        report = self.serving(binding, usage=Usage(refused=3), backends=[down])
        self.report(anchors=["namespace:blue"], bindings=[report])
        table = self.cli(f"binding show {binding.id.upper()}")
        for text in (
            "refused: 3",
            "[::1]:1 is down: reset",
            "node1 is ACTIVE",
        ):
            self.assertIn(text, table)
        shown = self.json("binding show web blue", "alice")
        self.assertEqual(
            (3, []), (shown["usage"]["refused"], shown["backends"])
        )
        self.fails("binding show web", "'web' is not a binding id")

    def test_a_tenant_approves_for_a_network_that_it_cannot_see(self):
        self.cli("quota set bob --backend-cidr 192.0.2.0/24")
        self.cli(f"create web {base.WEB} --approval manual", "bob")
        self.cli("add project web alice", "bob")
        self.fails("bind web blue --wait", "PENDING_APPROVAL", user="alice")
        self.assertEqual(
            [self.blue.id],
            self.column("binding list --decision pending", "Network", "bob"),
        )
        self.report(full=True)
        self.cli(f"binding approve web {self.blue.id} --wait", "bob")
        self.cli(f"binding reject web {self.blue.id}", "bob")
        self.assertEqual(["REJECTED"], self.column("binding list", "Status"))

    def test_unbinding_a_channel_that_is_no_longer_offered(self):
        self.open_on(self.blue, self.offer())
        self.cli("set web --private")
        self.cli("unbind web blue", "alice")
        self.assertEqual([], self.json("binding list"))

    def test_admitted_ports(self):
        self.offer()
        a, b = new_id(), new_id()
        self.cli(f"bind web blue --port {a.upper()}")
        self.cli(f"binding set web blue --add-port {b}")
        self.cli(f"binding unset web blue --port {a.upper()}")
        self.assertEqual([b], self.json("binding show web blue")["port_ids"])
        self.fails(f"binding unset web blue --port {b}", "'set --no-port'")
        self.cli("binding set web blue --no-port")
        self.assertEqual([], self.json("binding show web blue")["port_ids"])

    def test_network_list_names_the_channels(self):
        web = self.offer()
        self.open_on(self.blue, web)
        self.open_on(
            self.blue, self.offer("hidden", ports=[1], visibility="private")
        )
        (row,) = self.json("network list", "alice")
        names = dict(zip(row["Channels"], row["Channel Names"], strict=True))
        self.assertEqual(
            ("web", {"web", "hidden"}), (names[web.id], set(names.values()))
        )
        table = self.cli("network list")
        (wide,) = self.json("network list --long", "alice")
        self.assertEqual("Channel Names", [*wide][-1])
        self.assertEqual((True, False), (" web " in table, web.id in table))

    def test_list_and_delete(self):
        web, off = self.offer(), self.offer("off", ports=[1], enabled=False)
        ids = [
            self.open_on(self.blue, web).id,
            self.open_on(self.red, web).id,
            self.open_on(self.red, off).id,
        ]
        for flags, expected in {
            "--channel web": ids[:2],
            "--network red": ids[1:],
            "--project alice": ids[:1],
            "--status disabled --limit 1": ids[2:],
            "--mode port": [],
        }.items():
            found = self.column(f"binding list {flags}", "ID")
            self.assertEqual(expected, found, flags)
        self.cli(f"binding delete {ids[0]} {ids[1]}")
        self.assertEqual(["off"], self.column("binding list", "Channel"))

    def test_a_networks_whole_set(self):
        a, b, c = (self.offer(n, ports=[ord(n)]).id for n in "abc")
        self.report(full=True)
        self.offer("clash", ports=[ord("a")])
        for line, expected in (
            ("set blue --channel a --channel b", {a, b}),
            ("set blue --add-channel c", {a, b, c}),
            ("unset blue --channel b", {a, c}),
        ):
            self.cli(f"network {line} --wait", "alice")
            shown = self.json("network show blue", "alice")
            self.assertEqual(expected, set(shown["channels"]), line)
        self.fails("network set blue --channel a --channel clash", "taken")
        self.assertEqual(shown, self.json("network show blue"))
        self.cli("network set blue --no-channel")
        self.assertEqual([[], []], self.column("network list", "Channels"))


class AdministrationCommandsTest(base.ApiTestCase):
    def bound(self):
        return sorted(self.column("binding list --rule all", "Network"))

    def test_rules_and_opting_out(self):
        self.offer()
        self.report(full=True)
        self.cli("rule create web --name all --all-networks --wait")
        self.cli("unbind web red", "bob")
        self.assertEqual(["blue"], self.bound())
        self.cli("bind web red", "bob")
        self.assertEqual(["blue", "red"], self.bound())
        self.cli("rule set all --no-all-networks --network red --mandatory")
        self.assertEqual(["red"], self.bound())
        self.fails("unbind web red", "mandatory", user="bob")
        self.cli("rule set all --project alice --network-tag prod")
        self.fails("rule unset all --project alice", "'set --no-project'")
        self.cli("rule unset all --network red --mandatory")
        self.assertEqual(["blue"], self.bound())
        self.assertEqual([1], self.column("rule list", "Bindings"))
        self.cli("rule delete all")
        self.assertEqual([], self.json("binding list"))

    def test_quotas(self):
        default = self.json("quota show --default")
        self.cli("quota set bob --channels -1 --backend-cidr 10.1.1.1/8,::/0")
        self.cli("quota set bob --bindings 3")
        self.cli("quota unset bob --bindings --backend-cidr 10.0.0.0/8")
        self.assertEqual(
            {
                "project_id": "bob",
                "channels": -1,
                "defaulted": ["bindings"],
                "bindings": default["bindings"],
                "backend_cidrs": ["::/0"],
                "port_backends": False,
                "usage": {"channels": 0, "bindings": 0},
            },
            self.json("quota show bob", "bob"),
        )
        self.assertEqual([0], self.column("quota list", "Channels Used"))
        self.fails("quota show", "Name the project")
        self.cli("quota delete bob")
        self.assertEqual([], self.json("quota list"))

    def test_deleting_a_gateway_says_what_is_cut(self):
        binding = self.admin.bindings.create(
            channel_id=self.offer().id, network_id=self.blue.id, mode="port"
        )
        for host in "holder", "spare":
            self.report(host, gateway=True)
        self.report("compute")
        with self.database.writing() as connection:
            placed = placements.Placement(binding.id, self.blue.id, "holder")
            placements.save(connection, placed)
        self.cli("agent delete compute")
        status, _, said = self.attempt("agent delete holder spare")
        holder, spare = said.splitlines()
        self.assertEqual(0, status)
        self.assertIn("1 binding(s)", holder)
        self.assertIn("web on blue", holder)
        self.assertIn("still running", spare)
        self.assertNotIn("web", spare)
        self.assertEqual([], self.json("agent list"))

    def test_an_agent_is_deleted_though_showing_it_is_forbidden(self):
        self.report("old", gateway=True)
        refusal = self.assertRaises(
            errors.Forbidden, list, self.alice.agents.list()
        )
        self.patch(self.admin.agents, "get", mock.Mock(side_effect=refusal))
        self.cli("agent delete old")
        self.assertEqual([], self.json("agent list"))

    def test_agents(self):
        self.report("new", gateway=True, anchors=[SERVING_ANCHOR])
        self.clock.now -= 3600
        self.report("old")
        self.assertEqual([True, False], self.column("agent list", "Alive"))
        self.assertEqual(
            [True, False], self.column("agent list --long", "Serves Metadata")
        )
        self.assertEqual(["old"], self.column("agent list --dead", "Host"))
        self.assertIs(True, self.json("agent show new")["gateway"])
        self.cli("agent delete old")
        self.fails("agent show old", "'old' does not exist")
