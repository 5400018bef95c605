"""Each test cloud runs the releases and the settings that the manual says.

The ML2/OVS cloud is OpenStack 2026.1, set up as Kolla does it. The OVN cloud
is the newest release, with the default settings.
"""

import re

import amqp
import kombu
import psutil

from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import cloud, layout, packages
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts, infrastructure

#: A process, a distribution, and its major version with ML2/OVS and with OVN.
MAJOR_VERSIONS = [
    ("keystone", "keystone", 29, 30),
    ("neutron", "neutron", 28, 29),
    ("neutron", "oslo-messaging", 17, 18),
    ("nova", "nova", 33, 34),
    ("nova-compute", "nova", 33, 34),
    ("placement", "openstack-placement", 15, 16),
]


class CloudSetupTest(base.CloudTestCase):
    def test_the_release_of_openstack(self):
        for name, distribution, ovs, ovn in MAJOR_VERSIONS:
            found = packages.versions(cloud.services()[name])
            major = int(found[distribution].partition(".")[0])
            self.assertEqual(ovn if self.on_ovn else ovs, major, name)

    def test_our_processes_run_on_the_lock_of_that_release(self):
        lock = "constraints.txt" if self.on_ovn else "constraints-2026.1.txt"
        pins = packages.pins(layout.CHECKOUT / lock)
        for name, process in deployment.services().items():
            if name.startswith(("channelsvc-haproxy", "channelsvc-relay")):
                continue  # They load none of these libraries.
            found = packages.versions(process)
            for library in ("oslo-messaging", "pydantic", "sqlalchemy"):
                self.assertEqual(pins[library], found[library], name)

    def test_the_kinds_of_queue(self):
        kinds = {
            name: row["type"] for name, row in infrastructure.queues().items()
        }
        for ours in ("channelsvc-conductor", "channelsvc-agent.gateway"):
            self.assertEqual("quorum", kinds[ours], ours)
        if self.on_ovn:
            self.assertEqual("classic", kinds["scheduler"])
            return
        self.assertEqual({"quorum", "stream"}, set(kinds.values()), kinds)
        for topic in ("q-plugin", "scheduler", "channelsvc-agent"):
            self.assertEqual("stream", kinds[f"{topic}_fanout"], topic)
        # Without the queue manager, these names would be random.
        for program in (
            "neutron-l3-agent",
            "nova-compute",
            "channelsvc-agent",
        ):
            self.assertIn(f"reply_controller:{program}:1", kinds)

    def test_only_the_broker_of_2026_1_refuses_transient_queues(self):
        with kombu.Connection(infrastructure.amqp_url()) as connection:
            channel = connection.default_channel
            if self.on_ovn:
                channel.queue_declare("transient", durable=False)
                channel.queue_delete("transient")
                return
            refusal = self.assertRaises(
                amqp.InternalError,
                channel.queue_declare,
                "transient",
                durable=False,
            )
        self.assertIn("transient_nonexcl_queues", str(refusal))

    def test_only_the_apis_of_2026_1_keep_tokens_in_memcached(self):
        admin = accounts.User("admin")
        admin.network.get("/networks?name=none")
        admin.compute.get("/flavors")
        admin.placement.get("/resource_providers")
        for user in (self.alice, self.bob):
            user.channel.get("/channels")

        connections = "".join(
            host.run("ss", "-Htnp", f"dport = {infrastructure.MEMCACHED.port}")
            for host in hosts.ALL
        )
        clients = set(map(int, re.findall(r"pid=(\d+)", connections)))
        apis = ["neutron", "nova", "placement"]
        apis += [host.name_for("channelsvc-api") for host in hosts.ALL]
        for name in apis:
            main = psutil.Process(cloud.services()[name].pid)
            pids = {each.pid for each in (main, *main.children())}
            self.assertEqual(not self.on_ovn, bool(pids & clients), name)
