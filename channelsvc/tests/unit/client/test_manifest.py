"""``channel export`` and ``channel apply``, against the real API."""

import functools
import pathlib
import types
from unittest import mock

import fixtures
import yaml

from channelclient import batches, errors
from channelclient.manifest import apply, pruning, schema, source
from channelsvc.api.controllers.opt_outs import NewOptOut
from channelsvc.api.schema import limits, views
from channelsvc.model.intent.binding import BindingSpec
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.model.intent.rule import RuleSpec
from channelsvc.model.observed.network import Subnet
from channelsvc.tests import certificates, manual
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.client.test_coverage import (
    models_in,
    paths_in,
    paths_of,
)
from channelsvc.tests.unit.conductor.base import network, new_id, port

WRITABLE = {
    "channels": (views.ChannelCreate, schema.Channel),
    "bindings": (BindingSpec, schema.Binding),
    "rules": (RuleSpec, schema.Rule),
    "quotas": (QuotaSpec, schema.Quota),
    "opt_outs": (NewOptOut, schema.OptOut),
}
WEB = {
    "name": "web",
    "protocol": "http",
    "ports": [8082],
    "backends": ["192.0.2.1:80"],
}
ON_BLUE = {"channel": "web", "network": {"name": "blue", "project": "alice"}}
RPC = {"bus": "b", "exchange": "e", "topic": "g.{alias}"}


def tcp(number):
    return WEB | {"name": f"c{number}", "protocol": "tcp", "ports": [number]}


class ManifestTestCase(base.ApiTestCase):
    def file(self, **sections):
        return self.write_file(yaml.safe_dump(sections, sort_keys=False))

    def apply(self, flags="", user="admin", **sections):
        status, output, told = self.attempt(
            f"apply {self.file(**sections)} {flags}", user
        )
        self.assertEqual(0, status, told)
        return told + output

    def refuses(self, *phrases, flags="", user="admin", **sections):
        before = self.state()
        self.fails(
            f"apply {self.file(**sections)} {flags}", *phrases, user=user
        )
        self.assertEqual(before, self.state())

    def state(self):
        admin = self.admin
        kinds = (
            admin.channels,
            admin.bindings,
            admin.rules,
            admin.quotas,
            admin.opt_outs,
        )
        return [[each.to_dict() for each in kind.list()] for kind in kinds]

    def setenv(self, name, value):
        self.useFixture(fixtures.EnvironmentVariable(name, value))


class RoundTripTest(ManifestTestCase):
    def use_every_field(self):
        """Set up through the API alone; return the secrets, by variable."""
        admin, authority = self.admin, certificates.Authority()
        front, back = authority.issue("front"), authority.issue("back")
        subnet = Subnet(id=new_id(), cidr="10.0.0.0/24")
        vm = port(instance_id=new_id())
        green = self.put(network("green", subnets=[subnet], ports=[vm]))
        twin = self.put(network("red", project_id="bob", anchors=[]))
        admin.quotas.update(
            "alice",
            channels=7,
            backend_cidrs=["192.0.2.0/24"],
            port_backends=True,
        )
        admin.quotas.update("bob", bindings=admin.quotas.defaults().bindings)
        web = self.offer(
            description="no: é # 22:22",
            hostnames=["a.example"],
            backends=[
                {
                    "host": "::2",
                    "port": 1,
                    "weight": 2,
                    "backup": True,
                    "drain": True,
                }
            ],
            balance="source",
            health_check={"type": "http", "path": "/up", "interval": 5},
            require="port",
            identity="holder",
            source_address="stable",
            idle_timeout=0,
            limits=dict.fromkeys(schema.Limits.model_fields, 5),
            http={
                "host": "a",
                "headers": {"X-Org": "{project_id}", "X-Key": "hunter2"},
                "allow": [
                    {"methods": ["GET"], "path_prefix": "/a", "exact": True}
                ],
                "max_body": 0,
                "websocket": True,
                "keep_alive_after_body": True,
                "tls": {
                    "server_name": "a",
                    "ca_certificate": authority.certificate,
                    "client_certificate": back.certificate,
                    "client_key": back.key,
                },
                "certificate": front.certificate,
                "private_key": front.key,
            },
            signing_secret="hunter3",
            tags=["b", "007"],
            approval="manual",
        )
        http = {"nova_metadata": True, "backend_protocol": "h2", "tls": {}}
        self.offer(
            "on",
            http=http,
            signing_secret="hunter4",
            require="instance",
            enabled=False,
        )
        self.offer(
            "1e3",
            protocol="tcp",
            backends=[],
            direction="inbound",
            callers="guest_project",
        )
        hers = self.alice.channels.create(
            name="web",
            protocol="tcp",
            ports=[2, 1],
            backends=[{"port_id": vm.id}],
            proxy_protocol=True,
            proxy_tlvs=False,
        )
        self.alice.channels.add_project(hers.id, "bob")
        rpc = RPC | {
            "casts": [],
            "calls": ["*"],
            "guest_casts": {"t": ["a"]},
            "guest_calls": {"t": ["b"]},
            "context_keys": ["k"],
            "guest_context_keys": [],
            "pinned_arguments": {"a:host": "{alias}"},
        }
        guest = self.offer("guest", protocol="rpc", backends=[], rpc=rpc)
        bind, rule = admin.bindings.create, admin.rules.create
        bind(
            channel_id=guest.id,
            server_id=vm.instance_id,
            alias="a",
            link="unix",
        )
        bind(
            channel_id=hers.id,
            network_id=green.id,
            mode="port",
            subnet_id=subnet.id,
            ip_address="10.0.0.5",
            port_ids=[vm.id],
        )
        self.open_on(self.red, web)
        rule(channel_id=web.id, all_networks=True, mode="auto")
        rule(
            channel_id=web.id,
            name="r",
            description="d",
            project_ids=["bob", "alice"],
            network_tags=["prod"],
            network_ids=[twin.id, self.blue.id],
            mandatory=True,
        )
        rule(
            channel_id=guest.id,
            servers=True,
            project_ids=["admin"],
            link="pipe",
            alias_key="id",
            enabled=False,
        )
        admin.opt_outs.create(channel_id=web.id, network_id=green.id)
        return {
            "CHANNEL_WEB__HEADER_X_KEY": "hunter2",
            "CHANNEL_WEB__SIGNING_SECRET": "hunter3",
            "CHANNEL_ON__SIGNING_SECRET": "hunter4",
            "CHANNEL_WEB__PRIVATE_KEY": front.key,
            "CHANNEL_WEB__CLIENT_KEY": back.key,
        }

    def settings(self):
        """Return what the API shows, less ids and times."""
        own = {
            "id",
            "channel_id",
            "rule_id",
            "endpoints",
            "revision",
            "created_at",
            "updated_at",
        }
        return [
            sorted(
                yaml.safe_dump({k: x[k] for k in x.keys() - own}) for x in kind
            )
            for kind in self.state()
        ]

    def test_export_wipe_apply_and_export_give_the_same_file(self):
        secrets = self.use_every_field()
        text, settings = self.cli("export"), self.settings()
        exported = yaml.safe_load(text)
        for section, (model, _) in WRITABLE.items():
            fields = {schema.RENAMED.get(x, x) for x in paths_of(model)}
            self.assertEqual(set(), fields - paths_in(exported[section]))
        self.assertEqual(3, len(exported["bindings"]))
        self.assertNotIn("hunter", text)
        self.assertNotIn("PRIVATE KEY", text)
        line = f"apply {self.write_file(text)} --prune --prune-all-projects"
        self.assertEqual("No changes.\n", self.cli(line))

        for each in self.admin.channels.list():
            self.admin.channels.delete(each.id, cascade=True)
        self.cli("quota delete alice bob")
        self.assertIn(
            "so set CHANNEL_ON__SIGNING_SECRET", self.attempt(line)[2]
        )
        self.assertEqual([[]] * 5, self.state())
        for name, value in secrets.items():
            self.setenv(name, value)
        printed = self.cli(line)
        self.assertNotIn("hunter", printed)
        self.assertNotIn("-----", printed)
        self.assertEqual(text, self.cli("export"))
        self.assertEqual(settings, self.settings())
        self.assertEqual("No changes.\n", self.cli(line))

    def test_the_schema_has_the_apis_fields_and_defaults(self):
        def compare(model, part, own=frozenset()):
            fields = {
                schema.RENAMED.get(n, n): x
                for n, x in model.model_fields.items()
            }
            self.assertEqual(set(fields), part.model_fields.keys() - own)
            for name, field in fields.items():
                ours = part.model_fields[name]
                if inner := next(models_in(field.annotation), None):
                    compare(inner, schema.part_in(ours.annotation))
                else:
                    self.assertEqual(field.default, ours.default, name)

        own = {
            "channels": {"renamed_from", "shared_with"},
            "quotas": {"project"},
        }
        for section, pair in WRITABLE.items():
            compare(*pair, own.get(section, set()))


class ApplyTest(ManifestTestCase):
    def test_the_manuals_page(self):
        page = "user/manifests.rst"
        (text,), (difference, typo) = (
            manual.blocks(page, x) for x in ("yaml", "text")
        )
        self.setenv("METRICS_SECRET", "one")
        path = self.write_file(text)
        for line in manual.channel_commands(page):
            self.cli(line.replace("channels.yaml", path))
        before = self.state()
        self.assertEqual(3, len(before[1]))
        self.setenv("METRICS_SECRET", "two")
        path = self.write_file(text.replace("[8082]", "[8082, 8083]"))
        self.assertEqual(difference, self.cli(f"apply {path} --dry-run"))
        self.assertEqual(before, self.state())
        path = self.write_file(text.replace("ports: [8082]", "prots: [8082]"))
        self.fails(f"apply {path}", typo.replace("channels.yaml", path))

    def test_secrets_are_changed_kept_and_removed(self):
        identity = certificates.Authority().issue("a")
        secret = pathlib.Path(self.temp_dir(), "secret")
        http = {
            "headers": {"X-Key": {"file": str(secret)}},
            "certificate": identity.certificate,
            "private_key": {"file": self.write_file(identity.key)},
        }
        web = WEB | {"http": http, "signing_secret": {"file": str(secret)}}
        self.refuses(
            "does not exist",
            channels=[WEB | {"signing_secret": web["signing_secret"]}],
        )
        secret.write_text("hunter2\r\n")
        self.apply(channels=[web])
        self.assertEqual(
            {"X-Key": "hunter2"}, self.json("show web")["http"]["headers"]
        )
        secret.write_text("hunter3")
        self.assertIn(
            "~ channel web\n"
            "    http.headers.X-Key: (secret, changed)\n"
            "    signing_secret: (secret, changed)\n0 to",
            self.apply(channels=[web]),
        )
        self.assertEqual("No changes.\n", self.apply(channels=[web]))
        self.assertIn(
            "X-Key: hunter3", self.cli("export --plain-header x-key")
        )
        self.assertIn(
            "keeps its signing", self.apply(channels=[WEB | {"http": {}}])
        )
        shown = self.json("show web")
        self.assertEqual(
            (True, None), (shown["signed"], shown["http"]["certificate"])
        )
        self.apply(channels=[WEB | {"signing_secret": {"remove": True}}])
        self.assertFalse(self.json("show web")["signed"])
        secret.write_text("a{hunter4}")
        told = self.attempt(f"apply {self.file(channels=[web])}")[2]
        self.assertIn("X-Key: what is between its braces is not a field", told)
        self.assertNotIn("hunter", told)

    def test_what_only_the_service_knows_is_found_first(self):
        rival = WEB | {"name": "rival"}
        self.refuses(
            "line 19: bindings[1]: ",
            "port 8082",
            channels=[WEB, rival | {"ports": [8082], "backends": ["a"]}],
            bindings=[ON_BLUE, {"channel": "rival", "network": self.blue.id}],
        )
        self.refuses(
            "line 6: channels[0].ports[1]: ",
            channels=[WEB | {"ports": [1, 0]}],
        )
        self.refuses(
            "line 3: quotas[0].backend_cidrs[0]: ",
            quotas=[{"project": "a", "backend_cidrs": "x"}],
        )

    def test_edits_in_place_and_what_cannot_be(self):
        server = {"channel": "guest", "server_id": new_id(), "alias": "a"}
        self.put(network("vm", ports=[port(instance_id=server["server_id"])]))
        guest = {"name": "guest", "protocol": "rpc", "rpc": RPC}
        web = WEB | {
            "hostnames": "A.Example.",
            "shared_with": ["alice", "bob"],
        }
        rule = {"channel": "web", "projects": "bob"}
        first = {
            "channels": [web, guest],
            "bindings": [ON_BLUE, server],
            "rules": [rule],
        }
        self.apply(**first)
        self.assertEqual("No changes.\n", self.apply(**first))
        ids = [[x["id"] for x in kind] for kind in self.state()]
        self.refuses(
            "channels[0].protocol: cannot be changed",
            channels=[WEB | {"protocol": "tcp"}],
        )
        self.refuses(
            "bindings[0].alias: cannot be changed",
            bindings=[server | {"alias": "b"}],
        )
        self.assertEqual(
            "~ channel www\n"
            "    name: web -> www\n"
            "    hostnames: [a.example] -> (default)\n"
            "    shared_with: + carol\n"
            "    shared_with: - alice\n"
            "~ binding www on alice/blue\n"
            "    mode: (default) -> port\n"
            "~ rule www\n"
            "    mandatory: (default) -> true\n"
            "0 to create, 3 to update, 0 to delete.\nApplied.\n",
            self.apply(
                channels=[
                    WEB
                    | {
                        "name": "www",
                        "renamed_from": "web",
                        "shared_with": ["bob", "carol"],
                    }
                ],
                bindings=[ON_BLUE | {"channel": "www", "mode": "port"}],
                rules=[rule | {"channel": "www", "mandatory": True}],
            ),
        )
        self.assertEqual(
            ids, [[x["id"] for x in kind] for kind in self.state()]
        )

    def test_names_that_could_mean_something_else(self):
        self.refuses("same channel", channels=[WEB, WEB])
        self.refuses(
            "has no network 'blue'",
            "{name: blue, project: alice}",
            channels=[WEB],
            bindings=[ON_BLUE | {"network": "blue"}],
        )
        hers = {
            "project_id": "alice",
            "visibility": "private",
            "signing_secret": "x",
        }
        self.offer(**hers)
        self.refuses("has no channel 'web'", bindings=[ON_BLUE])
        self.assertNotIn("CHANNEL_WEB__SIGNING_SECRET,", self.cli("export"))
        self.assertNotIn(
            "CHANNEL_WEB__SIGNING_SECRET,", self.cli("export --project alice")
        )
        twin = self.offer(**hers)
        status, text, told = self.attempt("export")
        self.assertEqual((0, []), (status, yaml.safe_load(text)["channels"]))
        self.assertIn(f"Leaving out channel {twin.id}", told)
        self.fails("export --project alice", "rename", twin.id)
        self.refuses("rename", twin.id, channels=[WEB | {"project": "alice"}])

    def test_a_tenants_namesake_is_given_no_secret(self):
        self.admin.quotas.update("alice", backend_cidrs=["192.0.2.0/24"])
        self.apply(user="alice", channels=[WEB])
        self.setenv("SECRET", "hunter2")
        signed = WEB | {"signing_secret": {"env": "SECRET"}}
        hers = signed | {"project": "alice"}
        self.refuses("channels[0]: ", "delegated: false", channels=[hers])
        self.apply(user="alice", channels=[signed])
        self.apply(channels=[hers | {"delegated": False}])

    def test_a_tenant(self):
        self.offer("public", ports=[1], approval="manual")
        self.offer("managed", project_id="alice")
        self.admin.quotas.update("alice", backend_cidrs=["192.0.2.0/24"])
        bindings = [
            {"channel": x, "network": "blue"} for x in ("public", "web")
        ]
        self.apply("--prune", "alice", channels=[WEB], bindings=bindings)
        text = self.cli("export", "alice")
        self.assertEqual(
            ["web"], [x["name"] for x in yaml.safe_load(text)["channels"]]
        )
        again = self.attempt(f"apply {self.write_file(text)} --prune", "alice")
        self.assertEqual(
            (0, "No changes.\n", "Binding admin/public on blue is pending\n"),
            again,
        )
        self.assertIn(
            "making it anew would approve", self.attempt("export")[2]
        )
        self.refuses("roles", user="alice", rules=[{"channel": "web"}])
        self.refuses(
            "only an admin",
            user="alice",
            channels=[WEB | {"visibility": "public"}],
        )

    def test_a_failure_midway(self):
        web = self.offer()
        path = self.file(
            channels=[tcp(1), tcp(2)],
            bindings=[ON_BLUE | {"channel": "c1"}, ON_BLUE],
        )
        for most, made in (200, []), (2, ["+ channel c1", "+ channel c2"]):
            with mock.patch.object(batches, "MOST_FOR_AN_ADMIN", most):
                plan = apply.plan(self.admin, source.load(path))
            rival = self.open_on(self.blue, web)
            error = self.assertRaises(errors.ApplyFailed, plan.apply)
            self.assertIn("bindings[1]: ", str(error))
            self.assertEqual(made, error.made)
            self.assertEqual(1 + len(made), len(self.json("list")))
            self.admin.bindings.delete(rival.id)
        self.assertIn("2 to create", self.cli(f"apply {path}"))

    def test_a_plan_of_several_batches(self):
        self.useFixture(
            fixtures.MockPatchObject(batches, "MOST_FOR_AN_ADMIN", 2)
        )
        channels = [tcp(1), tcp(2), WEB | {"shared_with": ["alice", "bob"]}]
        rules = [{"channel": "web", "projects": "bob"}]
        self.refuses(
            "rules[0].mode",
            channels=channels,
            rules=[rules[0] | {"mode": "x"}],
        )
        whole = {"channels": channels, "bindings": [ON_BLUE], "rules": rules}
        self.assertIn("1 change(s) depend on those", self.apply(**whole))
        self.assertEqual(
            ["blue", "red"], self.column("binding list", "Network")
        )
        self.assertEqual("No changes.\n", self.apply(**whole))

    def test_a_tenants_slow_batch_is_split(self):
        self.useFixture(
            fixtures.MockPatchObject(limits, "TENANT_BATCH_SECONDS", -1)
        )
        self.admin.quotas.update("alice", backend_cidrs=["192.0.2.0/24"])
        whole = {
            "channels": [tcp(1), tcp(2)],
            "bindings": [{"channel": "c1", "network": "blue"}],
        }
        self.assertIn("3 to create", self.apply(user="alice", **whole))
        self.assertEqual("No changes.\n", self.apply(user="alice", **whole))

    def test_a_listed_binding_outlasts_the_rule_that_made_it(self):
        web = WEB | {"visibility": "public"}
        wide = {"channel": "web", "name": "a", "all_networks": True}
        narrow = {"channel": "web", "name": "a", "projects": "bob"}
        for rule, made in (
            (wide | {"description": "it still matches"}, False),
            (narrow, True),
            (narrow | {"name": "b"}, True),
        ):
            self.apply(channels=[web], rules=[wide])
            whole = {"rules": [rule], "bindings": [ON_BLUE]}
            told = self.apply("--prune", **whole)
            self.assertEqual(made, "+ binding web on alice/blue" in told)
            self.assertIn("blue", self.column("binding list", "Network"))
            self.assertEqual("No changes.\n", self.apply("--prune", **whole))
            self.cli("delete web --cascade")

    def test_an_opt_out_that_would_undo_a_listed_binding(self):
        self.apply(
            channels=[WEB | {"visibility": "public"}],
            rules=[{"channel": "web", "all_networks": True}],
        )
        both = {"bindings": [ON_BLUE], "opt_outs": [ON_BLUE]}
        self.refuses("opt_outs[0]: ", "list only one", **both)
        self.apply(opt_outs=[ON_BLUE])
        self.refuses("opt_outs[0]: ", "list only one", **both)

    def test_a_project_that_is_over_its_quota_can_be_restored(self):
        self.offer(project_id="alice")
        self.cli("bind web blue")
        self.admin.quotas.update(
            "alice", channels=0, bindings=0, port_backends=True
        )
        text = self.cli("export")
        self.cli("delete web --cascade")
        self.cli("quota delete alice")
        self.assertIn(
            "+ quota alice\n    channels: 0\n    bindings: 0\n    port_b",
            self.cli(f"apply {self.write_file(text)}"),
        )
        self.assertEqual(text, self.cli("export"))

    def test_projects_go_by_a_name_only_if_it_is_unique(self):
        names = {"a" * 32: "one", "b" * 32: "two", "c" * 32: "two"}
        self.auth_ref = types.SimpleNamespace(
            project_id="admin", project_name="ops"
        )
        every = [
            types.SimpleNamespace(id=i, name=n)
            for i, n in (names | {"admin": "ops"}).items()
        ]
        self.sdk_connection = mock.Mock()
        self.sdk_connection.identity.projects.return_value = every
        self.sdk_connection.identity.find_project.return_value = every[0]
        self.apply(channels=[WEB | {"shared_with": ["one", "b" * 32]}])
        self.assertEqual([*names][:2], self.json("show web")["shared_with"])
        exported = yaml.safe_load(self.cli("export"))
        self.assertEqual("ops", exported["project"])
        self.assertEqual(
            ["b" * 32, "one"], exported["channels"][0]["shared_with"]
        )


class PruneTest(ManifestTestCase):
    def test_tenants_own_things_stay_unless_they_are_asked_for(self):
        self.admin.quotas.update("alice", backend_cidrs=["192.0.2.0/24"])
        self.apply(user="alice", channels=[tcp(1)])
        web = WEB | {"visibility": "public"}
        self.apply(
            channels=[web, tcp(2), tcp(3)],
            bindings=[
                ON_BLUE | {"channel": "c2"},
                ON_BLUE | {"channel": "c3"},
            ],
        )
        self.cli("bind web blue", "alice")
        self.assertEqual(
            "No changes.\n", self.apply(channels=[web], bindings=[])
        )
        self.refuses(
            "channel c2 is not in the file",
            flags="--prune",
            channels=[web, tcp(3)],
        )
        self.refuses(
            "channel web is not in the file",
            flags="--prune",
            channels=[tcp(2), tcp(3)],
            bindings=[],
        )
        self.assertEqual(
            "Not pruned, since they are other projects': 1 in bindings, "
            "1 in channels\n"
            "- binding c3 on alice/blue\n"
            "- channel c2\n"
            "    with binding c2 on alice/blue\n"
            "0 to create, 0 to update, 2 to delete.\nApplied.\n",
            self.apply("--prune", channels=[web, tcp(3)], bindings=[]),
        )
        self.assertEqual(["alice"], self.column("quota list", "Project"))
        self.apply(
            "--prune --prune-project alice",
            channels=[tcp(3)],
            bindings=[],
            quotas=[],
        )
        self.assertEqual([1, 0, 0, 0, 0], [*map(len, self.state())])

    def test_a_tenant_is_told_that_it_prunes_no_other_project(self):
        self.admin.quotas.update("alice", backend_cidrs=["192.0.2.0/24"])
        file = {"user": "alice", "channels": [tcp(1)]}
        for wider in "--prune-project bob", "--prune-all-projects":
            self.refuses("only an admin", flags=f"--prune {wider}", **file)
        self.apply("--prune --prune-project alice", **file)

    def fails_after(self, change, phrase, **sections):
        """Have somebody make a change between a check and its apply."""
        read = source.load(self.file(**sections))
        plan = apply.plan(self.admin, read, prune=pruning.Prune(None))
        change()
        before = self.state()
        error = self.assertRaises(errors.ApplyFailed, plan.apply)
        self.assertIn(phrase, str(error))
        self.assertEqual(before, self.state())

    def test_a_channel_takes_nothing_with_it_that_is_newer_than_the_check(
        self,
    ):
        web = WEB | {"visibility": "public"}
        self.apply(channels=[web, tcp(1)], bindings=[ON_BLUE])
        self.put(network("green", project_id="alice", anchors=[]))
        for line in "bind web green", "rule create web --network-tag x":
            self.fails_after(
                functools.partial(self.cli, line),
                "has gained",
                channels=[tcp(1)],
                bindings=[],
                rules=[],
            )

    def test_an_edit_that_is_newer_than_the_check_is_not_lost(self):
        web = WEB | {"visibility": "public"}
        rule = {"channel": "web", "name": "a", "network_tags": ["x"]}
        self.apply(channels=[web, tcp(1)], rules=[rule])
        for line, sections in (
            ("set web --port 1", {"channels": [web | {"ports": [2]}, tcp(1)]}),
            ("set c1 --port 3", {"channels": [web]}),
            (
                "rule set a --mandatory",
                {"rules": [rule | {"network_tags": ["y"]}]},
            ),
            ("rule set a --name b", {"channels": [web, tcp(1)], "rules": []}),
        ):
            edit = functools.partial(self.cli, line)
            self.fails_after(edit, "has changed", **sections)

    def test_a_files_own_quota_is_no_such_edit(self):
        quota = {"project": "alice", "backend_cidrs": ["192.0.2.0/24"]}
        theirs = tcp(1) | {"project": "alice", "delegated": True}
        self.apply(quotas=[quota], channels=[theirs])
        self.apply(
            quotas=[quota | {"backend_cidrs": ["192.0.2.0/25"]}],
            channels=[theirs | {"description": "new"}],
        )

    def test_a_file_that_looks_incomplete_wipes_nothing(self):
        mimic = {"description": source.LAST_LINE}
        self.apply(channels=[tcp(n) | mimic for n in range(1, 6)])
        text = self.cli("export")
        for end, phrase in (
            (0, "is empty"),
            (text.index("  - name: c5"), "cut short"),
        ):
            self.fails(
                f"apply {self.write_file(text[:end])} --prune --force", phrase
            )
        self.refuses("has no channels", flags="--prune", channels=None)
        self.refuses("would delete 4 of 5", flags="--prune", channels=[tcp(1)])
        self.apply("--prune --force", channels=[tcp(1)])
        self.refuses("would delete 1 of 1", flags="--prune", channels=[])

    def test_rules_and_their_bindings(self):
        web = WEB | {"visibility": "public"}
        old, new = (
            {"channel": "web", "name": x, "all_networks": True} for x in "ab"
        )
        self.apply(channels=[web], rules=[old], bindings=[ON_BLUE])
        ids = self.column("binding list", "ID")
        self.apply("--prune", rules=[new])
        self.assertEqual(ids, self.column("binding list", "ID"))
        self.refuses(
            "rules[0].channel: ",
            "would be pruned",
            flags="--prune",
            channels=[],
            rules=[new],
        )
        everywhere = "--prune --prune-all-projects"
        self.apply(everywhere, rules=[new], bindings=[])
        self.assertEqual([1, 2, 1, 0, 0], [*map(len, self.state())])
        self.apply(everywhere, rules=[], bindings=[ON_BLUE])
        self.assertEqual([None], self.column("binding list", "Rule ID"))
        self.apply(rules=[new | {"mandatory": True}])
        self.assertIn(
            "stays", self.apply(everywhere, channels=[web], bindings=[])
        )
        self.apply(everywhere, channels=[web], rules=[], bindings=[])
        self.assertEqual([1, 0, 0, 0, 0], [*map(len, self.state())])

    def test_opt_outs(self):
        offer = {
            "channels": [WEB | {"visibility": "public"}],
            "rules": [{"channel": "web", "projects": "alice"}],
        }
        self.apply(opt_outs=[ON_BLUE], **offer)
        self.apply("--prune", opt_outs=[], **offer)
        self.assertEqual([1, 0, 1, 0, 1], [*map(len, self.state())])
        self.apply("--prune --prune-project alice", opt_outs=[], **offer)
        self.assertEqual([1, 1, 1, 0, 0], [*map(len, self.state())])
