"""``conn.channel``, on the real SDK and the real API."""

import fixtures
import openstack
from openstack import exceptions
import yaml

from channelclient import sdk
from channelsvc.tests import api, manual
from channelsvc.tests.unit.client import base

PAGE = "user/openstacksdk.rst"
UNKNOWN = "00000000-0000-4000-8000-000000000000"


class SdkTest(base.ApiTestCase):
    def cloud(self, token):
        auth = {"endpoint": self.url, "token": token}
        return {"auth_type": "admin_token", "auth": auth}

    def proxy(self, token="admin", **settings):
        conn = openstack.connect(
            load_yaml_config=False,
            load_envvars=False,
            **self.cloud(token) | settings,
        )
        self.addCleanup(conn.close)
        sdk.register(conn)
        return conn.channel

    def test_the_manual(self):
        self.report(full=True)
        (settings,) = map(yaml.safe_load, manual.blocks(PAGE, "yaml"))
        settings["clouds"]["mycloud"] |= self.cloud("admin")
        path = self.write_file(yaml.safe_dump(settings))
        self.useFixture(
            fixtures.EnvironmentVariable("OS_CLIENT_CONFIG_FILE", path)
        )
        printed = []
        (program,) = manual.blocks(PAGE, "python")
        exec(program, {"print": lambda *values: printed.append(values)})
        self.assertEqual(
            [
                (["http://169.254.169.254:8082/"],),
                ("metrics", 30, "mimir.example.com"),
            ],
            printed,
        )
        self.assertEqual([], [*self.admin.channels.list()])

    def test_what_is_missing_is_ignored_unless_asked(self):
        channel = self.proxy()
        for name in (
            *("find_channel", "find_rule"),
            *("delete_channel", "delete_binding", "delete_rule"),
            "delete_agent",
        ):
            method = getattr(channel, name)
            self.assertIsNone(method(UNKNOWN))
            self.assertRaises(
                exceptions.NotFoundException,
                *(method, UNKNOWN),
                ignore_missing=False,
            )

    def test_errors_are_the_sdks(self):
        channel = self.proxy()
        web = channel.get_channel(self.offer().id)
        error = self.assertRaises(
            exceptions.BadRequestException,
            *(channel.update_channel, web),
            ports=[0],
        )
        self.assertEqual(400, error.status_code)
        self.assertIn("ports[0]", error.details)
        self.assertIn(error.request_id, str(error))
        channel.update_channel(web, if_match=web.etag, description="new")
        self.assertRaises(
            exceptions.PreconditionFailedException,
            *(channel.update_channel, web),
            if_match=web.etag,
        )
        self.assertRaises(
            exceptions.ForbiddenException, list, self.proxy("alice").agents()
        )
        self.offer()
        self.assertRaises(
            exceptions.DuplicateResource, channel.find_channel, "web"
        )

    def test_sharing_approval_and_waiting(self):
        admin, alice = self.proxy(), self.proxy("alice")
        made = self.offer(visibility="private", approval="manual")
        admin.add_project_to_channel(made.id, {"id": "alice"})
        (web,) = alice.channels()
        binding = alice.create_binding(
            channel_id=web.id, network_id=self.blue.id
        )
        self.assertRaises(
            exceptions.ResourceFailure, alice.wait_for_binding, binding
        )
        self.assertRaises(
            exceptions.ResourceTimeout, alice.wait_for_status, binding, wait=0
        )
        admin.reject_binding(binding, "unpaid")
        error = self.assertRaises(
            exceptions.ResourceFailure,
            *(alice.wait_for_status, binding),
            failures=["rejected"],
        )
        self.assertIn("unpaid", str(error))
        admin.approve_binding(binding)
        self.assertEqual(binding.id, alice.wait_for_status(binding, "idle").id)
        self.assertEqual(
            binding.id, alice.diagnose_binding(binding).binding_id
        )
        admin.remove_project_from_channel(web, "alice")
        self.assertEqual(["DISABLED"], [x.status for x in alice.bindings()])
        alice.delete_binding(binding)
        alice.wait_for_delete(binding, wait=0)
        self.assertEqual([], [*admin.bindings()])

    def test_rules_and_quotas(self):
        channel = self.proxy()
        rule = channel.create_rule(
            channel_id=self.offer().id, name="prod", network_tags=["prod"]
        )
        self.assertEqual(1, channel.find_rule("prod").binding_count)
        channel.update_rule(rule, enabled=False)
        self.assertFalse(channel.get_rule(rule).enabled)
        channel.delete_rule(rule)
        self.assertEqual([], [*channel.rules()])

        quota = channel.update_quota("alice", bindings=3)
        self.assertEqual([3], [each.bindings for each in channel.quotas()])
        channel.delete_quota(quota)
        self.assertEqual(
            channel.get_quota_default().bindings,
            channel.get_quota({"id": "alice"}).bindings,
        )

    def test_usage_connections_and_agents(self):
        channel, web = self.proxy(), self.offer().id
        api.record_usage(self.database, "2026-01-02", "alice", web, 1, 2, 3)
        (day,) = channel.usages(channel_id=web)
        self.assertEqual(("2026-01-02", 3), (day.date, day.bytes_to_guests))
        self.assertEqual([], channel.get_connections(web).connections)
        self.report(full=True, gateway=True)
        (agent,) = channel.agents()
        channel.update_agent(agent, drain=True)
        self.assertTrue(channel.get_agent(agent).drain)

    def test_to_dict_is_plain(self):
        fields = self.proxy().get_channel(self.offer().id).to_dict()
        self.assertEqual({dict}, {type(fields), type(fields["backends"][0])})

    def test_the_clouds_microversion_is_used(self):
        web = self.offer()
        self.assertIn("direction", self.proxy().get_channel(web.id))
        old = self.proxy(channel_api_version="1.0")
        self.assertNotIn("direction", old.get_channel(web.id))
