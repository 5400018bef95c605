"""Choosing a backend, retrying, and health checks."""

import collections
import socket

from channelsvc.host import proxy_v2
from channelsvc.relay.api import messages
from channelsvc.relay.api.messages import Backend, HealthCheck
from channelsvc.relay.worker.upstream import pool as backends
from channelsvc.tests import base
from channelsvc.tests.unit.relay import rig


class PoolTest(base.TestCase):
    def choices(self, members, balance, port=1):
        pool = backends.BackendPool()
        pool.configure(messages.Channel("c", "tcp", (), members, balance))
        return [
            pool.order(f"guest{n}", ("tcp", port), 0)[0].backend.address
            for n in range(1200)
        ]

    def test_weights_hold_and_a_backup_waits(self):
        members = (
            Backend("a", weight=3),
            Backend("b"),
            Backend("c", 1, 9, True),
        )
        self.assertEqual(
            ["a", "a", "b", "a"] * 300, self.choices(members, "round_robin")
        )
        shares = collections.Counter(self.choices(members, "source"))
        self.assertEqual({"a", "b"}, set(shares))
        self.assertAlmostEqual(900, shares["a"], delta=50)

    def test_source_holds_across_ports_and_moves_few_guests(self):
        members = (Backend("a"), Backend("b"), Backend("c"))
        before = self.choices(members, "source")
        self.assertEqual(before, self.choices(members[::-1], "source", port=2))
        after = self.choices(members[:2], "source")
        moved = {b for b, a in zip(before, after, strict=True) if a != b}
        self.assertEqual({"c"}, moved)


class RetryTest(rig.RigTestCase):
    def healthy(self):
        return [each.healthy for each in self.rig.shard.counters().backends]

    def full_server(self):
        """Return a server whose backlog is full, so that it drops SYNs."""
        server = self.rig.server(listen=False)
        server.listen(0)
        self.rig.own(socket.create_connection(server.getsockname()))
        return server

    def test_a_backup_serves_until_the_primary_is_back(self):
        primary = self.rig.server(listen=False)
        self.rig.configure(
            backends=(
                rig.backend(primary),
                rig.backend(self.server, backup=True),
            )
        )
        self.assert_passes(*self.connect())
        self.assertEqual([False, True], self.healthy())
        primary.listen()
        self.rig.wait(backends.AVOID_SECONDS)
        self.server = primary
        self.assert_passes(*self.connect())
        self.assertEqual([True, True], self.healthy())

    def test_a_silent_backend_is_given_up_even_across_an_upgrade(self):
        silent = rig.backend(self.full_server())
        self.rig.configure(
            backends=(silent, rig.backend(self.server, backup=True))
        )
        guest = self.rig.dial(self.port)
        guest.send(b"early")
        self.assert_quiet(self.server)
        self.rig.upgrade()
        self.rig.wait(9)
        backend = self.rig.accept(self.server)
        self.assertEqual(b"early", self.rig.receive(backend))

    def test_with_no_backend_the_guest_is_reset(self):
        self.server.close()
        self.assert_reset(self.rig.dial(self.port))
        self.rig.configure(backends=())
        self.assert_reset(self.rig.dial(self.port))
        self.assertEqual({"backend_unreachable": 2}, self.rig.usage.ended)

    def test_a_backend_with_no_port_gets_the_one_dialled(self):
        self.server = self.rig.server(address=("127.0.0.2", self.port))
        self.rig.configure(backends=(Backend("127.0.0.2"),))
        self.assert_passes(*self.connect())

    def test_a_tcp_check_finds_a_dead_backend_and_its_return(self):
        server = self.rig.server(listen=False)
        self.rig.configure(
            backends=(rig.backend(server),),
            health_check=HealthCheck("tcp", interval=2),
        )
        self.rig.wait(4)
        self.assertEqual([False], self.healthy())
        self.rig.upgrade()
        self.assertEqual([False], self.healthy())
        server.listen()
        self.rig.wait(3)
        self.assertEqual([True], self.healthy())

    def test_an_http_check_reads_the_status(self):
        self.rig.configure(
            health_check=HealthCheck("http", "/é \n?a=%20", 2),
            proxy_protocol=True,
        )
        for status, detail in [
            (b"HTTP/1.1 503 No", ""),  # One failure is forgiven.
            (b"HTTP/1.1 503 No", "health check: HTTP status 503"),
            (b"SSH-2.0-OpenSSH", "health check: the answer is not HTTP"),
            (b"HTTP/1.0 204 Ok", ""),
        ]:
            due = self.rig.now + 3
            while not rig.readable(self.server):
                self.assertLess(self.rig.now, due, "no probe came")
                self.rig.wait(0.1)
            probe = self.rig.accept(self.server)
            request = self.rig.receive(probe)
            self.assertTrue(
                request.startswith(
                    proxy_v2.LOCAL + b"GET /%C3%A9%20%0A?a=%20 "
                )
            )
            probe.send(status)
            self.assertEqual(b"", self.rig.receive(probe))
            (health,) = self.rig.shard.counters().backends
            self.assertEqual(detail, health.detail)

    def test_an_http_check_sends_the_backends_name(self):
        check = HealthCheck("http", interval=2, hosts=("a.example\n",))
        self.rig.configure(health_check=check)
        due = self.rig.now + 3
        while not rig.readable(self.server):
            self.assertLess(self.rig.now, due, "no probe came")
            self.rig.wait(0.1)
        request = self.rig.receive(self.rig.accept(self.server))
        port = self.server.getsockname()[1]
        self.assertIn(b"\r\nHost: a.example%%0A:%d\r\n" % port, request)

    def test_checks_stop_with_the_last_binding(self):
        self.rig.configure(health_check=HealthCheck("tcp", interval=1))
        self.rig.shard.apply(
            messages.RelayUpdate(removed_bindings=("binding",))
        )
        self.rig.wait(5)
        self.assert_quiet(self.server)
