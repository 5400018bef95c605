"""Gateways on a real Open vSwitch, with the userspace datapath."""

import ipaddress
import os
import pathlib
import socket

import fixtures

from channelsvc.agent import commands
from channelsvc.host import ticket
from channelsvc.model.observed.identity import Caller
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire.plan import ChannelPlan, Guest, PortPlan
from channelsvc.sandbox import topology, waiting
from channelsvc.tests import clean_up, daemon, tunnels
from channelsvc.tests.functional.agent import harness
from channelsvc.tests.integration.agent import on_a_switch

VLAN = 7
ADDRESS, ADDRESS6 = "10.0.0.5", "2001:db8::5"


class PortModeTest(on_a_switch.SwitchTestCase):
    OPTIONS = {"gateway": True}

    def setUp(self):
        super().setUp()
        self.network = self.make_network(with_site=False)
        self.guest = self.add_guest("10.0.0.10")
        self.port = PortPlan(
            id=harness.new_id(),
            mac_address="fa:16:3e:00:00:05",
            addresses=[f"{ADDRESS}/24", f"{ADDRESS6}/64"],
            gateways=["10.0.0.1", "2001:db8::1"],
            mtu=1400,
        )
        self.conductor.placed_on = "node1"
        self.describe(
            self.network,
            [gateway_anchor("node1"), gateway_anchor("node2")],
            cidrs=["10.0.0.0/24", "10.0.1.0/24", "2001:db8::/64"],
        )

    def add_guest(self, address):
        guest = topology.Guest(f"vm-{harness.new_id()}", address, None)
        guest.create()
        self.addCleanup(guest.delete)
        self.network.guests.append(guest)
        tap = f"tap{guest.port_id[:11]}"
        daemon.run(
            *f"ip link add {tap} up type veth peer name eth0".split(),
            *("netns", guest.name),
        )
        daemon.run(*guest.command("ethtool", "-K", "eth0", "tx", "off"))
        self.vsctl(f"add-port br-int {tap} tag={VLAN}")
        guest.ip(
            "link set eth0 mtu 1400 up",
            f"address add {ipaddress.ip_interface((address, 24))} dev eth0",
            "route add default dev eth0",
        )
        return guest

    def wire(self):
        """Do what Neutron's agent does about a new port."""
        (name,) = waiting.until(
            lambda: self.vsctl(
                "--bare --columns=name find Port tag=4095"
            ).split(),
            "a port on the dead VLAN",
        )
        self.vsctl(f"set Port {name} tag={VLAN}")
        return name

    def bind_port(self, channel=None, state=None):
        return self.bind(
            channel or self.channel(),
            self.network,
            state,
            mode="port",
            port=self.port,
        )

    def test_an_inbound_binding_dials_from_its_port(self):
        self.conf.set_override("tunnel_host", "127.0.0.1", "agent")
        ssh = ChannelPlan(
            id=harness.new_id(),
            revision=1,
            protocol="tcp",
            direction="inbound",
            ports=[22],
        )
        self.conductor.channels[ssh.id] = ssh
        # The second is on another subnet of the network.
        guests = self.guest, self.add_guest("10.0.1.10")
        listed = [
            Guest(port_id=x.port_id, ip_address=x.address, project_id="alice")
            for x in guests
        ]
        self.describe(self.network, guests=listed)
        self.start_agent()
        binding = self.bind_port(ssh)
        self.wire()
        self.await_state(binding)

        listener = self.conductor.tunnels["node1"]
        for guest in guests:
            tunnels.serve(self, guest)
            target = ticket.Target(
                binding.id, self.network.id, guest.port_id, guest.address, 22
            )
            _, connection = tunnels.open_tunnel(
                self, listener, listener.target_key(target), target
            )
            self.assertEqual(
                (guest.name, ADDRESS), tunnels.greeting(connection)
            )
        self.unbind(binding, self.network)
        tunnels.await_cut(connection)
        self.await_nothing_left()

    def test_a_port_is_plugged_served_and_removed(self):
        self.start_agent()
        binding = self.bind_port(self.channel("udp"), "waiting")
        name = self.wire()
        report = self.await_state(binding)
        self.assertEqual([ADDRESS, ADDRESS6], report.addresses)
        ids = self.vsctl(f"get Interface {name} external_ids")
        self.assertIn(f'iface-id="{self.port.id}"', ids)
        link = topology.Namespace(*self.namespaces()).ip("link show eth0")
        self.assertIn("mtu 1400", link)
        self.assertIn(self.port.mac_address, link)

        # Replies to datagrams are lost if their checksums are offloaded.
        self.guest.ip("address add 2001:db8::10/64 dev eth0 nodad")
        self.describe(
            self.network,
            callers=[
                Caller(
                    prefix=each, project_id="alice", port_id=self.guest.port_id
                )
                for each in ("10.0.0.10/32", "2001:db8::10/128")
            ],
        )
        for host in (ADDRESS, ADDRESS6):
            self.await_served(self.guest, host=host, kind=socket.SOCK_DGRAM)

        self.unbind(binding, self.network)
        self.await_nothing_left()

    def test_only_the_networks_own_subnets_are_admitted(self):
        neighbour = self.add_guest("10.0.1.10")
        outsider = self.add_guest("10.0.0.1")
        outsider.ip(
            "address add 192.0.2.10/32 dev eth0",
            f"route add {ADDRESS} dev eth0 src 192.0.2.10",
        )
        self.start_agent()
        binding = self.bind_port(self.channel(require="network"))
        self.wire()
        self.await_state(binding)
        self.await_served(neighbour, host=ADDRESS)
        self.assertRaises(
            ConnectionResetError, self.assert_served, outsider, host=ADDRESS
        )

    def test_a_restart_keeps_connections_and_damage_is_mended(self):
        self.start_agent()
        binding = self.bind_port()
        name = self.wire()
        self.await_served(self.guest, host=ADDRESS)
        live = self.connect(self.guest, host=ADDRESS)
        self.agent.stop()
        self.conductor.reports = {}
        self.start_agent()
        self.await_state(binding)
        self.assertEqual(self.guest.port_id, self.ask(live))

        for damage in (
            ["ip", "link", "delete", name],
            ["ip", "netns", "delete", *self.namespaces()],
            ["ovs-vsctl", "del-port", name],
        ):
            daemon.run(*damage)
            self.wire()
            self.await_served(self.guest, host=ADDRESS)

    def test_an_outdated_plan_plugs_no_port_that_was_unbound(self):
        self.start_agent()
        binding = self.bind_port()
        self.wire()
        self.await_state(binding)
        self.await_saved(binding.id)
        saved = pathlib.Path(self.saved_plan())
        outdated = saved.read_bytes()
        self.unbind(binding, self.network)
        self.await_nothing_left()
        self.agent.stop()
        saved.write_bytes(outdated)
        self.conductor.up = False

        self.start_agent()
        waiting.until(lambda: self.agent._reconciler._driver, "the relay")
        self.agent.stop()  # It ends the pass that is under way.
        self.assertEqual({}, self.agent._gateway._wanted)
        self.assertEqual([], self.namespaces())

    def test_a_second_gateway_takes_over_from_one_that_is_down(self):
        first = self.start_agent()
        self.bind_port()
        old = self.wire()
        self.await_served(self.guest, host=ADDRESS)
        self.start_agent(self.agent_conf("node2"))
        self.assertTrue(self.agent.wait_reported(60))
        self.assertEqual([old], self.plugs())

        first.stop()
        self.conductor.placed_on = "node2"
        self.describe(self.network)
        new = self.wire()
        self.assertNotEqual(old, new)
        self.await_served(self.guest, host=ADDRESS)

        self.start_agent()
        waiting.until(lambda: len(self.namespaces()) == 1, "it to let go")
        self.assertEqual([[new], [new]], [self.plugs(), self.veths()])
        self.assert_served(self.guest, host=ADDRESS)

    def test_nothing_leaks_whichever_step_is_the_last(self):
        run, budget = commands.run, [0]
        refused = []

        def interrupted(program, *arguments, **options):
            if {"add", "add-port", "set", "-batch"} & set(arguments):
                budget[0] -= 1
                if budget[0] < 0:
                    refused.append(arguments)
                    raise OSError("interrupted")
            return run(program, *arguments, **options)

        self.useFixture(fixtures.MockPatchObject(commands, "run", interrupted))
        channel = self.channel()
        for steps in range(1, 20):
            budget[0], refused[:] = steps, []
            self.start_agent()
            binding = self.bind_port(channel)
            waiting.until(lambda: refused or self.plugs(), "the last step")
            self.agent.stop()
            self.assertEqual(1, len(self.namespaces()))
            finished = self.plugs()

            self.unbind(binding, self.network)
            os.unlink(self.saved_plan())
            self.start_agent()
            self.await_nothing_left()
            self.agent.stop()
            if finished:
                break
        self.assertGreater(steps, 4)
        self.assertTrue(finished)

    def test_cleaning_up_removes_only_this_gateways_ports(self):
        self.start_agent()
        self.bind_port()
        name = self.wire()
        self.await_served(self.guest, host=ADDRESS)
        self.agent.stop()
        before = set(self.vsctl("list-ports br-int").split())

        self.assertEqual("", clean_up.run(self, self.agent_conf("node2")))
        self.assertIn(name, clean_up.run(self, self.conf, "--dry-run"))
        self.assert_served(self.guest, host=ADDRESS)

        clean_up.run(self, self.conf)
        self.assertEqual([], self.veths() + self.namespaces())
        self.assertEqual(
            before - {name}, set(self.vsctl("list-ports br-int").split())
        )
        self.assertEqual("", clean_up.run(self, self.conf))

    def test_a_port_that_outlived_its_namespace_is_removed(self):
        self.start_agent()
        binding = self.bind_port()
        self.wire()
        self.agent.stop()
        topology.Namespace(*self.namespaces()).delete()
        self.unbind(binding, self.network)
        os.unlink(self.saved_plan())

        self.start_agent()
        self.await_nothing_left()
