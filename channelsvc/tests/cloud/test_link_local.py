"""Guests reach channels through Neutron's own namespaces."""

import json

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import daemon, diagnosis
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import tenants

SLAAC = {"ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"}


class LinkLocalTest(diagnosis.Diagnosing, base.CloudTestCase):
    def site(self, network):
        return f"{'ovnmeta' if self.on_ovn else 'qdhcp'}-{network.id}"

    def dual_stack(self, owner):
        network = tenants.Network(owner)
        if not self.on_ovn:
            # The DHCP agent can lose a network that changes as it is set up.
            waiting.until(
                lambda: "haproxy" in self.sockets(self.site(network)),
                "the DHCP agent",
                120,
            )
        network.add_subnet("2001:db8:1::/64", **SLAAC)
        return network

    def use_router(self, guest, network):
        """On ML2/OVS, take the route that a renewed lease would give."""
        if not self.on_ovn:
            gateway = network.subnets[0]["gateway_ip"]
            guest.ip(f"route replace {LINK_LOCAL_IPV4} via {gateway}")

    def use_router_for_ipv6(self, guest):
        """The same; the DHCP namespace would otherwise answer on the link."""

        def advertised():
            shown = daemon.run(
                *guest.command("ip", "-6", "-j", "route", "show", "default")
            )
            return json.loads(shown or "[]")

        if not self.on_ovn:
            route, *_ = waiting.until(advertised, "the router's route", 120)
            guest.ip(
                f"route replace {LINK_LOCAL_IPV6} via {route['gateway']} "
                f"dev {route['dev']}"
            )

    def await_no_footprint(self, namespace):
        waiting.until(
            lambda: not self.footprint(namespace), f"{namespace} to be clean"
        )

    def test_two_projects_with_one_cidr_each_get_their_own_identity(self):
        networks = [tenants.Network(user) for user in (self.alice, self.bob)]
        servers = [self.boot(network, "10.0.0.10") for network in networks]
        web = self.backend(backends.http_backend)
        self.cli(
            self.admin,
            f"channel create web --public --protocol http --port {base.WEB} "
            f"--backend backend:{web.port}",
        )
        others = self.line_channel(), self.datagram_channel()
        for network, server in zip(networks, servers, strict=True):
            self.assertEqual(server.instance_id, self.metadata(server))
            self.assertRaises(ConnectionRefusedError, server.connect, base.WEB)
            shown = self.cli(
                network.owner,
                f"channel bind web {network.name} --wait -f json",
            )
            self.assertEqual("ACTIVE", json.loads(shown)["status"])
            self.assertIn(f"http://169.254.169.254:{base.WEB}", shown)
            for channel in others:
                self.bind(channel, network)

        for network, server in zip(networks, servers, strict=True):
            for protocol in base.PROTOCOLS:
                self.assertEqual(
                    base.whole_identity(network, server),
                    self.identity(server, protocol),
                )
            self.assertEqual(server.instance_id, self.metadata(server))

        self.cli(self.alice, f"channel unbind web {networks[0].name}")
        self.await_refused(servers[0], base.WEB)
        self.seen_as(servers[1])
        self.assertNotEqual([], self.footprint(self.site(networks[0])))
        self.alice.channel.call(
            "PUT", f"/networks/{networks[0].id}/channels", {"channels": []}
        )
        self.await_no_footprint(self.site(networks[0]))

    def test_ipv6(self):
        network = self.dual_stack(self.alice)
        guest = self.plug(network)
        for channel in self.channels():
            self.bind(channel, network)
        wanted = base.whole_identity(network, guest)
        for protocol in base.PROTOCOLS:
            self.await_identity(wanted, guest, protocol, LINK_LOCAL_IPV6)

    def test_a_router_serves_only_its_bound_network(self):
        router = self.alice.network.create("router")["id"]
        bound = tenants.Network(self.alice, cidr="10.1.0.0/24")
        other = tenants.Network(self.alice, cidr="10.2.0.0/24")
        bound.attach(router)
        other.attach(router)
        guest, neighbour = self.boot(bound), self.boot(other)
        self.use_router(guest, bound)
        self.use_router(neighbour, other)
        bindings = [self.bind(each, bound) for each in self.channels()]

        wanted = base.whole_identity(bound, guest)
        for protocol in base.PROTOCOLS:
            self.await_identity(wanted, guest, protocol)
        for each in (guest, neighbour):
            self.assertEqual(each.instance_id, self.metadata(each))
        self.assertRaises(OSError, neighbour.connect, base.WEB, timeout=3)

        site = self.site(bound) if self.on_ovn else f"qrouter-{router}"
        self.assertNotEqual([], self.footprint(site))
        for binding in bindings:
            self.unbind(binding)
        self.await_no_footprint(site)
        self.assertRaises(OSError, guest.connect, base.WEB, timeout=3)
        self.assertEqual(guest.instance_id, self.metadata(guest))

    def test_a_second_subnet_that_the_router_leaves_out(self):
        if not self.on_ovn:
            self.without_isolated_metadata()
        router = self.alice.network.create("router")["id"]
        network = tenants.Network(self.alice)
        network.attach(router)
        routed = self.plug(network, "10.0.0.10")
        self.use_router(routed, network)
        binding = self.bind(self.web_channel(), network)
        network.add_subnet("10.0.1.0/24")
        apart = self.plug(network, "10.0.1.10")

        if not self.on_ovn:  # OVN gives every subnet with DHCP the route.
            detail = self.await_status(binding, "DEGRADED")["status_detail"]
            self.assertIn("10.0.1.0/24 get no route", detail)
            self.assertRaises(OSError, apart.connect, base.WEB, timeout=3)
            self.seen_as(routed)
            self.await_hop(binding, "route", "passed", port_id=routed.port_id)
            remedy = self.await_fault(
                binding, "route", "no router", port_id=apart.port_id
            )
            remedy = remedy.removeprefix("openstack ")
            self.cli(self.alice, remedy.replace("ROUTER", router))

        self.await_status(binding)
        self.await_hop(binding, "route", "passed", port_id=apart.port_id)
        self.await_identity(base.whole_identity(network, apart), apart)

    def without_isolated_metadata(self):
        """Run the DHCP agent as Neutron's defaults do, for this test."""
        self.stop("neutron-dhcp-agent")
        agent = cloud.services()["neutron-dhcp-agent"]
        agent.environment |= {"OS_DEFAULT__ENABLE_ISOLATED_METADATA": "false"}
        self.addCleanup(agent.stop)
        agent.start()

    def test_distributed_and_highly_available_routers(self):
        channels = self.channels()
        # OVN has one kind of router, which is both.
        for kind in (
            [{}] if self.on_ovn else [{"distributed": True}, {"ha": True}]
        ):
            router = self.admin.network.create("router", **kind)["id"]
            network = self.dual_stack(self.admin)
            network.attach(router)
            guest = self.plug(network)
            self.use_router(guest, network)
            self.use_router_for_ipv6(guest)
            for channel in channels:
                self.bind(channel, network, status=None)
            wanted = base.whole_identity(network, guest)
            for protocol in base.PROTOCOLS:
                for host in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
                    self.await_identity(wanted, guest, protocol, host)

    def test_a_new_guest_is_served_at_once_and_never_gets_a_4xx(self):
        channel = self.web_channel(require="instance")
        network = tenants.Network(self.alice)
        self.bind(channel, network, status=None)
        guest = self.boot(network)
        network.await_metadata()

        def served():
            status, body = self.get(guest, timeout=1)
            self.assertIn(status, (200, 503), body)
            return status == 200

        waiting.until(served, "the first answer", 60)
        self.assertEqual(
            base.whole_identity(network, guest), self.identity(guest)
        )
        # The site exists now, so the very first request must get through.
        status, body = self.get(self.boot(network))
        self.assertEqual(200, status, body)

    def test_dhcp_and_dns_work_whatever_port_a_channel_asks_for(self):
        network = tenants.Network(self.alice)
        backend = self.backend(backends.udp_backend)
        # Bound first, so that the agent could take the ports before dnsmasq.
        self.alice.network.update(
            "subnet", network.subnets[0]["id"], enable_dhcp=False
        )
        channel = self.channel("tcp_udp", 53, backend, ports=[53, 67, 547])
        binding = self.bind(channel, network, status=None)
        self.alice.network.update(
            "subnet", network.subnets[0]["id"], enable_dhcp=True
        )
        guest = self.boot(network)

        if self.on_ovn:
            self.await_status(binding, "ACTIVE")
        else:
            self.await_detail(binding, "53", "port mode")
        guest.lease()
        [resolver] = {
            port["fixed_ips"][0]["ip_address"]
            for port in self.admin.network.get(
                f"/ports?network_id={network.id}"
            )
            if port["device_owner"].startswith("network:")
        }
        name = f"{guest.name}.cloud.test"
        look_up = "busybox", "nslookup", "-type=a", name, resolver
        guest.await_agents(
            lambda: daemon.succeeds(*guest.command(*look_up)), "have a name"
        )
        self.assertIn(guest.address, guest.run(*look_up))

    def test_without_dhcp_a_bind_says_to_use_port_mode(self):
        network = tenants.Network(self.alice, dhcp=False)
        channel = self.web_channel()
        done = self.alice.openstack(
            "channel", "bind", channel["id"], network.id, "--wait"
        )
        self.assertNotEqual(0, done.returncode)
        self.assertIn("DHCP", done.stderr)
        [binding] = self.alice.channel.get("/bindings")
        self.await_detail(binding, "DHCP", "port mode")

    def test_neutron_can_remove_a_namespace_and_make_it_again(self):
        network = tenants.Network(self.alice)
        guest = self.plug(network)
        for channel in self.channels():
            self.bind(channel, network)
        subnet = network.subnets[0]["id"]
        if self.on_ovn:
            guest.unplug()
        else:
            self.alice.network.update("subnet", subnet, enable_dhcp=False)
        waiting.until(
            lambda: self.site(network) not in hosts.CONTROLLER.namespaces(),
            "Neutron to delete its namespace",
            120,
        )

        if self.on_ovn:
            guest.plug(guest.port_id)
        else:
            self.alice.network.update("subnet", subnet, enable_dhcp=True)
        guest.lease()
        wanted = base.whole_identity(network, guest)
        for protocol in base.PROTOCOLS:
            self.await_identity(wanted, guest, protocol)
