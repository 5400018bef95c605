"""The commands of install/uninstall.rst, beside a real Neutron."""

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import tenants

NO_LIBVIRT = "[guests]\nlibvirt_uri =\n"


class UninstallTest(base.CloudTestCase):
    def holdings(self, network, router):
        """Return the ports, namespaces, devices and routes that are in play.

        Neutron may still be at work on other tests' networks, so of its own
        things only this test's are listed.
        """
        ports = self.admin.network.get(f"/ports?network_id={network.id}")
        stems = [port["id"][:10] for port in ports] + [network.id[:8], router]
        found = {
            f"port {port['id']} {port['device_owner']}"
            for port in ports + self.service_ports()
        }
        for host in hosts.ALL:
            names = (
                host.namespaces()
                + host.run("ls", "/sys/class/net").split()
                + host.run("ovs-vsctl", "list-ports", "br-int").split()
            )
            found |= {
                f"{host.name} {name}"
                for name in names
                if name.startswith((base.OURS, base.OUR_DEVICES))
                or any(stem in name for stem in stems)
            }
        if not self.on_ovn:
            routes = hosts.CONTROLLER.run(
                "ip",
                "-n",
                f"qrouter-{router}",
                "-4",
                "route",
                "show",
                "table",
                "all",
            )
            found.update(routes.splitlines())
        return found

    def clean_up(self, host):
        return host.run(
            *("channelsvc-agent", "--clean-up"),
            "--config-file=/etc/channelsvc/agent.conf",
            # This cloud's Nova has no libvirt.
            f"--config-file={self.write_file(NO_LIBVIRT)}",
        )

    def delete_ports(self):
        return deployment.on_controller("channelsvc-manage", "ports", "delete")

    def test_ours_go_and_neutrons_stay_and_the_service_can_return(self):
        router = self.alice.network.create("router")["id"]
        network = tenants.Network(self.alice, cidr="10.7.0.0/24")
        network.attach(router)
        guest = self.boot(network)
        self.assertEqual(guest.instance_id, self.metadata(guest))
        self.bind(self.web_channel(), network)
        in_port_mode = self.bind(
            self.line_channel(), network, mode="port", ip_address="10.7.0.77"
        )
        marks = [base.DEVICE_OWNER, f" {base.OURS}", f" {base.OUR_DEVICES}"]
        marks += [] if self.on_ovn else ["proto 169"]
        waiting.until(
            lambda: all(
                mark in str(self.holdings(network, router)) for mark in marks
            ),
            "one of each thing that the service makes",
            60,
        )
        neutrons = {
            each
            for each in self.holdings(network, router)
            if not any(mark in each for mark in marks)
        }

        for command in (
            self.delete_ports,
            lambda: self.clean_up(hosts.GATEWAY),
        ):
            error = self.assertRaises(daemon.DaemonError, command)
            self.assertIn("is running", str(error))

        # The relays run on: they hold sockets, and make nothing.
        stopped = self.stop("channelsvc-conductor")
        stopped += self.stop("channelsvc-agent")
        self.assertIn(in_port_mode["id"], self.delete_ports())
        for host in hosts.ALL:
            self.clean_up(host)

        self.assertEqual(neutrons, self.holdings(network, router))
        self.assertEqual(guest.instance_id, self.metadata(guest))

        self.start(stopped)
        wanted = base.whole_identity(network, guest)
        waiting.until(
            lambda: self.identity(guest, "tcp", "10.7.0.77") == wanted,
            "the new port",
            120,
        )
        self.await_identity(wanted, guest)
