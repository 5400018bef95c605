"""The base of the tests that run inside ``tools/cloud``."""

import json
import shlex
import socket

from testtools import content, matchers

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import base, daemon, end_to_end
from channelsvc.tests.cloud.lab import cloud, layout
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts, infrastructure
from channelsvc.tests.cloud.lab.workloads import guests, tenants

WEB, LINES, DATAGRAMS = 8082, 1688, 8125
PROTOCOLS = ("http", "tcp", "udp")
DEVICE_OWNER = "network:channel"
OURS = "channelsvc-port-"
OUR_DEVICES = "chn"
IDENTITY = ("network_id", "project_id", "port_id", "instance_id")


class CloudTestCase(end_to_end.EndToEndTestCase):
    """The whole-system verbs, against a service on a real cloud.

    A test leaves every service running, and no channel, network or guest. So
    any test can run alone, again, or after any other.
    """

    TIMEOUT = 600

    def setUp(self):
        self.on_ovn = cloud.backend().name == "ovn"
        base.SealedTestCase.setUp(self)
        self.admin, self.alice, self.bob = map(
            accounts.user, ("admin", "alice", "bob")
        )
        starts = {
            log: log.stat().st_size
            for log in layout.LOG.glob("channelsvc-*.log")
        }
        self.addCleanup(self._check_logs, starts)
        deployment.start()
        self.addCleanup(tenants.delete_everything)
        self.addCleanup(self._delete_channels)

    def _check_logs(self, starts):
        for log in layout.LOG.glob("channelsvc-*.log"):
            text = log.read_bytes()[starts.get(log, 0) :].decode()
            if text:
                self.addDetail(log.name, content.text_content(text[-4000:]))
            self.check_log(log.name, text)

    def check_log(self, name, text):
        self.expectThat(text.count("Traceback"), matchers.Equals(0), name)

    def _delete_channels(self):
        for channel in self.api("GET", "/channels")["channels"]:
            self.api("DELETE", f"/channels/{channel['id']}?cascade=true")
        waiting.until(lambda: not self.service_ports(), "our ports to go", 120)

    def api(self, method, path, body=None, user="admin", expect=None):
        client = accounts.user(user).channel.client
        response = client.request(
            f"/v1{path}", method, json=body, raise_exc=False
        )
        if expect is None:
            self.assertLess(response.status_code, 300, response.text)
        else:
            self.assertEqual(expect, response.status_code, response.text)
        return response.json() if response.content else None

    def cli(self, user, command):
        """Run ``openstack COMMAND``, which must succeed."""
        done = user.openstack(*shlex.split(command))
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        return done.stdout

    def backend(self, make, name="backend"):
        return super().backend(make, name, layout.BACKEND_ADDRESS)

    def channel(self, protocol, port, backend, **fields):
        servers = [{"host": "backend", "port": backend.port}]
        return super().channel(
            protocol, port, backend, backends=servers, **fields
        )

    def datagram_channel(self, port=DATAGRAMS, **fields):
        backend = self.backend(backends.udp_backend)
        return self.channel(
            "udp", port, backend, proxy_protocol=True, **fields
        )

    def channels(self):
        return self.web_channel(), self.line_channel(), self.datagram_channel()

    def bind(self, channel, network, status="ACTIVE", user=None, **fields):
        """Bind, as the network's owner by default, and wait for a status."""
        made = (user or network.owner).channel.create(
            "binding",
            channel_id=channel["id"],
            network_id=network.id,
            **fields,
        )
        return self.await_status(made, status) if status else made

    def new_guest(self, host=hosts.CONTROLLER):
        guest = guests.Guest(tenants.unique("g"), host)
        self.addCleanup(guest.unplug)
        return guest

    def boot(self, network, address="", user=None):
        """Boot a server through Nova, and wait for its lease."""
        guest = self.new_guest()
        network.boot(guest, address, user)
        return guest

    def plug(self, network, address="", user=None, host=hosts.CONTROLLER):
        """The same with no server behind the port, which is quicker."""
        port_id = network.create_port(address, user)
        guests.bind_port(port_id, host)
        guest = self.new_guest(host)
        guest.plug(port_id)
        guest.lease()
        return guest

    def bare_metal(self):
        """Return a flat network, and a machine wired straight to it."""
        network = tenants.Network(
            self.admin,
            cidr="10.9.0.0/24",
            dhcp=False,
            **{
                "provider:network_type": "flat",
                "provider:physical_network": "provider",
            },
        )
        machine = self.new_guest()
        machine.wire("br-provider")
        machine.ip("address add 10.9.0.200/24 dev eth0")
        return network, machine

    def identity(self, guest, protocol="http", host=LINK_LOCAL_IPV4):
        """Return who the backend is told that a guest is."""
        if protocol == "http":
            headers = self.seen_as(guest, WEB, host=host)
            seen = {
                field: headers.get(f"x-channel-{field.replace('_', '-')}")
                for field in IDENTITY
            }
        else:
            port, kind = {
                "tcp": (LINES, socket.SOCK_STREAM),
                "udp": (DATAGRAMS, socket.SOCK_DGRAM),
            }[protocol]
            with guest.connect(port, host, kind, timeout=10) as connection:
                seen = self.say(connection)
        return {field: seen[field] for field in IDENTITY if seen.get(field)}

    def await_identity(self, wanted, guest, *arguments):
        """Wait for a change made in Neutron to reach the backend."""
        try:
            waiting.until(
                lambda: self.identity(guest, *arguments) == wanted, "it", 60
            )
        except TimeoutError:
            self.assertEqual(wanted, self.identity(guest, *arguments))

    def assert_main_job_works(self):
        """The main job: bind, boot, and be named on each protocol."""
        network = tenants.Network(self.alice)
        guest = self.boot(network)
        for channel in self.channels():
            self.bind(channel, network)
        for protocol in PROTOCOLS:
            self.await_identity(
                whole_identity(network, guest), guest, protocol
            )

    def await_detail(self, binding, *words):
        """Wait for an ERROR whose detail holds each of these words."""

        def says():
            seen = self.reread(binding)
            return seen["status"] == "ERROR" and all(
                word in seen["status_detail"] for word in words
            )

        try:
            waiting.until(says, "the cause", 60)
        except TimeoutError:
            self.fail(f"No error with {words}: {self.reread(binding)}")

    def service_ports(self):
        """Return the Neutron ports that bindings in port mode hold."""
        return self.admin.network.get(f"/ports?device_owner={DEVICE_OWNER}")

    def everywhere(self, name):
        """Return a service's process on each host that has one."""
        found = [
            service
            for known, service in cloud.services().items()
            if known.partition("@")[0] == name
        ]
        self.assertNotEqual([], found)
        return found

    def stop(self, name):
        """Stop a service on every host, until ``start`` or the test's end."""
        stopped = self.everywhere(name)
        self.addCleanup(self.start, stopped)
        for service in stopped:
            service.stop()
        return stopped

    def await_reconnection_at_end(self):
        """Call this before stopping the broker.

        Neutron and Nova lose what they send until all have reconnected.
        """

        def consumed():
            return {
                name
                for name, queue in infrastructure.queues().items()
                if queue["consumers"] and "channelsvc" not in name
            }

        theirs = consumed()
        self.addCleanup(
            waiting.until,
            lambda: theirs <= consumed(),
            "Neutron and Nova to reconnect",
            180,
        )

    def kill(self, name, host):
        service = cloud.services()[host.name_for(name)]
        self.addCleanup(service.start)
        service.kill()
        return service

    def start(self, services):
        for service in services:
            service.launch()
        for service in services:
            service.wait()

    def metadata(self, guest):
        """Return the server id that Nova's metadata service gives a guest."""
        path = "/openstack/latest/meta_data.json"

        def fetched():
            connection = guest.http(80, timeout=60)
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status == 200 and json.load(response)["uuid"]
            finally:
                connection.close()

        return waiting.until(fetched, "Nova's metadata", 120)

    def sockets(self, namespace):
        if namespace not in hosts.CONTROLLER.namespaces():
            return ""
        try:
            return hosts.CONTROLLER.run("ss", "-N", namespace, "-Htulnp")
        except daemon.DaemonError as error:
            # A namespace's name appears before its mount; a wait goes on.
            raise OSError(error) from None

    def footprint(self, namespace):
        """Return our sockets and routes in one of Neutron's namespaces."""
        inside = ("ip", "netns", "exec", namespace)
        routes = hosts.CONTROLLER.run(
            *inside, "ip", "route", "show", "table", "all"
        )
        return [
            line
            for line in self.sockets(namespace).splitlines()
            if not any(own in line for own in ('"haproxy"', '"dnsmasq"'))
        ] + [
            line
            for line in routes.splitlines()
            if line.startswith(("local 169.254.169.254", "local fe80::a9fe"))
            and "proto kernel" not in line
        ]


def whole_identity(network, guest, user=None):
    """Everything that can be asserted about an honest guest."""
    identity = {
        "network_id": network.id,
        "project_id": (user or network.owner).project_id,
        "port_id": guest.port_id,
        "instance_id": guest.instance_id,
    }
    return {field: value for field, value in identity.items() if value}
