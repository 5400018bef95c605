"""What the Ansible modules do to the real API, without starting Ansible."""

import functools
import importlib
import json
import logging

import fixtures
from openstack import connection
from openstack.config import cloud_region

from ansible_collections.channelsvc.cloud.plugins.module_utils import (
    arguments,
    task,
)
from channelclient import fields
from channelsvc.model.observed.network import Subnet
from channelsvc.tests import certificates
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor import base as conductor

WEB = {
    "name": "web",
    "protocol": "http",
    "ports": [8082],
    "backends": [{"host": "192.0.2.1", "port": 80, "weight": None}],
}


@functools.cache
def load(name):
    """Return a module, and its argument spec."""
    module = importlib.import_module(
        f"ansible_collections.channelsvc.cloud.plugins.modules.{name}"
    )
    return module, arguments.spec(module.DOCUMENTATION)


class ModulesTest(base.ApiTestCase):
    def connection(self, user, version):
        region = cloud_region.from_session(
            self.clients[user]._api.session,
            channel_api_version=version,
        )
        return connection.Connection(config=region)

    def do(self, module, /, user="admin", check=False, version="", **options):
        module, spec = load(module)
        self.assertLessEqual(set(options), set(spec))
        params = {name: spec[name].get("default") for name in spec} | options
        conn = self.connection(user, version)
        self.warnings = []
        self.task = task.Task(params, conn, check, self.warnings.append)
        return self.task.do(module.act)

    def changes_once(self, module, /, **options):
        """Check mode foretells the change, and a second run makes none."""
        tried = self.do(module, check=True, **options)
        done = self.do(module, **options)
        again = self.do(module, **options)
        self.assertEqual(
            [True, True, False], [x["changed"] for x in (tried, done, again)]
        )
        self.assertEqual(tried["diff"], done["diff"])
        return done

    def refused(self, phrase, module, /, **options):
        error = self.assertRaises(task.FAILURES, self.do, module, **options)
        self.assertRegex(str(error), phrase)

    def test_each_field_has_an_option(self):
        renamed = {"project_id", "channel_id", "project_ids", "network_ids"}
        for name, model in {
            "channel": fields.NewChannel,
            "rule": fields.NewRule,
            "quota": fields.QuotaChanges,
        }.items():
            self.assertEqual(
                set(model.__annotations__) - renamed, set(load(name)[0].FIELDS)
            )

    def test_what_is_left_out_stays_and_a_mapping_is_replaced(self):
        http = {"headers": {"A": "1", "B": "2"}, "websocket": True}
        self.changes_once("channel", **WEB, idle_timeout=5, http=http)
        self.changes_once("channel", name="web", http={"headers": {"B": "2"}})
        web = self.admin.channels.find("web")
        self.assertEqual(
            (5, {"B": "2"}, False),
            (web.idle_timeout, web.http.headers, web.http.websocket),
        )

    def test_a_secret_is_compared_and_never_shown(self):
        self.do("channel", **WEB)
        for secret in "first-secret", "second-secret":
            http = {"secret_headers": {"Authorization": secret}}
            done = self.changes_once(
                "channel", name="web", signing_secret=secret, http=http
            )
            self.assertEqual(
                ["http.headers.Authorization", "signing_secret"],
                done["diff"]["after"]["changed_secrets"],
            )
            self.assertNotIn("-secret", json.dumps([done, self.do("info")]))
        done = self.changes_once(
            "channel", name="web", unset=["signing_secret"]
        )
        self.assertFalse(done["channel"]["signed"])

    def test_a_name_never_means_another_projects_channel(self):
        theirs = self.offer(project_id="alice")
        self.assertFalse(
            self.do("channel", name="web", state="absent")["changed"]
        )
        ours = self.changes_once("channel", **WEB)["channel"]
        self.changes_once(
            "channel", name="web", project="alice", state="absent"
        )
        self.assertNotEqual(theirs.id, ours["id"])
        self.assertEqual(
            [ours["id"]], [x.id for x in self.admin.channels.list()]
        )

    def test_a_bound_channel_goes_only_with_cascade(self):
        self.open_on(self.blue, self.offer())
        gone = {"name": "web", "state": "absent"}
        self.refused("1 binding", "channel", check=True, **gone)
        self.changes_once("channel", cascade=True, **gone)

    def test_check_mode_finds_bad_values(self):
        self.refused(
            r"^ports\[0\]", "channel", check=True, **WEB | {"ports": [0]}
        )
        self.offer()
        self.refused("^protocol", "channel", name="web", protocol="tcp")
        self.refused("^colour", "channel", name="web", unset=["colour"])

    def test_a_binding(self):
        self.report(full=True)
        self.offer()
        subnet = Subnet(id=conductor.new_id(), cidr="10.0.0.0/24")
        self.put(conductor.network("green", subnets=[subnet]))
        place = {"channel": "web", "network": "green", "user": "alice"}
        made = self.changes_once("binding", **place)["binding"]
        self.assertEqual("IDLE", made["status"])
        port = {"mode": "port", "ip_address": "10.0.0.200", "wait": False}
        switched = self.changes_once("binding", **place, **port)["binding"]
        self.assertEqual(
            (made["id"], "port"), (switched["id"], switched["mode"])
        )
        self.refused(
            "bind it again", "binding", **place, ip_address="10.0.0.201"
        )
        self.changes_once("binding", **place, state="absent")

    def test_unbinding_waits_for_the_hosts(self):
        binding = self.open_on(self.blue, self.offer())
        self.report(full=True, bindings=[self.serving(binding)])
        gone = {"channel": "web", "network": "blue", "state": "absent"}
        self.refused("not yet gone", "binding", timeout=0, **gone)

    def test_a_binding_does_not_wait_for_approval(self):
        self.offer(approval="manual")
        done = self.do("binding", user="alice", channel="web", network="blue")
        self.assertEqual("PENDING_APPROVAL", done["binding"]["status"])

    def test_a_rejected_binding_fails(self):
        self.offer(approval="manual")
        place = {"user": "alice", "channel": "web", "network": "blue"}
        made = self.do("binding", **place)["binding"]
        self.admin.bindings.reject(made["id"], reason="too dear")
        for how in {}, {"wait": False}, {"check": True}:
            self.refused("REJECTED.*too dear", "binding", **place, **how)
        self.changes_once("binding", state="absent", **place)

    def test_a_channel_that_is_missing(self):
        place = {"channel": "web", "network": "blue"}
        self.refused("No channel has the name", "binding", **place)
        self.assertFalse(
            self.do("binding", state="absent", **place)["changed"]
        )
        self.assertTrue(self.do("binding", check=True, **place)["changed"])
        self.assertIn("'web'", *self.warnings)

    def test_a_share(self):
        self.offer(visibility="private")
        share = {"channel": "web", "project": "alice"}
        self.changes_once("share", **share)
        self.assertEqual(
            ["alice"], self.admin.channels.find("web").shared_with
        )
        self.refused("403", "share", user="alice", state="absent", **share)
        self.changes_once("share", state="absent", **share)

    def test_a_tenants_channel_is_shared_or_spread_only_by_its_id(self):
        self.admin.quotas.update("bob", backend_cidrs=["192.0.2.0/24"])
        theirs = self.do("channel", user="bob", **WEB)["channel"]["id"]
        self.admin.channels.add_project(theirs, "alice")
        share, rule = (
            {"project": "alice"},
            {"name": "all", "projects": ["bob"]},
        )
        for module, options in (
            ("share", share | {"state": "absent"}),
            ("share", share),
            ("rule", rule),
        ):
            self.refused("project bob", module, channel="web", **options)
            self.changes_once(module, channel=theirs, **options)

    def test_a_key_goes_with_its_certificate(self):
        own = certificates.Authority().issue("web")
        public = {
            "certificate": own.certificate,
            "tls": {"client_certificate": own.certificate},
        }
        http = public | {"private_key": own.key, "tls": own.as_client()}
        self.do("channel", **WEB, http=http)
        self.assertFalse(
            self.do("channel", name="web", http=public)["changed"]
        )
        done = self.changes_once(
            "channel", name="web", http={"tls": {"server_name": "web"}}
        )
        self.assertEqual(
            ["http.private_key", "http.tls.client_key"],
            done["diff"]["after"]["changed_secrets"],
        )

    def test_the_debug_log_has_no_headers_value(self):
        log = self.useFixture(
            fixtures.FakeLogger("keystoneauth", level=logging.DEBUG)
        )
        http = {"secret_headers": {"Authorization": "a-secret"}}
        self.changes_once("channel", **WEB, http=http)
        self.assertIn("/v1/channels", log.output)
        self.assertNotIn("a-secret", log.output)

    def test_a_task_that_fails_while_waiting_has_still_changed(self):
        self.offer()
        self.report(full=True, anchors=self.blue.anchors)
        place = {"channel": "web", "network": "blue", "timeout": 0}
        for changed in True, False:
            self.refused("still in BUILD", "binding", **place)
            self.assertEqual(changed, self.task.changed)

    def test_a_rule(self):
        self.offer()
        rule = {"name": "all", "channel": "web"}
        self.changes_once("rule", projects=["alice"], **rule)
        self.changes_once("rule", networks=["red"], **rule)
        bound = self.do("info", kind="bindings", filters={"project_id": "bob"})
        self.assertEqual(
            ["red"], [x["network_name"] for x in bound["resources"]]
        )
        self.changes_once("rule", name="all", state="absent")

    def test_a_quota(self):
        default = self.admin.quotas.defaults().bindings
        self.changes_once("quota", project="alice", bindings=default)
        self.assertEqual(1, len([*self.admin.quotas.list()]))
        self.changes_once("quota", project="alice", channels=1)
        self.do("quota", project="alice", state="absent")
        self.assertEqual([], [*self.admin.quotas.list()])
        again = self.do("quota", project="alice", state="absent")
        self.assertFalse(again["changed"])

    def test_an_older_service_is_named_as_the_cause(self):
        self.refused(
            "microversion 1.2",
            "quota",
            version="1.1",
            project="bob",
            bindings=1,
        )
