"""Carrying bytes, TLS, bounds on clients, and stopping."""

from concurrent import futures
import contextlib
import os
import pathlib
import socket
import ssl
import struct

from channelsvc.sandbox import waiting
from channelsvc.tests import certificates
from channelsvc.tests.unit.proxy import base
from channelsvc.tests.unit.proxy.base import PORT


class StreamTest(base.ProxyTestCase):
    def start_with_tls(self):
        self.authority = certificates.Authority()
        identity = self.authority.issue("proxy")
        self.pem = self.write_file(identity.certificate + identity.key)
        self.start(cert_file=self.pem)

    def secured(self):
        context = ssl.create_default_context(cadata=self.authority.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        sock = context.wrap_socket(
            self.open(), server_hostname="proxy", suppress_ragged_eofs=False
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
        sock = self.open()
        sock.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000)
        self.assertStartsWith(base.read_all(sock), b"HTTP/1.1 431 ")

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
