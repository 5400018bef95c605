"""The host's ports towards a backend, which all tenants share."""

import pathlib
import socket

from channelsvc.host import ticket
from channelsvc.relay.api import messages
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.worker.limits import time_wait
from channelsvc.sandbox import waiting
from channelsvc.tests import base, daemon, remote_backends
from channelsvc.tests.functional.relay import harness, test_tunnels

SETTINGS = pathlib.Path("/proc/sys/net/ipv4")
PORTS = 100
FIRST_PORT = 21_000


def narrow_the_range(count):
    setting = SETTINGS / "ip_local_port_range"
    setting.write_text(f"{FIRST_PORT} {FIRST_PORT + count - 1}")


def in_time_wait(port):
    found = daemon.run("ss", "-Htn", "state", "time-wait", f"dport = :{port}")
    return len(found.splitlines())


def half_close(test, client, accept):
    """Half-close, and get an answer that the server gives only then."""
    client.shutdown(socket.SHUT_WR)
    with accept() as server:
        test.assertEqual(b"", server.recv(1))
        server.sendall(b"answer")
    with client.makefile("rb") as answer:
        test.assertEqual(b"answer", answer.read())


def until_closed(test, network):
    waiting.until(lambda: not test.usage(network).open_connections, "the last")


class PortRangeTest(harness.RelayTestCase):
    def setUp(self):
        super().setUp()
        self.remote = self.useFixture(remote_backends.RemoteBackends())
        self.server = self.remote.listen()
        self.backend = messages.Backend(*self.server.getsockname())
        self.blue = self.network()
        self.red = self.make_network(project_id="bob")
        self.red.add_guest("10.0.0.10")
        narrow_the_range(PORTS)
        self.start(workers=1)
        for network in (self.blue, self.red):
            self.serve(network, self.backend)

    def close_first(self, network):
        with network.guests[0].connect(harness.PORT) as guest:
            half_close(self, guest, lambda: self.server.accept()[0])

    def test_connections_that_the_guest_closes_first_keep_no_port(self):
        for _ in range(3 * PORTS):
            self.close_first(self.blue)
        until_closed(self, self.blue)
        self.assertEqual(0, in_time_wait(self.backend.port))
        self.close_first(self.red)
        self.server.setblocking(False)  # Freeing a port dialled nothing.
        self.assertRaises(BlockingIOError, self.server.accept)

    def test_ports_that_cannot_be_freed_are_charged_to_their_guest(self):
        with self.remote.machine.entered():
            (SETTINGS / "tcp_timestamps").write_text("0")
        for _ in range(PORTS * 4 // 5):
            self.close_first(self.blue)
        until_closed(self, self.blue)
        self.assert_reset(self.blue.guests[0])
        self.assertEqual({"port_ceiling": 1}, self.usage(self.blue).refused)
        self.close_first(self.red)

    def test_health_checks_keep_no_port(self):
        check = messages.HealthCheck("tcp", interval=0.05)
        channel = messages.Channel(
            "channel", "tcp_udp", backends=(self.backend,), health_check=check
        )
        self.client.apply(messages.RelayUpdate((channel,)))
        for _ in range(5):
            with self.server.accept()[0] as probe:
                self.assertEqual(b"", probe.recv(1))
        # Left alone, they would stay for twice as long as this waits.
        waiting.until(lambda: not in_time_wait(self.backend.port), "the ports")


class SitePortRangeTest(test_tunnels.TunnelTestCase):
    """A site's ports towards one VM, which all of its callers share."""

    def setUp(self):
        super().setUp()
        self.begin(workers=1)
        self.theirs = self.network()
        (self.vm,) = self.theirs.guests
        self.listener = self.server(self.vm)
        with self.theirs.site.entered():
            narrow_the_range(PORTS)
        self.bind_inbound(self.theirs)

    def open(self, project, expected=ticket.Result.OK):
        caller = ticket.Caller(project_id=project, port_id=f"{project}-port")
        return self.tunnel(self.theirs, self.vm, expected, caller=caller)

    def close_first(self, project):
        with self.open(project) as caller:
            half_close(self, caller, lambda: self.accept(self.listener))

    def test_connections_that_the_caller_closes_first_keep_no_port(self):
        for _ in range(2 * PORTS):
            self.close_first("bob")
        until_closed(self, self.theirs)
        with self.theirs.site.entered():
            # A busy kernel may be too slow with the socket that frees one.
            self.assertLess(in_time_wait(test_tunnels.SSH), PORTS // 4)
        self.close_first("carol")
        self.listener.setblocking(False)  # Freeing a port dialled nothing.
        self.assertRaises(BlockingIOError, self.listener.accept)

    def test_ports_that_cannot_be_freed_are_charged_to_their_caller(self):
        narrow_the_range(PORTS)  # The relay takes sites' to be alike.
        with self.vm.entered():
            (SETTINGS / "tcp_timestamps").write_text("0")
        for _ in range(PORTS * 4 // 5):
            self.close_first("bob")
        until_closed(self, self.theirs)
        self.open("bob", ticket.Result.OVER_LIMIT)
        self.assertEqual({"port_ceiling": 1}, self.usage(self.theirs).refused)
        self.close_first("carol")


class SharedPortTest(base.SealedTestCase):
    def test_a_port_in_use_towards_another_backend_is_left_to_expire(self):
        remote = self.useFixture(remote_backends.RemoteBackends())
        loop = EventLoop()
        self.addCleanup(loop.close)
        ports = time_wait.TimeWait(loop, 1, time_wait.new_port_table())
        narrow_the_range(1)

        def half_close():
            server = remote.listen()
            sock = socket.create_connection(server.getsockname(), 20)
            self.addCleanup(sock.close)
            state = ports.prepare(sock, server.getsockname())
            sock.shutdown(socket.SHUT_WR)
            return server, sock, state

        half_close()
        server, sock, state = half_close()
        server.accept()[0].close()
        self.assertEqual(b"", sock.recv(1))
        ports.release(sock, state, "finished", "project", "guest")

        self.assertFalse(ports.has_room(state.backend, "project", "guest"))
        half_close()  # Linux still picks the port for a third backend.
        loop.now += time_wait.SECONDS
        ports.expire()
        self.assertTrue(ports.has_room(state.backend, "project", "guest"))

    def test_a_port_is_reserved_only_while_its_worker_lives(self):
        remote = self.useFixture(remote_backends.RemoteBackends())
        loop = EventLoop()
        self.addCleanup(loop.close)
        table = time_wait.new_port_table()
        killed, other = (time_wait.TimeWait(loop, 1, table) for _ in range(2))
        backend = remote.listen().getsockname()
        sock = socket.create_connection(backend, 20)
        self.addCleanup(sock.close)
        port = killed.prepare(sock, backend).port

        for _ in range(600):
            loop.now += 1
            killed.expire()
            self.assertEqual(0, other.prepare(sock, backend).port)
        loop.now += 4 * time_wait.SECONDS
        self.assertEqual(port, other.prepare(sock, backend).port)
