"""Neutron's own DHCP agent in a guest with no network device."""

import json
import pathlib
import re
import shutil
import tomllib

from testtools import content

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, manual, servers
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import cloud, layout
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import guests, tenants
from channelsvc.tests.cloud_ovn import dhcp_driver
from channelsvc.tests.integration.guest_rpc.hypervisor import Hypervisor

PAGE = "jobs/neutron-agent.rst"
#: Seconds in which an emulated guest must have imported Neutron.
BOOT = 900

# What the page leaves to the image. The host is a lie, which the pins undo.
IN_GUEST = f"""
host = {hosts.CONTROLLER.name}
dhcp_driver = dhcp_driver.Printing
state_path = /tmp
use_stderr = true
[oslo_concurrency]
lock_path = /tmp
"""
BEFORE_AGENT = """
/busybox/hostname guest
/busybox/ip link set lo up
mkdir /dev/shm
echo devices: $(ls /sys/class/net).
exec "$@"
"""


class NeutronAgentTest(base.CloudTestCase):
    TIMEOUT = 1500

    def reconfigure(self, additions):
        """Add to configuration files until the test ends.

        :param additions: each file's path, its text, and who reads it.
        """
        services = [cloud.services()[name] for _, _, name in additions]

        def restart():
            for service in services:
                service.stop()
            self.start(services)

        self.addCleanup(restart)
        for path, text, _ in additions:
            before = path.read_text()
            self.addCleanup(path.write_text, before)
            path.write_text(f"{before}\n{text}")
        restart()

    def boot_agent(self, hypervisor, server_id, settings):
        """Start the guest, with ``channelguest`` as pip would leave it."""
        image = pathlib.Path(self.temp_dir())
        package = layout.CHECKOUT / "channelguest"
        (image / package.name).symlink_to(package)
        project = tomllib.loads((package / "pyproject.toml").read_text())
        metadata = image / "channelguest-0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: channelguest\nVersion: 0\n")
        [(group, points)] = project["project"]["entry-points"].items()
        (metadata / "entry_points.txt").write_text(
            f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items())
        )
        shutil.copy(dhcp_driver.__file__, image)
        (image / "dhcp_agent.ini").write_text(settings + IN_GUEST)
        virtualenv = layout.BIN.parent.resolve()
        hypervisor.define_guest(
            server_id,
            *("sh", "-c", BEFORE_AGENT),
            *("sh", "env", f"PYTHONPATH={image}", "PYTHONWARNINGS=ignore"),
            "HOME=/tmp",
            f"{virtualenv}/bin/python",
            f"{virtualenv}/bin/neutron-dhcp-agent",
            f"--config-file={image}/dhcp_agent.ini",
            directories=(image, virtualenv),
            memory=512,
        ).create()
        self.console = hypervisor.console
        self.addCleanup(
            lambda: self.addDetail(
                "console", content.text_content(self.console.read_text())
            )
        )

    def await_console(self, pattern, timeout=daemon.PATIENCE):
        def shown():
            text = self.console.read_text()
            self.assertNotIn("guest: exit status", text)
            self.assertNotIn("Exception in thread", text)
            return re.search(pattern, text)

        waiting.until(shown, f"the guest to print {pattern}", timeout)

    def run_step(self, command, *options, **values):
        for name, value in values.items():
            command = command.replace(name, value)
        words = [command.removeprefix("openstack "), *options]
        return self.cli(self.admin, " ".join(words))

    def dhcp_agents(self):
        return self.admin.network.get("/agents?agent_type=DHCP agent")

    def delete_dhcp_agents(self):
        for agent in self.dhcp_agents():
            self.admin.network.call("DELETE", f"/agents/{agent['id']}")

    def test_it_is_alive_as_itself_and_gets_neutrons_casts(self):
        for_neutron, for_bridge, for_guest = manual.blocks(PAGE, "ini")
        create, bind, show, add = (step for step, _ in manual.console(PAGE))
        channel_id = self.run_step(create, "-f value -c id").strip()
        server_id = guests.boot_server(self.admin, tenants.unique("dhcp"))
        self.addCleanup(
            self.admin.compute.call, "DELETE", f"/servers/{server_id}"
        )
        self.addCleanup(self.delete_dhcp_agents)
        hypervisor = self.useFixture(Hypervisor())
        self.boot_agent(
            hypervisor,
            server_id,
            for_guest.replace("CHANNEL", channel_id[:13]),
        )
        settings = pathlib.Path("/etc/channelsvc")
        self.reconfigure(
            [
                (layout.ETC / "ovn.ini", for_neutron, "neutron"),
                (
                    settings / "bridge.conf",
                    for_bridge.replace("RABBIT_PASS", servers.PASSWORD),
                    "channelsvc-bridge",
                ),
                (
                    settings / "agent.conf",
                    f"[guests]\nlibvirt_uri = {hypervisor.uri}\n",
                    "channelsvc-agent",
                ),
            ]
        )
        rpc_server = cloud.backend().rpc_server("q-plugin", "q-reports-plugin")
        self.addCleanup(rpc_server.kill)
        rpc_server.start()
        network = tenants.Network(self.alice)

        self.await_console(r"devices: lo\.", BOOT)
        self.await_console("No bridge at /dev/virtio-ports/channel", BOOT)
        self.assertEqual([], self.dhcp_agents())

        self.run_step(bind, SERVER_ID=server_id)
        waiting.until(self.dhcp_agents, "the agent's report", daemon.PATIENCE)
        [agent] = json.loads(
            self.run_step(show, "-f json", SERVER_ID=server_id)
        )
        self.assertEqual(
            ("DHCP agent", server_id, True),
            (agent["Agent Type"], agent["Host"], agent["Alive"]),
        )

        # After this it asks for nothing until a cast tells it to.
        self.await_console("Synchronizing state complete")
        self.assertNotIn("serving", self.console.read_text())
        self.run_step(add, AGENT_ID=agent["ID"], NETWORK=network.id)
        self.await_console(f"serving {network.id}")
        port = self.alice.network.create(
            "port", network_id=network.id, device_owner="compute:nova"
        )
        self.await_console(f"serving {network.id} .*{port['mac_address']}")
        self.assertEqual([server_id], [x["host"] for x in self.dhcp_agents()])
