"""Connections into guests, through a real relay with no privilege."""

import json
import os
import pathlib
import random
import signal
import socket
import threading

from channelsvc.host import proxy_v2, ticket, unix_socket
from channelsvc.host.framing import Rejected
from channelsvc.host.ticket import Result
from channelsvc.relay.api import messages, port_backends, socket_options
from channelsvc.sandbox import topology, waiting
from channelsvc.tests.functional.relay import harness
from channelsvc.tests.functional.relay.harness import (
    LINK_LOCAL_IPV4,
    LINK_LOCAL_IPV6,
)
from channelsvc.tests.unit.relay.rig import parse_header, readable

KEY = bytes(range(32))
SSH = 22
CALLER = ticket.Caller("alice-id", "alice-project", "192.0.2.1")
CHANNEL = messages.Channel("in", "tcp", (SSH, SSH + 1), direction="inbound")

# On a busy machine, a handshake could time out while a successor starts.
PATIENT = """
from channelsvc.relay.supervisor import tunnel_listener
tunnel_listener.HANDSHAKE_SECONDS = 600
"""

TAKES_NO_TUNNELS = """
from channelsvc.relay.api import capabilities
capabilities.OURS = capabilities.RELEASED
"""


def target_of(guest, address=None, **more):
    return messages.Target(
        guest.port_id,
        address or guest.address,
        "alice",
        guest.instance_id,
        (guest.mac,),
        **more,
    )


class TunnelTestCase(harness.RelayTestCase):
    def begin(self, **options):
        self.relay = self.start(**options)
        self.port = self.client.listen_for_tunnels("127.0.0.1", 0, KEY)

    def bind_inbound(self, network, *targets, dialer=True):
        """Bind the channel. The binding's id is the network's."""
        targets = targets or tuple(map(target_of, network.guests))
        binding = messages.Binding(
            network.id, CHANNEL.id, network.id, targets=targets
        )
        self.client.apply(
            messages.RelayUpdate(
                (CHANNEL,), (harness.callers(network),), (binding,)
            )
        )
        if dialer:
            self.add_dialer(network.id, network.site)

    def add_dialer(
        self, binding_id, site, source=LINK_LOCAL_IPV4, device=topology.DEVICE
    ):
        with site.entered():
            dial = messages.Dial(source, socket.if_nametoindex(device))
            sockets = socket_options.dial_sockets(source)
        tag = f"{binding_id} {site.name} {source}"
        dialer = messages.Listener(tag, binding_id, dial)
        failures = self.client.listen([(dialer, sockets)])
        for sock in sockets:
            sock.close()
        self.assertEqual({}, failures)
        return tag

    def server(self, namespace, address="0.0.0.0"):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with namespace.entered():
            sock = socket.create_server((address, SSH), family=family)
        sock.settimeout(30)
        return self.enterContext(sock)

    def accept(self, server):
        sock = self.enterContext(server.accept()[0])
        sock.settimeout(30)
        return sock

    def greeted(self):
        sock = socket.create_connection(("127.0.0.1", self.port), 30)
        self.enterContext(sock)
        return sock, sock.recv(ticket.GREETING_BYTES, socket.MSG_WAITALL)

    def ticket(
        self, greeting, network, guest, address=None, port=SSH, caller=CALLER
    ):
        address = address or guest.address
        ids = network.id, network.id, guest.port_id
        target = ticket.Target(*ids, address, port)
        key = ticket.target_key(KEY, target)
        return ticket.build(greeting, key, target, caller)

    def tunnel(self, network, guest, expected=Result.OK, **more):
        sock, greeting = self.greeted()
        sock.sendall(self.ticket(greeting, network, guest, **more))
        self.assertEqual(expected, ticket.parse_result(sock.recv(1)))
        return sock

    def assert_joined(self, near, far):
        for sender, receiver in (near, far), (far, near):
            data = random.randbytes(8)
            sender.sendall(data)
            self.assertEqual(data, receiver.recv(8))

    def assert_reaches(self, network, guest, server, **more):
        ends = self.tunnel(network, guest, **more), self.accept(server)
        self.assert_joined(*ends)
        return ends


class DiallingTest(TunnelTestCase):
    def test_guests_of_one_address_are_reached_from_their_own_sites(self):
        log = self.write_file("")
        self.begin(access_log=log)
        for name in "ad":  # These two fall to different workers.
            network = self.network()
            network.id = name
            (guest,) = network.guests
            self.bind_inbound(network)
            server = self.server(guest)
            for _ in range(20):
                near, far = self.assert_reaches(network, guest, server)
                self.assertEqual(LINK_LOCAL_IPV4, far.getpeername()[0])
                near.close()
                far.close()
            self.tunnel(network, guest, Result.REFUSED, port=SSH + 1)
            self.assertEqual(160, self.usage(network).bytes_to_guests)
        path = pathlib.Path(log)
        waiting.until(lambda: path.read_text().count("\n") == 42, "records")
        records = map(json.loads, path.read_text().splitlines())
        self.assertEqual({"alice-id"}, {each["user_id"] for each in records})

    def test_it_dials_over_ipv6_and_from_a_port_of_its_own(self):
        self.begin()
        network = self.network()
        (guest,) = network.guests
        guest.ip(f"address add fd00::10/64 dev {topology.DEVICE} nodad")
        targets = target_of(guest), target_of(guest, "fd00::10")
        self.bind_inbound(network, *targets, dialer=False)
        self.add_dialer(network.id, network.site, "10.0.0.2")
        _, far = self.assert_reaches(network, guest, self.server(guest))
        self.assertEqual("10.0.0.2", far.getpeername()[0])
        self.tunnel(network, guest, Result.NO_SITE, address="fd00::10")

        network.site.ip(f"route add fd00::/64 dev {topology.DEVICE}")
        self.add_dialer(network.id, network.site, LINK_LOCAL_IPV6)
        server = self.server(guest, "fd00::10")
        _, far = self.assert_reaches(
            network, guest, server, address="fd00::10"
        )
        self.assertEqual(LINK_LOCAL_IPV6, far.getpeername()[0])

    def test_it_finds_the_site_that_the_guest_answers_and_keeps_to_it(self):
        self.begin()
        network = self.network()
        (guest,) = network.guests
        # A router, which has the address by a local route.
        router = topology.Namespace(f"{network.name}-router")
        router.create()
        self.addCleanup(router.delete)
        network.plug(router, "fa:16:3f:00:00:01")
        router.ip(
            f"address add 10.0.0.1/24 dev {topology.DEVICE}",
            f"route add local {LINK_LOCAL_IPV4} dev {topology.DEVICE}",
        )
        guest.ip(f"route replace {LINK_LOCAL_IPV4}/32 via 10.0.0.1")
        self.bind_inbound(network)
        self.add_dialer(network.id, router)
        server = self.server(guest)

        self.assert_reaches(network, guest, server)
        tried = active_opens(network.site)
        self.assertGreater(tried, 0)
        self.assert_reaches(network, guest, server)
        self.assertEqual(tried, active_opens(network.site))

        guest.ip(f"route replace {LINK_LOCAL_IPV4}/32 via 10.0.0.2")
        self.assert_reaches(network, guest, server)

    def test_only_the_target_itself_can_answer(self):
        self.begin(connect_timeout=0.2)
        network, other = self.network(), self.make_network(cidr="10.0.1.0/24")
        holder, neighbour = network.guests[0], other.add_guest("10.0.1.10")
        # The site is on another network too, as a router is.
        other.plug(network.site, "fa:16:3f:00:00:01", "eth1")
        network.site.ip(
            "address add 10.0.1.1/24 dev eth1",
            f"route append local {LINK_LOCAL_IPV4} dev eth1",
        )
        neighbour.ip(f"route replace {LINK_LOCAL_IPV4}/32 via 10.0.1.1")
        # The plan is out of date: the address has a new holder.
        former = topology.Guest("former", holder.address, None)
        elsewhere = ("10.0.0.2", LINK_LOCAL_IPV4, "127.0.0.1", "10.0.1.10")
        self.bind_inbound(
            network,
            target_of(former),
            target_of(holder),
            *(messages.Target(former.port_id, each) for each in elsewhere),
        )
        servers = list(map(self.server, (holder, network.site, neighbour)))

        opened = []
        for address in (former.address, *elsewhere):
            sock, greeting = self.greeted()
            sock.sendall(self.ticket(greeting, network, former, address))
            opened.append((address, sock))
        for address, sock in opened:
            result = ticket.parse_result(sock.recv(1))
            self.assertNotIn(result, (Result.OK, Result.REFUSED), address)
        self.assertEqual([], list(filter(readable, servers[1:])))
        self.assertRaises(
            ConnectionResetError, self.accept(servers[0]).recv, 1
        )
        dialled = self.client.counters().dialled[network.id]
        self.assertEqual((0, 5), (dialled.answering, dialled.failing))
        self.assertGreater(dialled.silent, 0)
        self.assert_reaches(network, holder, servers[0])

    def test_nothing_listens_in_the_site_and_its_sockets_close_with_it(self):
        self.begin()
        network = self.network()
        (guest,) = network.guests
        self.bind_inbound(network, dialer=False)
        before = self.open_sockets()
        self.tunnel(network, guest, Result.NO_SITE)
        tag = self.add_dialer(network.id, network.site)
        near, far = self.assert_reaches(network, guest, self.server(guest))
        with network.site.entered():
            table = pathlib.Path("/proc/thread-self/net/tcp").read_text()
        established = "01"
        self.assertEqual(
            [established], [x.split()[3] for x in table.splitlines()[1:]]
        )

        self.client.apply(messages.RelayUpdate(removed_listeners=(tag,)))

        for end in (near, far):
            self.assertRaises(ConnectionResetError, end.recv, 1)
        self.assertEqual(before, self.open_sockets())

    def open_sockets(self):
        return sum(
            each.is_socket()  # False for a usage file that has been closed.
            for pid in (self.pid(), *self.workers())
            for each in pathlib.Path(f"/proc/{pid}/fd").iterdir()
        )


def active_opens(namespace):
    with namespace.entered():
        lines = pathlib.Path("/proc/thread-self/net/snmp").read_text()
    names, values = (x.split() for x in lines.splitlines() if "Tcp:" in x)
    return int(values[names.index("ActiveOpens")])


class SurvivalTest(TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.begin(patch=PATIENT)
        self.net = self.network()
        (self.guest,) = self.net.guests
        self.bind_inbound(self.net)
        self.sshd = self.server(self.guest)
        self.ends = self.reach()

    def reach(self):
        return self.assert_reaches(self.net, self.guest, self.sshd)

    def test_an_upgrade_keeps_connections_handshakes_and_dialling(self):
        halfway, greeting = self.greeted()
        data = self.ticket(greeting, self.net, self.guest)
        halfway.sendall(data[:9])
        stranger, _ = self.greeted()
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
        self.assertIn(b"valid ticket", stranger.recv(100))

        self.start(workers=3, patch=PATIENT)

        counters = self.client.counters()
        self.assertEqual({"bad_ticket": 1}, counters.tunnels_refused)
        self.assertEqual(1, counters.dialled[self.net.id].answering)
        self.assert_joined(*self.ends)
        halfway.sendall(data[9:])
        self.assertEqual(b"\0", halfway.recv(1))
        self.assert_joined(halfway, self.accept(self.sshd))
        self.reach()
        self.assertEqual(3, self.usage(self.net).open_connections)

    def test_no_new_tunnel_is_lost_to_an_upgrade(self):
        stop, outcomes = threading.Event(), []

        def dial():
            try:
                while not stop.wait(0.001) and len(outcomes) < 100_000:
                    for end in self.reach():
                        end.close()
                    outcomes.append(None)
            except Exception as error:
                outcomes.append(error)

        thread = threading.Thread(target=dial)
        thread.start()
        try:
            self.start(workers=1)
            so_far = len(outcomes)
            waiting.until(
                lambda: len(outcomes) > so_far or any(outcomes), "a tunnel"
            )
        finally:
            stop.set()
            thread.join()
        self.assertEqual({None}, set(outcomes))

    def test_dialling_outlives_the_agent_and_the_workers(self):
        self.client.close()
        self.assert_joined(*self.ends)
        for pid in self.workers():
            os.kill(pid, signal.SIGKILL)
        self.assertRaises(ConnectionResetError, self.ends[0].recv, 1)
        waiting.until(
            lambda: self.relay_log.read_text().count("were reset") == 2,
            "the loss to be noticed",
        )
        self.reach()

    def test_a_relay_that_takes_no_tunnels_serves_no_inbound_binding(self):
        self.start(patch=TAKES_NO_TUNNELS)
        self.assertEqual(0, self.relay.wait(30))
        self.assertRaises(ConnectionResetError, self.ends[0].recv, 1)
        self.assertRaises(ConnectionRefusedError, self.greeted)
        self.assertEqual((), self.client.state().bindings)
        self.assertRaises(
            Rejected, self.client.listen_for_tunnels, "127.0.0.1", 0, KEY
        )
        closed = self.client.apply(messages.RelayUpdate((CHANNEL,)))
        self.assertEqual({CHANNEL.id: "Channel.direction"}, closed)

    def test_the_listener_takes_a_new_key_and_can_be_closed(self):
        listen = self.client.listen_for_tunnels
        self.assertEqual(self.port, listen("127.0.0.1", 0, bytes(32)))
        self.tunnel(self.net, self.guest, Result.BAD_TICKET)
        self.assertRaises(Rejected, listen, "127.0.0.1", self.port, b"short")
        self.client.close_tunnel_listener()
        self.assertRaises(ConnectionRefusedError, self.greeted)
        self.assert_joined(*self.ends)
        listen("127.0.0.1", self.port, KEY)
        self.reach()


class PortBackendTest(TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.begin()
        self.theirs = self.network()
        (self.vm,) = self.theirs.guests
        self.database = self.server(self.vm)
        channel, binding = port_backends.at_guest(
            "db", self.theirs.id, (target_of(self.vm, ports=(SSH,)),)
        )
        self.apply(channel, harness.callers(self.theirs), binding)
        self.add_dialer(binding.id, self.theirs.site)
        ids = self.theirs.id, self.vm.port_id
        target = ticket.Target("db", *ids, self.vm.address, SSH)
        key = ticket.target_key(KEY, target)
        self.backend = messages.Backend(
            self.vm.address,
            SSH,
            port_id=self.vm.port_id,
            network_id=self.theirs.id,
            routes=(messages.Route("127.0.0.1", self.port, SSH, key),),
        )

    def apply(self, *records):
        self.client.apply(messages.RelayUpdate(*((x,) for x in records)))

    def test_a_guest_reaches_a_vm_of_the_same_address_which_learns_who(self):
        ours = self.network()
        (guest,) = ours.guests
        self.apply(
            messages.Channel(
                "db",
                "tcp",
                (harness.PORT,),
                (self.backend,),
                proxy_protocol=True,
            ),
            harness.callers(ours),
            messages.Binding(ours.id, "db", ours.id),
        )
        with self.bind(ours, LINK_LOCAL_IPV4, harness.TCP) as sock:
            self.client.listen([(messages.Listener("tag", ours.id), sock)])

        near, far = self.dial(guest), self.accept(self.database)

        self.assertEqual(guest.port_id, parse_header(far.recv(999))[1][0xE4])
        self.start(workers=1)
        self.assert_joined(near, far)
        counters = self.client.counters()
        self.assertEqual([ours.id], list(counters.bindings))
        self.assertEqual(["db"], list(counters.channels))
        self.assertEqual(8, counters.channels["db"].bytes_to_guests)
        (health,) = counters.backends
        self.assertEqual(self.vm.port_id, health.port_id)

    def test_haproxy_gets_there_by_a_unix_socket(self):
        records = port_backends.for_haproxy("db", self.backend)
        self.apply(*records)
        paths = {x: os.path.join(self.temp_dir(), "s") for x in (None, True)}
        for probe, path in paths.items():
            listener = messages.Listener(path, records[2].id, probe=probe)
            with unix_socket.listen(path, 0o600) as sock:
                self.assertEqual({}, self.client.listen([(listener, sock)]))

        def connect(probe=None):
            sock = self.enterContext(socket.socket(socket.AF_UNIX))
            sock.settimeout(30)
            sock.connect(paths[probe])
            return sock

        def join(name):
            values = proxy_v2.for_haproxy("ok", "c", "n", ("",) * 3, "g", name)
            end, near = (bytes(4), 1), connect()
            near.sendall(proxy_v2.build(end, end, False, values))
            return near, self.accept(self.database)

        silent = connect()
        (near, far), (gone, freed) = join("here"), join("gone")
        self.assert_joined(near, far)
        self.assert_joined(gone, freed)
        self.start(workers=1)
        silent.sendall(proxy_v2.LOCAL)
        self.assert_joined(silent, self.accept(self.database))
        gone.sendall(b"last")
        self.client.answer_departures(messages.EndRequests(("gone",)))
        self.assertEqual(b"last", freed.recv(9, socket.MSG_WAITALL))
        self.assertEqual(b"", gone.recv(1))
        self.assert_joined(near, far)
        # The backend ignores the FIN, and is freed all the same.
        near.close()
        waiting.until(
            lambda: far.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR),
            "a reset",
        )
        self.assertEqual(port_backends.PROBE_ANSWER, connect(True).recv(9))
        self.database.close()
        self.assertEqual(b"", connect(True).recv(9))
        counters = self.client.counters()
        self.assertEqual(({}, ()), (counters.channels, counters.backends))
