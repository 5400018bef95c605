"""Who reaches a guest through the proxy, and what the connection survives."""

import pathlib
import uuid

from channelsvc.host import ticket
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon
from channelsvc.tests.cloud import inbound
from channelsvc.tests.cloud.inbound import ECHO
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts
from channelsvc.tests.cloud.lab.workloads import tenants

HOST_KEY = pathlib.Path("/var/lib/channelsvc/agent/tunnel.key")


class InboundTest(inbound.InboundTestCase):
    def echoing(self, network, address=""):
        guest = self.plug(network, address)
        self.serve_echo(guest)
        return guest

    def assert_host_needs_a_fresh_ticket(self, target):
        def answer(reply):
            """Dial the host itself, and reply to its greeting."""
            sock = self.dial((hosts.CONTROLLER.address, ticket.DEFAULT_PORT))
            sock.sendall(sent := reply(sock.recv(ticket.GREETING_BYTES)))
            return ticket.parse_result(sock.recv(ticket.RESULT_BYTES)), sent

        def signed(greeting, host_key=None):
            key = ticket.target_key(host_key or HOST_KEY.read_bytes(), target)
            return ticket.build(greeting, key, target, ticket.Caller("carol"))

        result, used = answer(signed)
        self.assertEqual(ticket.Result.OK, result)
        for what, reply in {
            "replayed": lambda _: used,
            "altered": lambda x: signed(x).replace(b"carol", b"admin"),
            "forged": lambda x: signed(x, ticket.new_host_key()),
            "absent": lambda _: b"SSH-2.0-OpenSSH\r\n",
        }.items():
            self.assertEqual(ticket.Result.BAD_TICKET, answer(reply)[0], what)

    def test_only_the_right_caller_reaches_only_the_right_guest(self):
        channel = self.echo_channel()
        network, unbound = (tenants.Network(self.alice) for _ in range(2))
        guest, hidden = (
            self.echoing(network, "10.0.0.10"),
            self.echoing(unbound),
        )
        self.serve_echo(guest, ECHO + 1)
        self.admit(self.alice, ECHO)
        self.admit(self.alice, ECHO + 1)
        binding = self.bind(channel, network)
        self.await_reach(self.alice, guest)
        held = self.reach(self.alice, guest, "10.0.0.10")

        self.assertEqual(407, self.refusal(None, guest.port_id)[0])
        absent = self.refusal(self.alice, uuid.uuid4())
        self.assertEqual(403, absent[0])
        [neutrons] = [
            port
            for port in self.admin.network.get(
                f"/ports?network_id={network.id}"
            )
            if port["device_owner"].startswith("network:")
        ]
        for user, target, port in (
            (self.bob, guest.port_id, ECHO),
            (accounts.user("auditor"), guest.port_id, ECHO),
            (self.alice, guest.port_id, ECHO + 1),
            (self.alice, hidden.port_id, ECHO),
            (self.alice, neutrons["id"], ECHO),
            (self.alice, neutrons["fixed_ips"][0]["ip_address"], ECHO),
            (self.alice, hosts.CONTROLLER.address, ECHO),
        ):
            self.assertEqual(absent, self.refusal(user, target, port), target)

        self.assert_host_needs_a_fresh_ticket(
            ticket.Target(
                binding["id"], network.id, guest.port_id, guest.address, ECHO
            )
        )
        for port in ECHO, ticket.DEFAULT_PORT, inbound.PROXY[1]:
            self.assertRaises(OSError, guest.connect, port, timeout=3)

        # An upgrade of the relay.
        relay = cloud.services()["channelsvc-relay"]
        old = relay.pid
        relay.reload()
        waiting.until(
            lambda: not daemon.start_time(old), "the old relay's end"
        )
        self.assert_echoes(held)
        self.reach(self.alice, guest).close()

        # The address changes hands.
        guest.unplug()
        self.admin.network.delete(f"/ports/{guest.port_id}")
        heir = self.echoing(network, "10.0.0.10")
        self.assertRaises(
            inbound.Refused, self.tunnel, self.alice, guest.port_id
        )
        self.assert_cut_off(held)
        held = self.await_reach(self.alice, heir)

        self.unbind(binding)
        self.assert_cut_off(held)
        self.assertEqual(absent, self.refusal(self.alice, heir.port_id))

    def test_a_guest_is_followed_to_a_router_and_to_another_host(self):
        self.compute_on(hosts.GATEWAY)
        network = tenants.Network(self.alice)
        guest = self.echoing(network)
        self.bind(self.echo_channel(), network)
        status, text = self.refusal(self.alice, guest.port_id)
        self.assertEqual(504, status)
        self.assertIn("security group", text)
        self.admit(self.alice, ECHO)
        self.await_reach(self.alice, guest)

        guest.move(hosts.GATEWAY)
        self.assert_echoes(self.await_reach(self.alice, guest))

        if not self.on_ovn:  # The guest now answers to the router's site.
            network.attach(self.alice.network.create("router")["id"])
            gateway = network.subnets[0]["gateway_ip"]
            guest.ip(f"route replace {LINK_LOCAL_IPV4} via {gateway}")
            self.assert_echoes(self.await_reach(self.alice, guest))

    def test_port_mode_reaches_a_machine_that_is_no_vm(self):
        network, machine = self.bare_metal()
        self.serve_echo(machine)
        machine.port_id = self.admin.network.create(
            "port",
            network_id=network.id,
            mac_address=machine.mac,
            fixed_ips=[{"ip_address": "10.9.0.200"}],
            device_owner="baremetal:none",
            **{"binding:vnic_type": "baremetal", "binding:host_id": "node-1"},
        )["id"]
        self.bind(self.echo_channel(), network, mode="port")
        self.assert_echoes(self.await_reach(self.admin, machine))
