"""Carrying bytes, TLS, bounds on clients, and stopping."""

import asyncio
from concurrent import futures
import contextlib
import itertools
import json
import os
import pathlib
import socket
import ssl
import struct

import h11

from channelsvc.host import proxy_v2
from channelsvc.proxy import admission, peer
from channelsvc.sandbox import waiting
from channelsvc.tests import certificates
from channelsvc.tests.unit.proxy import base
from channelsvc.tests.unit.proxy.base import PORT


class StreamTest(base.ProxyTestCase):
    def start_with_tls(self, **options):
        self.authority = certificates.Authority()
        identity = self.authority.issue("proxy")
        self.pem = self.write_file(identity.certificate + identity.key)
        self.start(cert_file=self.pem, **options)

    def secured(self, sock=None):
        context = ssl.create_default_context(cadata=self.authority.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        sock = context.wrap_socket(
            sock or self.open(),
            server_hostname="proxy",
            suppress_ragged_eofs=False,
        )
        self.addCleanup(sock.close)
        return sock

    def check_bulk_and_half_close(self, sock):
        data = os.urandom(8 * 2**20)
        self.host.guest = lambda guest: guest.sendall(base.read_all(guest))
        self.connect(sock=sock, more="early")
        sock.sendall(data)
        socket.socket.shutdown(sock, socket.SHUT_WR)
        self.assertTrue(base.read_all(sock) == b"early" + data)

    def test_early_bytes_bulk_and_a_half_close_pass(self):
        self.start()
        self.check_bulk_and_half_close(self.open())

    def test_they_pass_over_tls_too(self):
        self.start_with_tls()
        self.check_bulk_and_half_close(self.secured())

    def test_close_notify_alone_ends_the_clients_direction(self):
        self.start_with_tls()
        self.connect(sock=self.secured()).unwrap()
        self.assertEqual("finished", self.records(1)[0]["reason"])

    def test_with_a_certificate_nothing_is_served_in_the_clear(self):
        self.start_with_tls()
        with contextlib.suppress(ConnectionResetError):
            self.assertNotIn(b"HTTP", base.read_all(self.ask()))
        self.assertEqual([], self.host.tickets)

    def test_a_renewed_certificate_applies_without_a_restart(self):
        self.start_with_tls()
        self.authority = certificates.Authority(name="next")
        identity = self.authority.issue("proxy")
        pathlib.Path(self.pem).write_text(identity.certificate + identity.key)
        waiting.until(self.secured, "the new certificate")

    def test_a_file_that_is_no_certificate_stops_the_start(self):
        error = self.assertRaises(
            ValueError, self.start, cert_file=self.write_file("text")
        )
        self.assertIn("[proxy] cert_file", str(error))

    def test_only_a_listed_balancer_says_who_calls(self):
        self.start_with_tls(load_balancers=["127.0.0.2/31"])
        for count, source in enumerate(["192.0.2.7", "2001:db8::7"], 1):
            sock = self.secured(self.through_balancer(source))
            self.connect(sock=sock).unwrap()
            record = self.records(count)[-1]
            self.assertEqual(
                (source, 4321), (record["source"], record["source_port"])
            )
        check = self.open(base.BALANCER)
        check.sendall(proxy_v2.LOCAL)
        self.connect(sock=self.secured(check))
        self.connect(sock=self.secured())
        self.assertEqual(
            ["192.0.2.7", "2001:db8::7", base.BALANCER, "127.0.0.1"],
            [caller[2] for _, caller in self.host.tickets],
        )
        unlisted = self.through_balancer("192.0.2.7", "127.0.0.1")
        self.assertRaises(OSError, self.secured, unlisted)
        self.assertRaises(OSError, self.secured, self.open(base.BALANCER))
        self.assertEqual(
            1, self.metric("dropped_clients_total", reason="no_proxy_header")
        )
        error = self.assertRaises(ValueError, self.start, load_balancers=["x"])
        self.assertIn("[proxy] load_balancers", str(error))

    def test_a_guests_reset_reaches_the_client(self):
        self.start()

        def guest(sock):
            sock.recv(1)
            linger = struct.pack("ii", 1, 0)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

        self.host.guest = guest
        sock = self.connect()
        sock.sendall(b"x")
        self.assertRaises(ConnectionResetError, sock.recv, 1)
        self.assertEqual("guest_reset", self.records(1)[0]["reason"])


class BoundsTest(base.ProxyTestCase):
    def test_slow_and_silent_clients_are_closed(self):
        self.start(request_timeout=0.2)
        silent, slow = self.open(), self.open()
        slow.sendall(b"CONNECT ")
        self.assertEqual(b"", base.read_all(silent))
        self.assertStartsWith(base.read_all(slow), b"HTTP/1.1 408 ")

    def test_endless_headers_are_refused(self):
        self.start()
        for headers in (
            b"X: " + b"x" * 100_000,
            b"X: " + b"x" * 40_000 + b"\r\n\r\n",
            b"a:\n" * 101 + b"\n",
            b"a:\n" + b" folded\n" * 100 + b"\n",
        ):
            sock = self.open()
            sock.sendall(b"GET / HTTP/1.1\r\n" + headers)
            self.assertStartsWith(base.read_all(sock), b"HTTP/1.1 431 ")

    def test_few_peers_are_parsed_in_one_turn_of_the_loop(self):
        """Open streams are served between the turns."""
        events, counts = [], [0]

        async def parse(turns):
            near, far = socket.socketpair()
            with near, far:
                far.sendall(
                    b"PUT / HTTP/1.1\r\nHost:\r\nTransfer-Encoding: chunked"
                    b"\r\n\r\n" + b"1\r\nx\r\n" * 20
                )
                client = peer.Peer(near, h11.SERVER, turns)
                for _ in range(21):
                    events.append(await client.receive())

        async def count():
            turns = peer.Turns()
            everyone = asyncio.gather(*(parse(turns) for _ in range(50)))
            while not everyone.done():
                await asyncio.sleep(0)
                counts.append(len(events))

        asyncio.run(count())
        self.assertEqual(50 * 21, len(events))
        most = max(b - a for a, b in itertools.pairwise(counts))
        self.assertLessEqual(most, 8)

    def test_an_ipv6_network_is_one_source_and_ipv4_addresses_are_not(self):
        for first, second, same in (
            ("2001:db8::1", "2001:db8::ffff:0:0:2", True),
            ("2001:db8::1", "2001:db8:0:1::1", False),
            ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
            ("::ffff:192.0.2.1", "192.0.2.1", True),
        ):
            groups = {admission.source_group(x) for x in (first, second)}
            self.assertEqual(same, len(groups) == 1, groups)

    def test_silent_clients_starve_nobody(self):
        self.start(max_connections=8, request_timeout=600)
        held, slow = self.connect(), self.open()
        flood = [self.open("127.0.0.2") for _ in range(40)]
        self.assertEqual(b"", flood[20].recv(1))
        self.assert_echoes(self.connect(sock=slow))
        self.assert_echoes(self.connect(sock=self.open("127.0.0.2")))
        self.assert_echoes(held)

    def test_one_user_cannot_take_every_connection(self):
        self.start(max_connections=6)
        held = [self.connect() for _ in range(3)]
        self.assert_status(429)
        self.connect(f"{self.other}:{PORT}", "Bearer bob")
        for sock in held:
            sock.close()
        self.records(4)
        self.connect()

    def test_one_project_cannot_take_every_connection(self):
        users = [f"alice{number}" for number in range(4)]
        member = {"project_id": "alice", "roles": ["member"]}
        tokens = {x: member | {"user_id": x} for x in users}
        tokens["bob"] = member | {"user_id": "bob", "project_id": "bob"}
        path = self.write_file(json.dumps({"tokens": tokens}))
        self.api.conf.set_override("token_file", path, "api")
        for options, allowed in (
            ({"max_connections": 8}, [0, 0, 0, 0, 1, 1]),
            ({"max_connections_per_project": 2}, [0, 1]),
        ):
            self.start(**options)
            for number in allowed:
                self.connect(credential=f"Bearer {users[number]}")
            answer = self.refusal(credential="Bearer alice3")
            self.assertIn("max_connections_per_project", answer)
            self.connect(f"{self.other}:{PORT}", "Bearer bob")

    def test_one_projects_guests_cannot_take_all_of_a_users_connections(self):
        node = self.inbound("node", 9200, "owner")
        self.bind(node, self.blue)
        self.bind(node, self.red, "bob")
        self.start(max_connections_per_user=4)
        stalling = f"{self.vm}:9200", "Bearer admin"
        held = [self.connect(*stalling) for _ in range(2)]
        self.assertIn("that project's guests", self.refusal(*stalling))
        self.assertEqual(2, len(self.host.tickets))
        for sock in *held, self.connect(f"{self.other}:9200", "Bearer admin"):
            sock.close()
        self.records(4)
        for _ in range(2):
            self.connect(*stalling)
        for _ in range(4):
            self.connect()  # A user's own project may have them all.

    def test_a_projects_rate(self):
        self.start(connections_per_second_per_project=1)
        waiting.until(lambda: b" 429 " in base.read_until(self.ask()), "429")
        self.connect(f"{self.other}:{PORT}", "Bearer bob")

    def test_a_users_own_limits(self):
        self.start(max_connections_per_user=1)
        self.connect()
        self.assertIn("max_connections_per_user", self.refusal())
        self.start(connections_per_second_per_user=1)
        waiting.until(lambda: b" 429 " in base.read_until(self.ask()), "429")
        self.connect(f"{self.other}:{PORT}", "Bearer bob")

    def test_a_client_that_never_reads_is_reset_at_the_memory_ceiling(self):
        self.start(max_buffer_mib=1)
        held = self.connect()
        self.assert_echoes(held)
        self.host.guest = lambda sock: sock.sendall(bytes(64 * 2**20))
        self.connect()
        self.assertEqual("memory_ceiling", self.records(1)[0]["reason"])
        self.assert_echoes(held)

    def test_stopping_lets_open_connections_finish(self):
        self.start(drain_timeout=600)
        idle, held = self.open(), self.connect()
        with futures.ThreadPoolExecutor() as pool, held:
            stopped = pool.submit(self.proxy.stop)
            self.assertEqual(b"", idle.recv(1))
            self.assertRaises(ConnectionRefusedError, self.open)
            self.assert_echoes(held)
            self.assertFalse(stopped.done())
        self.assertEqual("finished", self.records(1)[0]["reason"])

    def test_what_outlasts_the_drain_is_reset_and_recorded(self):
        self.start()
        held = self.connect()
        self.proxy.stop()
        self.assertRaises(ConnectionResetError, held.recv, 1)
        self.assertEqual("proxy_stopped", self.records(1)[0]["reason"])
