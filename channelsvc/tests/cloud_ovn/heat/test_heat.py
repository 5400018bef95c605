"""The manual's two templates, in a real Heat."""

import json

import yaml

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import manual
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import guests
from channelsvc.tests.cloud_ovn.heat import services

SECRET = "a-hidden-signing-secret"


class HeatTest(base.CloudTestCase):
    """One test, since Heat takes longer to start than the steps to run."""

    def test_stacks_from_create_to_delete(self):
        self.useFixture(services.Heat())
        self.offer, self.use = map(
            yaml.safe_load, manual.blocks(services.PAGE, "yaml")
        )
        self.channels_stack = services.Stack(self.admin, "channels")
        self.network_stack = services.Stack(self.alice, "network")
        self.an_unknown_channel_is_refused()
        self.create_channels()
        self.the_secret_is_hidden()
        self.create_network()
        self.a_guest_reaches_both_backends()
        self.a_channel_changes_in_place_even_after_a_failure()
        self.bindings_change()
        self.deletion_waits_for_the_port()
        self.channels_stack.delete()
        self.completes(self.channels_stack, "DELETE")
        self.assertEqual([], self.admin.channel.get("/channels"))

    def completes(self, stack, action):
        self.assertEqual("COMPLETE", stack.wait(action))

    def properties(self, template, name):
        return template["resources"][name]["properties"]

    def named(self, name):
        (channel,) = self.admin.channel.get(f"/channels?name={name}")
        return channel

    def bindings(self):
        found = self.alice.channel.get("/bindings")
        return {each["channel_name"]: each for each in found}

    def an_unknown_channel_is_refused(self):
        error = self.assertRaises(
            services.Refused, self.network_stack.create, self.use
        )
        self.assertRegex(str(error), r"Channel \(\w+\) could not be found")

    def create_channels(self):
        for name, make in {
            "metrics": backends.http_backend,
            "licences": backends.tcp_backend,
        }.items():
            server = {"host": "backend", "port": self.backend(make).port}
            self.properties(self.offer, name)["backends"] = [server]
        self.channels_stack.create(
            self.offer, secret=SECRET, customer=self.alice.project_id
        )
        self.completes(self.channels_stack, "CREATE")

    def the_secret_is_hidden(self):
        self.assertTrue(self.named("metrics")["signed"])
        stack, events = self.channels_stack, "/resources/metrics/events"
        shown = [stack.get(f"{events}/{x['id']}") for x in stack.get(events)]
        self.assertEqual(2, len(shown))
        shown += [stack.get(), stack.get("/resources/metrics?with_attr=show")]
        self.assertIn("X-Scope-OrgID", json.dumps(shown))
        self.assertNotIn(SECRET, json.dumps(shown))

    def create_network(self):
        self.network_stack.create(self.use)
        self.completes(self.network_stack, "CREATE")
        shown = self.network_stack.get("/resources/licences")["attributes"]
        self.assertEqual(
            ("ACTIVE", "10.0.0.250"), (shown["status"], shown["ip_address"])
        )
        self.assertEqual(
            {
                "metrics": "http://169.254.169.254:8082/",
                "licences": "tcp://10.0.0.250:1688",
            },
            self.network_stack.outputs(),
        )

    def a_guest_reaches_both_backends(self):
        self.network_id = self.bindings()["metrics"]["network_id"]
        port = self.alice.network.create("port", network_id=self.network_id)
        guests.bind_port(port["id"], hosts.CONTROLLER)
        guest = self.new_guest()
        guest.plug(port["id"])
        guest.lease()
        wanted = {
            "network_id": self.network_id,
            "project_id": self.alice.project_id,
            "port_id": port["id"],
        }
        self.await_identity(wanted, guest, "http")
        self.await_identity(wanted, guest, "tcp", "10.0.0.250")
        self.admin.network.delete(f"/ports/{port['id']}")

    def a_channel_changes_in_place_even_after_a_failure(self):
        before = self.named("metrics")
        metrics = self.properties(self.offer, "metrics")
        metrics["http"] = {"headers": {"Host": "refused"}}
        self.channels_stack.update(self.offer)
        failure = self.channels_stack.wait("UPDATE")
        self.assertIn("set http.host instead", failure)

        metrics["http"] = {"headers": {"X-Tenant": "{project_id}"}}
        del metrics["signing_secret"]
        shares = sorted([self.alice.project_id, self.bob.project_id])
        self.properties(self.offer, "licences")["shared_with"] = shares
        self.channels_stack.update(self.offer)
        self.completes(self.channels_stack, "UPDATE")
        after = self.named("metrics")
        self.assertEqual(
            (before["id"], {"X-Tenant": "{project_id}"}, False),
            (after["id"], after["http"]["headers"], after["signed"]),
        )
        self.assertEqual(shares, sorted(self.named("licences")["shared_with"]))

    def bindings_change(self):
        before = self.bindings()["metrics"]
        metrics = self.properties(self.use, "metrics")
        metrics |= {"mode": "port", "ip_address": "10.0.0.240"}
        self.network_stack.update(self.use, address="10.0.0.251")
        self.completes(self.network_stack, "UPDATE")
        self.assertEqual(before["id"], self.bindings()["metrics"]["id"])
        self.assertEqual(
            {
                "metrics": "http://10.0.0.240:8082/",
                "licences": "tcp://10.0.0.251:1688",
            },
            self.network_stack.outputs(),
        )

    def deletion_waits_for_the_port(self):
        # The conductors delete a binding's port.
        conductors = self.stop("channelsvc-conductor")
        self.network_stack.delete()
        waiting.until(lambda: not self.bindings(), "the bindings to go", 120)
        self.assertEqual(2, len(self.service_ports()))
        for conductor in conductors:
            conductor.launch()

        # Heat retries a subnet's deletion for a while, which hides haste.
        def ports_have_gone():
            events = self.network_stack.get("/events?resource_action=DELETE")
            if not self.service_ports():
                return True
            self.assertNotIn("subnet", [x["resource_name"] for x in events])

        waiting.until(ports_have_gone, "the bindings' ports to go", 240)
        self.completes(self.network_stack, "DELETE")
        left = self.admin.network.get(f"/networks?id={self.network_id}")
        self.assertEqual([], left)
