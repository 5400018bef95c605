"""The steps that both clouds take to test Nova's metadata as a channel."""

import json
import pathlib
import sys

from channelsvc.sandbox import waiting
from channelsvc.tests import manual
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.openstack import infrastructure
from channelsvc.tests.cloud.lab.workloads import guests, tenants

PAGE = manual.PAGES / "jobs/nova-metadata.rst"
URLS = "http://169.254.169.254", "http://[fe80::a9fe:a9fe%eth0]"
#: The manual's scripts that remove what Neutron leaves behind.
ON_OVN, ON_OVS = manual.blocks(PAGE, "shell")

_ACCOUNT = "'channelsvc'@'%'"


class MetadataTestCase(base.CloudTestCase):
    def check_log(self, name, text):
        """Libraries log a traceback when their server goes."""

    def offer(self):
        """Do as the page's two commands, which a unit test runs."""
        made = self.admin.channel.create(
            "channel",
            name="metadata",
            visibility="public",
            backends=[{"host": "controller", "port": 8775}],
            signing_secret="secret",
            **self.api("GET", "/presets/nova-metadata")["preset"]["channel"],
        )
        self.admin.channel.create(
            "rule", channel_id=made["id"], all_networks=True, mandatory=True
        )

    def binding_of(self, network):
        path = f"/bindings?network_id={network.id}"
        (binding,) = waiting.until(
            lambda: self.api("GET", path)["bindings"], "the rule to bind", 60
        )
        return binding

    def dual_stack(self, owner):
        """Every such network has the same addresses."""
        network = tenants.Network(owner)
        network.add_subnet("fd00:1::/64", enable_dhcp=self.on_ovn)
        return network

    def schedule(self, network):
        """Have Nova boot a server, whose user data is its name."""
        guest = self.new_guest()
        guest.port_id = network.owner.network.create(
            "port",
            network_id=network.id,
            fixed_ips=[{"ip_address": x} for x in ("10.0.0.10", "fd00:1::10")],
        )["id"]
        guests.boot_server(
            network.owner, guest.name, guest.port_id, guest.name
        )
        return guest

    def restart_with(self, name, **environment):
        """Launch a service with other settings, until the test's end."""
        self.addCleanup(self.start, self.everywhere(name))
        changed = self.everywhere(name)
        for service in changed:
            service.kill()
            service.environment = {**service.environment, **environment}
            self.addCleanup(service.kill)
            service.launch()
        return changed

    def stop_our_database(self):
        """Shut the service out of MariaDB, which Nova's metadata needs too."""
        execute = infrastructure.DATABASE.execute
        self.addCleanup(
            waiting.until, self._reaches_database, "the API to recover", 120
        )
        self.addCleanup(execute, f"ALTER USER {_ACCOUNT} ACCOUNT UNLOCK")
        execute(f"ALTER USER {_ACCOUNT} ACCOUNT LOCK; KILL USER channelsvc")
        self.assertFalse(self._reaches_database())

    def _reaches_database(self):
        return self.admin.channel.client.get("/v1/rules", raise_exc=False).ok

    def assert_cloud_init_reads(self, guest):
        """It gets one try at each address."""
        printed = guest.run(
            *("env", f"PYTHONPATH={layout.CHECKOUT}/.cache/cloud-init"),
            sys.executable,
            "-P",
            str(pathlib.Path(__file__).with_name("read_metadata.py")),
            *URLS,
        )
        self.assertEqual(
            [[url, guest.instance_id, guest.name] for url in URLS],
            json.loads(printed.splitlines()[-1]),
        )

    def assert_cannot_pose(self, guest, server_id, owner):
        forged = guest.run(
            *("curl", "-sf", "-H", f"X-Instance-ID: {server_id}"),
            *("-H", f"X-Tenant-ID: {owner.project_id}"),
            *("-H", "X-Metadata-Provider: any"),
            f"{URLS[0]}/openstack/latest/meta_data.json",
        )
        self.assertEqual(guest.instance_id, json.loads(forged)["uuid"])
