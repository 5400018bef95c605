"""virtio-serial on real libvirt and QEMU, through the whole service."""

import os
import sys
from unittest import mock
import uuid
from xml.etree import ElementTree

import fixtures
import libvirt
from testtools import content

from channelsvc.agent.guest_rpc.hypervisor import Hypervisor as AgentHypervisor
from channelsvc.agent.guest_rpc.hypervisor import Port
from channelsvc.agent.status import Outcome
from channelsvc.model.intent import rpc
from channelsvc.sandbox import waiting
from channelsvc.tests import base, clean_up, manual
from channelsvc.tests.integration.guest_rpc import agent, harness, system
from channelsvc.tests.integration.guest_rpc.hypervisor import Hypervisor

UDEV_RULE = f"{manual.CHECKOUT}/channelguest/udev/70-channelguest.rules"
#: Start udev with a rule, then run a command as a member of the rule's group.
AS_A_USER = """
echo channel:x:900: >/etc/group
install -D -t /etc/udev/rules.d "$0"
/usr/lib/systemd/systemd-udevd --daemon 2>/dev/null
udevadm trigger --subsystem-match=virtio-ports
exec /usr/bin/setpriv --reuid=1000 --regid=1000 --groups=900 "$@"
"""


def ports_of(domain, flags=0):
    targets = ElementTree.fromstring(domain.XMLDesc(flags)).iterfind(
        "devices/channel/target"
    )
    return [each.get("name") for each in targets]


def migrate(domain, target):
    """Live-migrate as Nova does, which makes the running XML persistent."""
    xml = domain.XMLDesc(libvirt.VIR_DOMAIN_XML_MIGRATABLE)
    return domain.migrate3(
        target.connection,
        {
            libvirt.VIR_MIGRATE_PARAM_URI: "tcp://127.0.0.1",
            libvirt.VIR_MIGRATE_PARAM_DEST_XML: xml,
            libvirt.VIR_MIGRATE_PARAM_PERSIST_XML: xml,
        },
        libvirt.VIR_MIGRATE_LIVE
        | libvirt.VIR_MIGRATE_PERSIST_DEST
        | libvirt.VIR_MIGRATE_UNDEFINE_SOURCE,
    )


class WholeSystem(system.SystemTestCase):
    def libvirt_uri(self):
        self.hypervisor = self.useFixture(Hypervisor())
        return self.hypervisor.uri

    def attached(self):
        return [x.attached for x in self.bridge_state().guests.values()]

    def test_a_guest_with_no_network_device_answers_through_rabbitmq(self):
        channel = self.rpc_channel()
        server_id = str(uuid.uuid4())
        url = rpc.link_url(channel["id"], "virtio_serial")
        domain = self.hypervisor.define_guest(
            server_id,
            *("sh", "-ec", AS_A_USER, UDEV_RULE),
            *(sys.executable, "-P", agent.__file__, url),
        )
        domain.create()
        console = self.hypervisor.console
        self.addCleanup(
            lambda: self.addDetail(
                "console", content.text_content(console.read_text())
            )
        )
        waiting.until(lambda: "booted" in console.read_text(), "boot", 400)

        binding = self.bind_server(channel, server_id)
        self.assertEqual([url], binding["endpoints"])
        client = self.caller(server=server_id).prepare(timeout=400)
        for number in range(20):
            client.cast({}, "note", value=number)
        self.assertEqual(list(range(20)), client.call({}, "notes"))
        devices = client.call({}, "read", path="/proc/net/dev").splitlines()
        self.assertEqual(["lo:"], [line.split()[0] for line in devices[2:]])
        status = client.call({}, "read", path="/proc/self/status")
        self.assertIn("\nUid:\t1000\t", status)
        large = "x" * 500_000
        self.assertEqual(large, client.call({}, "echo", value=large))

        self.service.kill()  # The bridge is in this process.
        client.cast({}, "note", value=20)
        self.service.start()
        self.assertEqual(list(range(21)), client.call({}, "notes"))

        self.unbind(binding)
        harness.until(lambda: not ports_of(domain), "the port to go")
        self.bind_server(channel, server_id)
        self.assertEqual(1, client.call({}, "echo", value=1))

    def test_ports_follow_the_life_of_a_domain(self):
        channel = self.rpc_channel()
        name = rpc.link_name(channel["id"], "virtio_serial")
        server_id = str(uuid.uuid4())
        binding = self.bind_server(channel, server_id, "IDLE")

        domain = self.hypervisor.define(server_id, controller=False)
        self.await_status(binding, "ACTIVE")  # Casts wait while it is off.
        domain.create()
        detail = self.await_status(binding, "ERROR")["status_detail"]
        self.assertIn("hw_qemu_guest_agent=yes", detail)

        for _ in range(2):  # Nova's hard reboot defines the domain anew.
            domain.destroy()
            domain.undefine()
            harness.until(lambda: not any(self.attached()), "the link to go")
            domain = self.hypervisor.define(server_id)
            domain.create()
            harness.until(lambda: self.attached() == [True], "the link")
            self.assertEqual([name], ports_of(domain))
            self.await_status(binding, "ACTIVE")


class Migration(base.SealedTestCase):
    TIMEOUT = 600

    def follow(self, hypervisor):
        agent_side = AgentHypervisor(hypervisor.uri, lambda: None)
        agent_side.start()
        self.addCleanup(agent_side.stop)
        return agent_side

    def connect(self, agent_side, port):
        def connected():
            result = agent_side.connect(port)
            return None if isinstance(result, Outcome) else result

        sock = harness.until(connected, "a connection to the port")
        self.addCleanup(sock.close)
        sock.settimeout(harness.TIMEOUT)
        return sock

    def test_the_new_host_connects_to_the_port_that_came_along(self):
        source, target = (self.useFixture(Hypervisor()) for _ in range(2))
        old, new = self.follow(source), self.follow(target)
        port = Port(str(uuid.uuid4()), "channel.test")
        domain = source.define(port.server_id)
        domain.create()
        before = self.connect(old, port)

        moved = migrate(domain, target)

        self.assertEqual(b"", before.recv(1))
        harness.until(lambda: old.servers == set(), "the source to notice")
        old.release(port)
        after = self.connect(new, port)
        self.assertEqual({port.server_id}, new.servers)
        self.assertIn(str(target.directory), after.getpeername())
        self.assertEqual([port.name], ports_of(moved))

    def test_a_port_that_is_unplugged_after_a_migration_stays_away(self):
        source, target = (self.useFixture(Hypervisor()) for _ in range(2))
        old, new = self.follow(source), self.follow(target)
        server_id = str(uuid.uuid4())
        domain = source.define(server_id)
        domain.create()
        ports = [Port(server_id, f"channel.{each}") for each in "abc"]
        for port in ports:
            self.connect(old, port)
        moved = migrate(domain, target)
        self.assertEqual(
            ["channel.a", "channel.b", "channel.c"],
            ports_of(moved, libvirt.VIR_DOMAIN_XML_INACTIVE),
        )

        new.release(ports[0])
        harness.until(lambda: len(ports_of(moved)) == 2, "a port to go")
        moved.destroy()
        self.assertEqual(["channel.b", "channel.c"], ports_of(moved))

        new.release(ports[1])  # While the domain is off.
        harness.until(lambda: len(ports_of(moved)) == 1, "another to go")
        moved.create()
        self.assertEqual(["channel.c"], ports_of(moved))
        self.connect(new, ports[2])

    def refuse_an_unplug(self):
        """Release a plugged port while libvirt refuses to detach devices."""
        self.useFixture(
            fixtures.MonkeyPatch(f"{AgentHypervisor.__module__}._PERIOD", 0.01)
        )
        hypervisor = self.useFixture(Hypervisor())
        agent_side = self.follow(hypervisor)
        port = Port(str(uuid.uuid4()), "channel.test")
        domain = hypervisor.define(port.server_id)
        domain.create()
        self.connect(agent_side, port).close()
        self.refusal = mock.patch(
            "libvirt.virDomain.detachDeviceFlags",
            side_effect=libvirt.libvirtError("busy"),
        )
        self.detach = self.refusal.start()
        self.addCleanup(self.refusal.stop)
        agent_side.release(port)
        harness.until(
            lambda: self.detach.call_count > 2, "the unplug's retries"
        )
        return hypervisor, agent_side, domain, port

    def test_a_refused_unplug_is_logged_once_and_retried(self):
        _, _, domain, _ = self.refuse_an_unplug()
        self.refusal.stop()
        harness.until(lambda: not ports_of(domain), "the port to go")
        self.assertEqual(1, self.log.output.count("Cannot unplug"))

    def assert_unplugging_has_ended(self, agent_side, domain):
        """Plugging comes after unplugging, so it marks the end of a round."""
        tries = self.detach.call_count
        self.connect(agent_side, Port(domain.UUIDString(), "channel.later"))
        self.assertEqual(tries, self.detach.call_count)

    def test_a_refused_unplug_ends_when_the_port_is_wanted_again(self):
        _, agent_side, domain, port = self.refuse_an_unplug()
        self.connect(agent_side, port)
        self.assert_unplugging_has_ended(agent_side, domain)

    def test_a_refused_unplug_ends_when_the_domain_is_gone(self):
        hypervisor, agent_side, domain, port = self.refuse_an_unplug()
        domain.destroy()
        domain.undefine()
        harness.until(lambda: not agent_side.servers, "the domain to go")
        domain = hypervisor.define(port.server_id)
        domain.create()
        domain.attachDeviceFlags(
            f'<channel type="null"><target type="virtio" '
            f'name="{port.name}"/></channel>',
            libvirt.VIR_DOMAIN_AFFECT_LIVE,
        )
        self.assert_unplugging_has_ended(agent_side, domain)

    def test_cleaning_up_unplugs_our_ports_and_no_other(self):
        source, target = (self.useFixture(Hypervisor()) for _ in range(2))
        ours = rpc.link_name(str(uuid.uuid4()), "virtio_serial")
        others = ["channel.of-a-neighbour", "org.example.0"]
        old = self.follow(source)
        moved = []
        for server_id in (str(uuid.uuid4()), str(uuid.uuid4())):
            domain = source.define(server_id)
            domain.create()
            self.connect(old, Port(server_id, ours))
            for name in others:
                domain.attachDeviceFlags(
                    f'<channel type="null"><target type="virtio" '
                    f'name="{name}"/></channel>',
                    libvirt.VIR_DOMAIN_AFFECT_LIVE,
                )
            moved.append(migrate(domain, target))
        running, stopped = moved
        stopped.destroy()
        conf = self.make_conf()
        os.mkdir(conf.guests.directory)

        def run(*options):
            return clean_up.run(self, conf, *options, libvirt_uri=target.uri)

        self.assertEqual(2, run("--dry-run").count(ours))
        self.assertEqual(2, run().count(ours))
        for domain, flags in (
            (running, 0),
            (running, libvirt.VIR_DOMAIN_XML_INACTIVE),
            (stopped, 0),
        ):
            self.assertEqual(others, ports_of(domain, flags))
        self.assertEqual("", run())
