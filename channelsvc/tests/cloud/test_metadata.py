"""Nova's metadata as a channel, with Neutron's metadata agent gone."""

import json
import pathlib
import sys

from channelsvc.agent.sites.site import METADATA_PREFIX
from channelsvc.sandbox import waiting
from channelsvc.tests import manual
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import cloud, layout
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import guests, tenants

PAGE = manual.PAGES / "jobs/nova-metadata.rst"
URLS = "http://169.254.169.254", "http://[fe80::a9fe:a9fe%eth0]"
NEUTRONS = "neutron-ovn-metadata-agent"


class MetadataTest(base.CloudTestCase):
    def check_log(self, name, text):
        """Allow tracebacks, which oslo.messaging logs without a broker."""

    def serve_metadata(self):
        (agent,) = (
            each
            for each in self.stop("channelsvc-agent")
            if each.name == hosts.CONTROLLER.name_for("channelsvc-agent")
        )
        changed = cloud.services()[agent.name]
        changed.environment |= {"OS_AGENT__SERVE_METADATA": "true"}
        self.addCleanup(changed.stop)
        changed.start()

    def offer(self):
        for line in manual.channel_commands(PAGE):
            self.cli(self.admin, f"channel {line.replace('SECRET', 'secret')}")

    def server(self, network):
        guest = self.new_guest()
        port_id = network.create_port()
        guests.boot_server(network.owner, guest.name, port_id, guest.name)
        guest.plug(port_id)
        guest.lease()
        return guest

    def assert_cloud_init_reads(self, guest):
        for url in URLS:
            printed = guest.run(
                *("env", f"PYTHONPATH={layout.CHECKOUT}/.cache/cloud-init"),
                sys.executable,
                "-P",
                str(pathlib.Path(__file__).with_name("read_metadata.py")),
                url,
            )
            self.assertEqual(
                [url, guest.instance_id, guest.name],
                json.loads(printed.splitlines()[-1]),
            )

    def ours(self):
        names = hosts.CONTROLLER.namespaces()
        return [each for each in names if each.startswith(METADATA_PREFIX)]

    def test_moving_over_and_back(self):
        blue = tenants.Network(self.alice)
        blue.add_subnet("fd00:1::/64")
        first = self.server(blue)
        self.offer()
        self.serve_metadata()
        (binding,) = self.api("GET", f"/bindings?network_id={blue.id}")[
            "bindings"
        ]
        self.await_detail(binding, "Neutron's metadata proxy still has")
        self.assertEqual([], self.ours())
        self.assertEqual(first.instance_id, self.metadata(first))

        neutrons = self.stop(NEUTRONS)
        (script,) = manual.blocks(PAGE, "shell")
        hosts.CONTROLLER.shell(script)
        self.await_status(binding)
        self.assert_cloud_init_reads(first)

        # A new network with the same addresses, on the guest's first try.
        red = tenants.Network(self.bob)
        red.add_subnet("fd00:1::/64")
        second = self.server(red)
        self.assert_cloud_init_reads(second)
        forged = second.run(
            *("curl", "-sf", "-H", f"X-Instance-ID: {first.instance_id}"),
            *("-H", f"X-Tenant-ID: {self.alice.project_id}"),
            *("-H", "X-Metadata-Provider: any"),
            f"{URLS[0]}/openstack/latest/meta_data.json",
        )
        self.assertEqual(second.instance_id, json.loads(forged)["uuid"])

        # Neither serving nor giving way needs a conductor or the broker. The
        # database stays up, since Nova's is in it; no host connects to it.
        self.stop("channelsvc-conductor")
        self.stop("rabbitmq")
        agent = cloud.services()[hosts.CONTROLLER.name_for("channelsvc-agent")]
        agent.stop()
        agent.environment |= {"OS_AGENT__SERVE_METADATA": "true"}
        agent.start()
        for guest in second, first:
            self.assert_cloud_init_reads(guest)
        self.assertEqual(2, len(self.ours()))
        self.start(neutrons)
        waiting.until(lambda: not self.ours(), "our ports to go", 60)
        for guest in first, second:
            self.assertEqual(guest.instance_id, self.metadata(guest))
