"""Nova's metadata as a channel, with Neutron's metadata agent gone."""

import uuid

from channelsvc.agent.sites.site import METADATA_PREFIX
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.observed.identity import link_local_address
from channelsvc.sandbox import waiting
from channelsvc.tests.cloud import metadata
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts


class MetadataTest(metadata.MetadataTestCase):
    def test_moving_over_and_back(self):
        if self.on_ovn:
            self.move_hosts()
        else:
            self.move_routers()

    def ours(self, host=hosts.CONTROLLER):
        return [x for x in host.namespaces() if x.startswith(METADATA_PREFIX)]

    def await_plugged(self, network, host):
        """Wait until a host listens, and OVN has its flows for the port."""

        def ready():
            names = [x for x in self.ours(host) if x.endswith(network.id)]
            return (
                names
                and self.plugs(network, host)
                and host.run("ss", "-N", *names, "-Htln", "sport 80").count(
                    "LISTEN"
                )
                == len(metadata.URLS)
            )

        waiting.until(ready, f"{host.name} to plug the metadata port", 120)

    def plugs(self, network, host=hosts.CONTROLLER):
        """Return the OVS ports that stand for a network's metadata port."""
        (port,) = self.admin.network.get(
            f"/ports?network_id={network.id}&device_owner=network:distributed"
        )
        return host.run(
            *("ovs-vsctl", "--bare", "--columns=name", "find", "Interface"),
            *("ofport>0", f"external_ids:iface-id={port['id']}"),
        ).split()

    def migrate(self, guest, network, target):
        """Tell Neutron what Nova does; the target must be ready in between."""

        def bind(host, **profile):
            binding = {
                "binding:host_id": host.name,
                "binding:profile": profile,
            }
            accounts.user("nova").network.update(
                "port", guest.port_id, **binding
            )

        bind(guest.host, migrating_to=target.name)
        self.await_plugged(network, target)
        guest.leave()
        bind(target)
        guest.arrive(target)

    def move_hosts(self):
        self.addCleanup(
            waiting.until,
            lambda: not any(map(self.ours, hosts.ALL)),
            "our namespaces to go",
            120,
        )
        agents = self.restart_with(
            "channelsvc-agent", OS_AGENT__SERVE_METADATA="true"
        )
        blue, red = self.dual_stack(self.alice), self.dual_stack(self.bob)
        first = self.schedule(blue)
        first.plug(first.port_id)
        first.lease()
        self.assertEqual(first.instance_id, self.metadata(first))
        self.start(agents)
        self.offer()
        binding = self.binding_of(blue)
        self.await_detail(binding, "Neutron's metadata proxy still has")
        self.assertEqual([], self.ours())

        neutrons = self.kill("neutron-ovn-metadata-agent", hosts.CONTROLLER)
        hosts.CONTROLLER.shell(metadata.ON_OVN)
        second = self.schedule(red)
        self.await_status(binding)
        self.assert_cloud_init_reads(first)

        # A host is ready before a guest that boots there, or migrates there.
        self.await_plugged(red, hosts.CONTROLLER)
        second.plug(second.port_id)
        second.lease()
        self.assert_cloud_init_reads(second)
        self.assert_cannot_pose(second, first.instance_id, self.alice)
        self.assertEqual([], self.ours(hosts.GATEWAY))
        self.migrate(second, red, hosts.GATEWAY)
        self.assert_cloud_init_reads(second)

        self.stop("channelsvc-conductor")
        self.stop_our_database()
        self.await_reconnection_at_end()
        self.stop("rabbitmq")
        for agent in agents:
            agent.kill()
        on_controller, on_gateway = agents
        on_gateway.start()
        for guest in first, second:
            self.assert_cloud_init_reads(guest)

        # With no agent of ours to give way, the port is plugged twice.
        neutrons.start()
        waiting.until(
            lambda: "haproxy" in self.sockets(f"ovnmeta-{blue.id}"),
            "Neutron's proxy",
            120,
        )
        self.assertEqual(2, len(self.plugs(blue)))
        self.assertEqual(first.instance_id, self.metadata(first))
        on_controller.start()
        waiting.until(lambda: len(self.plugs(blue)) == 1, "ours to go", 60)
        self.assertRegex(self.plugs(blue)[0], "^tap")
        self.assertEqual(first.instance_id, self.metadata(first))

    def proxied(self, network):
        return ":9697 " in self.sockets(f"qrouter-{network.router}")

    def redirects(self, network):
        """Tell whether a router still sends port 80 to Neutron's proxy."""
        inside = "ip", "netns", "exec", f"qrouter-{network.router}"
        return any(
            "REDIRECT" in hosts.CONTROLLER.run(*inside, save, "-t", "nat")
            for save in ("iptables-save", "ip6tables-save")
        )

    def await_proxy(self, network):
        waiting.until(
            lambda: self.proxied(network) and self.redirects(network),
            "Neutron's proxy to get the requests",
            120,
        )

    def join(self, guest, network):
        """Plug a guest, and give it the routes that its router offers."""
        path = f"/ports?device_id={network.router}"
        guest.plug(guest.port_id)
        guest.await_agents(
            lambda: all(
                port["status"] == "ACTIVE"
                for port in self.admin.network.get(path)
            ),
            "have a router",
        )

        def routed():
            guest.lease()
            via = f"via {network.subnets[0]['gateway_ip']} "
            return via in guest.ip(f"route show {LINK_LOCAL_IPV4}")

        guest.await_agents(routed, "be sent to its router")
        # The router advertises this route, which Linux ignores by default.
        (port,) = self.admin.network.get(
            f"{path}&fixed_ips=subnet_id={network.subnets[1]['id']}"
        )
        via = link_local_address(port["mac_address"])
        guest.ip(f"route add {LINK_LOCAL_IPV6} via {via} dev eth0")

    def move_routers(self):
        network = self.dual_stack(self.alice)
        network.router = self.alice.network.create("router")["id"]
        network.attach(network.router)
        self.offer()
        self.await_proxy(network)

        neutrons = self.kill("neutron-metadata-agent", hosts.CONTROLLER)
        (l3_agent,) = self.restart_with(
            "neutron-l3-agent", OS_DEFAULT__ENABLE_METADATA_PROXY="false"
        )
        guest = self.schedule(network)
        waiting.until(lambda: not self.redirects(network), "the L3 agent", 120)
        hosts.CONTROLLER.shell(metadata.ON_OVS)
        waiting.until(lambda: not self.proxied(network), "its proxy to end")
        self.await_status(self.binding_of(network))
        self.join(guest, network)
        self.assert_cloud_init_reads(guest)
        self.assert_cannot_pose(guest, str(uuid.uuid4()), self.bob)

        l3_agent.kill()
        self.start([neutrons, cloud.services()[l3_agent.name]])
        self.await_proxy(network)
        self.assertEqual(guest.instance_id, self.metadata(guest))
