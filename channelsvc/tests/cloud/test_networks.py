"""Bindings follow the ownership and the life of Neutron's networks."""

import json
import uuid

from oslo_upgradecheck import upgradecheck

from channelsvc.sandbox import waiting
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import tenants

SUBNET_POLICY_BEFORE_26_0_4 = (
    '"get_subnet": "rule:admin_only or rule:shared or '
    '(role:reader and project_id:%(project_id)s)"'
)


class NetworkTest(base.CloudTestCase):
    def try_to_bind(self, channel, network_id, user, expect):
        binding = {"channel_id": channel["id"], "network_id": network_id}
        self.api("POST", "/bindings", {"binding": binding}, user, expect)

    def test_seeing_a_network_is_not_enough_to_bind_it(self):
        channel = self.web_channel()
        shared = tenants.Network(self.admin, dhcp=False, shared=True)
        private = tenants.Network(self.alice, dhcp=False)
        self.bob.network.get(f"/networks/{shared.id}")

        self.try_to_bind(channel, shared.id, "bob", 404)
        self.try_to_bind(channel, private.id, "bob", 404)
        self.try_to_bind(channel, str(uuid.uuid4()), "bob", 404)
        self.assertEqual([], self.admin.channel.get("/bindings"))

        self.try_to_bind(channel, private.id, "admin", 201)
        [binding] = self.alice.channel.get("/bindings")
        self.assertEqual(self.alice.project_id, binding["project_id"])
        self.assertEqual([], self.bob.channel.get("/bindings"))

    def test_a_deleted_network_takes_its_bindings(self):
        channel = self.web_channel()
        doomed, kept = (tenants.Network(self.alice) for _ in range(2))
        guest = self.plug(doomed)
        self.bind(channel, doomed)
        survivor = self.bind(channel, kept, status=None)

        guest.unplug()
        self.admin.network.delete(f"/ports/{guest.port_id}")
        self.alice.network.delete(f"/networks/{doomed.id}")
        waiting.until(
            lambda: len(self.alice.channel.get("/bindings")) == 1,
            "the binding to go",
            120,
        )
        self.reread(survivor)
        waiting.until(
            lambda: doomed.id not in " ".join(hosts.CONTROLLER.namespaces()),
            "Neutron to delete its namespace",
            120,
        )

    def test_the_cli_takes_names_of_projects_subnets_and_ports(self):
        network = tenants.Network(self.alice, dhcp=False)
        network.add_subnet("10.0.1.0/24", name="second", enable_dhcp=False)
        port = self.alice.network.create(
            "port", name="chosen", network_id=network.id
        )
        self.web_channel(name="web", visibility="private")
        self.cli(self.admin, "channel add project web alice")
        self.cli(
            self.alice,
            f"channel bind web {network.name} --subnet second --port chosen",
        )
        [binding] = self.alice.channel.get("/bindings")
        self.assertEqual([port["id"]], binding["port_ids"])
        [url] = self.await_status(binding)["endpoints"]
        self.assertIn("http://10.0.1.", url)

    def test_a_rule_follows_a_tenants_tag(self):
        network = tenants.Network(self.alice, dhcp=False)
        self.admin.channel.create(
            "rule", channel_id=self.web_channel()["id"], network_tags=["web"]
        )
        for tags in (["web"], []):
            self.alice.network.call(
                "PUT", f"/networks/{network.id}/tags", {"tags": tags}
            )
            waiting.until(
                lambda tags=tags: (
                    len(self.alice.channel.get("/bindings")) == len(tags)
                ),
                f"the bindings to follow the tags {tags}",
                120,
            )

    def test_both_apis_refuse_a_token_that_keystone_did_not_issue(self):
        for user in (self.alice, self.bob):
            response = user.channel.client.get(
                "/v1/channels",
                headers={"X-Auth-Token": "made-up"},
                authenticated=False,
                raise_exc=False,
            )
            self.assertEqual(401, response.json()["errors"][0]["status"])

    def upgrade_check(self):
        """Return the details of each check that does not succeed."""
        report = deployment.on_controller(
            *("channelsvc-status", "upgrade", "check", "--json"), check=False
        )
        return {
            each["check"]: each["details"]
            for each in json.loads(report)["checks"]
            if each["result"] != upgradecheck.Code.SUCCESS
        }

    def test_subnets_that_neutron_hides_are_named_until_it_shows_them(self):
        policy = layout.ETC / "guide/neutron-policy.yaml"
        guide = policy.read_text()
        self.addCleanup(policy.write_text, guide)
        policy.write_text(f"{guide}\n{SUBNET_POLICY_BEFORE_26_0_4}")
        network = tenants.Network(self.alice, dhcp=False)

        binding = self.bind(self.web_channel(), network, None, mode="port")
        self.await_detail(binding, "hides subnets", "get_subnet")
        found = self.upgrade_check()
        self.assertEqual(["Neutron"], list(found), found)
        self.assertIn("get_subnet", found["Neutron"])

        policy.write_text(guide)
        self.await_status(binding)
        self.assertEqual({}, self.upgrade_check())
