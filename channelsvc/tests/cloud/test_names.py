"""Real clients, in a guest with no router, use services by their real names.

The checks share a guest, since booting one is most of their cost.
"""

import hashlib
import os
import pathlib
import sys
import urllib.parse

import yaml

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import daemon, diagnosis, grpc_echo, manual
from channelsvc.tests.client_hello import client_hello
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.workloads import public_services as public
from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.functional.haproxy import peers

PORT = 443
RPC, WEB, OTHERS = "rpc.example.com", "web.example.com", "bob.example.com"
NAMES = *public.NAMES, RPC, WEB
#: The first byte of a TLS record.
ALERT, HANDSHAKE = b"\x15", b"\x16"


class NamesTest(diagnosis.Diagnosing, base.CloudTestCase):
    def test_real_clients_share_one_port_by_name(self):
        self.services = self.useFixture(public.PublicServices())
        self.ca_file = str(self.services.ca_file)
        self.directory = pathlib.Path(self.temp_dir())
        self.web = self.backend(backends.http_backend)
        self.network = tenants.Network(self.alice)
        self.guest = self.boot(self.network)
        self.offer_everything()
        self.take_names_from_the_catalogue()

        self.check_openstack()
        self.check_pip()
        self.check_registry()
        self.check_grpc()
        self.check_another_network()
        self.check_refusals()

    def offer(self, protocol, name, port, **fields):
        return self.admin.channel.create(
            "channel",
            name=name,
            protocol=protocol,
            ports=[PORT],
            hostnames=[name],
            backends=[{"host": "backend", "port": port}],
            visibility="public",
            **fields,
        )

    def offer_everything(self):
        self.cli(
            self.admin,
            f"--os-region-name {public.REGION} channel create cloud --public "
            f"--from-catalog --os-cacert {self.ca_file}",
        )
        self.packages = self.offer("tls", public.PACKAGES, 443)
        self.offer("tls", public.REGISTRY, public.REGISTRY_PORT)
        self.offer("http", WEB, self.web.port)
        identity = self.services.authority.issue(RPC)
        clear, _ = grpc_echo.serve(self, layout.BACKEND_ADDRESS, identity)
        http = {
            "backend_protocol": "h2",
            "certificate": identity.certificate,
            "private_key": identity.key,
        }
        self.offer("http", RPC, clear, http=http)
        self.bindings = {
            channel["hostnames"][0]: self.bind(channel, self.network, None)
            for channel in self.admin.channel.get("/channels")
        }
        for binding in self.bindings.values():
            self.await_status(binding)
        waiting.until(
            lambda: "x-channel-instance-id" in self.ask(self.guest, WEB)[1],
            "the host to know the guest",
            timeout=120,
        )

    def take_names_from_the_catalogue(self):
        """Run the manual's user data, on what will be the guest's hosts."""
        self.hosts = self.directory / "hosts"
        self.hosts.touch()
        user_data = (manual.PAGES / "user/files/hosts.yaml").read_text()
        [script] = yaml.safe_load(user_data)["bootcmd"]
        self.run_in("sh", "-ec", script.replace("/etc/hosts", str(self.hosts)))
        self.assertEqual(
            [f"{LINK_LOCAL_IPV4} {x} # channel" for x in sorted(NAMES)],
            self.hosts.read_text().splitlines(),
        )
        self.assertRaises(
            OSError,
            self.guest.connect,
            PORT,
            layout.BACKEND_ADDRESS,
            timeout=1,
        )

    def run_in(self, *command, **environment):
        """Run a command in the guest, which has its own ``/etc/hosts``."""
        environment |= {"PATH": os.environ["PATH"], "HOME": self.directory}
        return self.guest.run(
            *("sh", "-ec", 'mount --bind "$0" /etc/hosts; exec "$@"'),
            str(self.hosts),
            *("env", "-i", *(f"{k}={v}" for k, v in environment.items())),
            *command,
        )

    def check_openstack(self):
        login = self.alice.environment | {
            "OS_AUTH_URL": public.AUTH_URL,
            "OS_REGION_NAME": public.REGION,
            "OS_CACERT": self.ca_file,
        }
        listed = self.run_in(
            *("openstack", "server", "list", "--no-name-lookup"),
            *("-f", "value", "-c", "ID"),
            **login,
        )
        self.assertIn(self.guest.instance_id, listed.split())

    def check_pip(self):
        self.run_in(
            *(sys.executable, "-m", "pip", "download", "sample"),
            *("--disable-pip-version-check", "--no-cache-dir"),
            f"--index-url=https://{public.PACKAGES}/simple",
            f"--cert={self.ca_file}",
            f"--dest={self.directory}",
            PIP_CONFIG_FILE=os.devnull,
        )
        fetched = (self.directory / public.WHEEL).read_bytes()
        self.assertTrue(fetched == self.services.wheel)

    def check_registry(self):
        image = self.directory / "image"
        pull = (
            *("skopeo", "--insecure-policy", "copy"),
            *(f"docker://{public.REGISTRY}/{public.IMAGE}", f"dir:{image}"),
        )
        with self.assertRaisesRegex(daemon.DaemonError, "unknown authority"):
            self.run_in(*pull)
        self.run_in(*pull, f"--src-cert-dir={self.services.ca_file.parent}")
        layer = self.services.layer
        fetched = (image / hashlib.sha256(layer).hexdigest()).read_bytes()
        self.assertTrue(fetched == layer)

    def check_grpc(self):
        self.assertEqual(
            grpc_echo.transcript(self.alice.project_id),
            self.run_in(
                *grpc_echo.COMMAND, f"{RPC}:{PORT}", RPC, self.ca_file
            ),
        )

    def ask(self, guest, name):
        status, body = self.get(guest, PORT, {"Host": name})
        return status, body.decode()

    def greet(self, guest, name, host=LINK_LOCAL_IPV4):
        """Begin a handshake, and return the kind of record that answers."""
        with guest.connect(PORT, host) as connection:
            connection.sendall(client_hello(name))
            return connection.recv(1)

    def check_another_network(self):
        """Bob has a name of his own, and one in port mode on both families."""
        network = tenants.Network(self.bob)
        network.add_subnet("2001:db8:3::/64", enable_dhcp=False)
        guest = self.plug(network)
        port = self.bob.network.get(f"/ports/{guest.port_id}")
        [own] = (
            x["ip_address"]
            for x in port["fixed_ips"]
            if ":" in x["ip_address"]
        )
        guest.ip(f"address add {own}/64 dev eth0")
        on_port = self.bind(self.packages, network, None, mode="port")
        self.bind(self.offer("http", OTHERS, self.web.port), network)
        self.assertEqual(200, self.ask(guest, OTHERS)[0])
        self.assertEqual(421, self.ask(self.guest, OTHERS)[0])
        self.assertEqual(421, self.ask(guest, WEB)[0])
        self.assertEqual(ALERT, self.greet(guest, public.REGISTRY))

        urls = self.await_status(on_port)["endpoints"]
        addresses = [urllib.parse.urlsplit(url).hostname for url in urls]
        self.assertEqual([False, True], [":" in x for x in addresses])
        for host in addresses:
            self.assertEqual(
                HANDSHAKE, self.greet(guest, public.PACKAGES, host)
            )
            self.assertEqual(ALERT, self.greet(guest, public.REGISTRY, host))

    def check_refusals(self):
        for name in "wrong.example.com", None:
            self.assertEqual(ALERT, self.greet(self.guest, name))
        for name in "wrong.example.com", LINK_LOCAL_IPV4:
            self.assertEqual(421, self.ask(self.guest, name)[0])
        self.await_hop(
            self.bindings[public.REGISTRY], "limits", "warning", "gave no name"
        )

        for second in RPC, public.PACKAGES, OTHERS:
            kept_alive = peers.Guest(self.connect(self.guest, PORT))
            self.addCleanup(kept_alive.close)
            for name, status in (WEB, 200), (second, 421):
                kept_alive.send(
                    f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode()
                )
                self.assertEqual(status, kept_alive.read().status, second)
