"""Ironic deploys a host that is no VM, and has no route to it."""

import hashlib
import json
import os
import pathlib
import shlex
import string

import requests

from channelsvc.tests import daemon, manual, servers
from channelsvc.tests.cloud import inbound
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.openstack import accounts
from channelsvc.tests.cloud.lab.workloads import guests, tenants
from channelsvc.tests.jobs import base as jobs
from channelsvc.tests.jobs import machine

PAGE = "jobs/ironic.rst"
HERE = pathlib.Path(__file__).parent
ADDRESS = "10.9.0.200"
IMAGE_BYTES = 32 << 20
#: Where the ramdisk has the hardware manager.
PLUGINS = "/usr/local/lib/ironic-python-agent"


def ironic(method, path, **body):
    answer = requests.request(
        method,
        f"http://127.0.0.1:6385/v1{path}",
        json=body or None,
        headers={"X-OpenStack-Ironic-API-Version": "latest"},
        timeout=jobs.PATIENCE,
    )
    if not answer.ok:
        raise OSError(f"{method} {path}: {answer.text}")
    return answer.json() if answer.content else None


def checksum(path):
    with path.open("rb") as file:
        return hashlib.sha256(file.read(IMAGE_BYTES)).hexdigest()


class IronicTest(inbound.InboundTestCase):
    """Ironic runs on the controller, as a user of the service project."""

    def setUp(self):
        super().setUp()
        # It has the roles that Ironic needs: service and admin.
        self.user = accounts.user("nova")
        self.network = tenants.Network(
            self.admin,
            cidr="10.9.0.0/24",
            dhcp=False,
            **{
                "provider:network_type": "flat",
                "provider:physical_network": "provider",
            },
        )
        self.host = self.new_guest()
        # The agent ignores an interface with one of Neutron's own MACs.
        self.host.mac = self.host.mac.replace("fa:16:3e", "52:54:00")
        self.host.wire("br-provider")
        self.host.ip(f"address add {ADDRESS}/24 dev eth0")
        self.names = {
            "provisioning": self.network.name,
            "conductor1.example.com": "backend",
            "https://ironic.example.com": "http://backend",
            "proxy.example.com": "controller",
            "ironic-proxy": tenants.unique("ironic"),
        }

    def prepare_the_conductors_host(self):
        """Run the page's two shell blocks, and return its environment."""
        address, credential = manual.blocks(PAGE, "shell")
        # The test cloud's tunnels share the provider link with the nodes.
        arp_ignore = pathlib.Path(
            "/proc/sys/net/ipv4/conf/br-provider/arp_ignore"
        )
        self.addCleanup(arp_ignore.write_text, arp_ignore.read_text())
        arp_ignore.write_text("1")
        daemon.run(*address.split())
        self.addCleanup(daemon.run, *address.replace("add ", "del ").split())

        command = manual.replaced(credential, self.names).replace("\\\n", "")
        made = json.loads(
            self.call(self.user, *shlex.split(command), "--format=json")
        )
        made = {name.lower(): value for name, value in made.items()}
        return manual.environment(
            PAGE,
            self.names
            | {"CREDENTIAL_ID": made["id"], "SECRET": made["secret"]},
        )

    def write(self, name, text):
        (self.directory / name).write_text(text)
        return self.directory / name

    def fill(self, template, **values):
        text = string.Template(template.read_text())
        return self.write(
            template.name, text.substitute(values, directory=self.directory)
        )

    def start_ironic(self):
        own = self.fill(
            HERE / "ironic.conf",
            keystone=layout.KEYSTONE_URL,
            user=self.user.name,
            password=servers.PASSWORD,
            network=self.network.id,
        )
        page = self.write("page.conf", *manual.blocks(PAGE, "ini"))
        options = [f"--config-file={path}" for path in (own, page)]
        daemon.run(jobs.OPENSTACK / "ironic-dbsync", *options, "create_schema")
        conductor = self.launch(
            "ironic",
            [jobs.OPENSTACK / "ironic", *options],
            self.prepare_the_conductors_host(),
        )
        (self.directory / "http").mkdir()
        site = f"server {{ listen 8080; root {self.directory}/http; }}"
        nginx = self.fill(
            jobs.SOURCE / "etc/nginx.conf",
            site=self.write("site.conf", f"access_log /dev/stdout; {site}"),
        )
        self.launch("nginx", ["nginx", "-e", "stderr", "-c", nginx])
        conductor.ready = lambda: ironic("GET", "/drivers")["drivers"]
        return conductor

    def make_image(self):
        image = self.directory / "http/image.raw"
        image.write_bytes(bytes(1 << 20) + os.urandom(IMAGE_BYTES - (1 << 20)))
        daemon.run(
            *("parted", "--script", image),
            *("mklabel", "msdos", "mkpart", "primary", "1MiB", "100%"),
        )
        return image

    def boot_ramdisk(self):
        """Start the agent; return it, and the file that is its disk."""
        ramdisk = machine.Machine(self.host, self.directory / "ramdisk")
        [parameters] = manual.blocks(PAGE, "text")
        # Of these, Ironic gives a node that it deploys only the URL.
        url = parameters.split()[0]
        (ramdisk.directory / "cmdline").write_text(
            f"{url} ipa-disk-wait-attempts=0"
        )
        disk = ramdisk.directory / "disk"
        disk.touch()
        os.truncate(disk, 8 << 30)
        for name, text in {
            "file_disk.py": (HERE / "file_disk.py").read_text(),
            "file_disk-1.dist-info/METADATA": "Name: file_disk\nVersion: 1\n",
            "file_disk-1.dist-info/entry_points.txt": (
                "[ironic_python_agent.hardware_managers]\n"
                "file_disk = file_disk:FileDiskManager\n"
            ),
        }.items():
            ramdisk.install(f"{PLUGINS}/{name}", text)
        # The real one fails on a disk that is a file.
        ramdisk.install("/usr/local/bin/lsblk", "#!/bin/sh\n", 0o755)
        command = ramdisk.command(
            "env", f"PYTHONPATH={PLUGINS}", "ironic-python-agent"
        )
        return self.launch("ironic-python-agent", command), disk

    def enrol(self, image):
        """Make a node, with the Neutron port that Nova would give it."""
        ironic(
            "POST",
            "/nodes",
            name="node",
            driver="fake-hardware",
            driver_info={"deploy_forces_oob_reboot": True},
            instance_info={
                "image_source": f"http://127.0.0.1:8080/{image.name}",
                "image_type": "whole-disk",
                "image_os_hash_algo": "sha256",
                "image_os_hash_value": checksum(image),
            },
        )
        ironic("POST", "/ports", node_ident="node", address=self.host.mac)
        port_id = self.network.create_port(ADDRESS, self.bob)
        ironic("POST", "/nodes/node/vifs", id=port_id)
        self.move("manage", "manageable")
        self.move("provide", "available")

    def move(self, verb, state):
        ironic("PUT", "/nodes/node/states/provision", target=verb)
        self.await_state(state)

    def await_state(self, state):
        def reached():
            node = ironic("GET", "/nodes/node")
            self.assertIsNone(node["last_error"])
            return node["provision_state"] == state and not node["reservation"]

        guests.await_openstack(reached, f"the node to be {state}")

    def test_a_node_is_deployed_with_no_management_network(self):
        conductor, image = self.start_ironic(), self.make_image()
        conductor.wait()
        self.enrol(image)
        self.move("active", "wait call-back")
        agent, disk = self.boot_ramdisk()

        # Without the channels, nothing passes either way.
        agent.ready = lambda: "No route to host" in agent.log.read_text()
        agent.wait()
        agent.kill()  # Its retries would come further and further apart.
        node = ironic("GET", "/nodes/node")
        self.assertNotIn("agent_url", node["driver_internal_info"])
        url = f"http://10.9.0.6:8080/agent_images/{node['uuid']}"
        download = self.host.command("curl", "--fail", "--head", url)
        self.assertFalse(daemon.succeeds(*download))
        self.assertEqual(403, self.refusal(self.user, ADDRESS, 9999)[0])
        self.assertFalse(daemon.succeeds("ip", "route", "get", ADDRESS))

        for command in manual.channel_commands(PAGE):
            self.cli(
                self.admin, f"channel {manual.replaced(command, self.names)}"
            )
        agent.launch()
        self.await_state("active")

        self.assertEqual(checksum(image), checksum(disk))
        # The port is Bob's, and yet he may not command the agent.
        self.assertEqual(403, self.refusal(self.bob, ADDRESS, 9999)[0])
        connection = self.host.http(8080, "10.9.0.6")
        self.addCleanup(connection.close)
        connection.request("PUT", "/image")
        self.assertEqual(403, connection.getresponse().status)
