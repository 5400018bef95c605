"""A guest that has gone frees its backend, and no byte is lost or added."""

import contextlib
import ipaddress
import math
import os
import select
import socket
import threading

from channelsvc.agent.haproxy import abandoned, master
from channelsvc.agent.sites import tcp_sockets
from channelsvc.relay.api import messages, socket_options
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, end_to_end, remote_backends
from channelsvc.tests.functional.haproxy import base, peers

HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
UPGRADE = "Connection: upgrade", "Upgrade: websocket"
KEY = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="
ACCEPT = "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo="


class LongPollTestCase(end_to_end.EndToEndTestCase):
    def start_backend(self, machine, address):
        self.freed, self.received = [], {}
        self.release = threading.Event()
        self.addCleanup(self.release.set)
        with machine.entered():
            self.server = peers.Backend("a", self.behave, address, 0, None)
        self.addCleanup(self.server.stop)
        self.server.socket.setsockopt(
            socket.SOL_SOCKET, socket.SO_RCVBUF, 16384
        )

    def behave(self, message, reader, writer):
        path = message.target
        if path in ("/watch", "/pause"):
            writer.write(HEAD + b"sl")
        elif path.startswith("/socket"):
            peers.answer(writer, b"", *UPGRADE, ACCEPT, status="101 Switching")
        elif path == "/chat":
            peers.answer(writer, b"", *UPGRADE, ACCEPT, status="101 Switching")
            self.received[path] = reader.read()
            return
        elif path == "/continue":
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if path == "/":
            peers.answer(writer, b"fast")
        elif path in ("/poll", "/watch"):
            with contextlib.suppress(ConnectionResetError):
                reader.read()
            self.freed.append(path)
        elif path in ("/slow", "/pause"):
            self.release.wait(60)
            writer.write(b"ow" if path == "/pause" else HEAD + b"slow")
        else:
            self.release.wait(60)
            size, data = int((message.get("content-length") or [-1])[0]), b""
            with contextlib.suppress(ConnectionResetError):
                while len(data) != size and (piece := reader.read1()):
                    data += piece
            self.received[path] = data

    def guest(self, reused=False):
        guest = peers.Guest(self.connect(self.alice, 8082))
        self.addCleanup(guest.close)
        # Once closed, its kernel forgets it after a second, not a minute.
        guest.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)
        if reused:
            self.assertEqual(b"fast", guest.ask().body)
        return guest

    def send(self, *arguments, guest=None, **options):
        """Return a guest once the backend has the head of its request."""
        guest, before = guest or self.guest(), len(self.server.seen)
        guest.send(peers.request(*arguments, **options))
        waiting.until(lambda: self.server.seen[before:], "the request")
        return guest

    def await_freed(self, count):
        waiting.until(lambda: len(self.freed) == count, "the backend's end")


class PortBackendTest(LongPollTestCase):
    """Bob's VM is the backend, so HAProxy has no TCP socket to it."""

    def test_only_the_request_of_a_guest_that_has_gone_ends(self):
        self.start_backend(self.bob, self.bob.address)
        port = self.server.address["port"]
        channel = {
            "name": "shop",
            "project_id": "bob",
            "visibility": "public",
            "protocol": "http",
            "ports": [8082],
            "backends": [{"port_id": self.bob.port_id, "port": port}],
        }
        made = self.service.call("POST", "/channels", "1.1", channel=channel)
        wanted = {
            "channel_id": made["channel"]["id"],
            "network_id": self.blue.id,
        }
        self.service.call("POST", "/bindings", "1.1", binding=wanted)
        waiting.until(lambda: self.guest().ask().status == 200, "the channel")

        patient = self.send("/slow")
        patient.socket.shutdown(socket.SHUT_WR)
        data = os.urandom(300_000)
        self.send("/upload", method="POST", body=data).close()
        self.send("/poll").close()
        self.send("/poll", guest=self.guest(reused=True)).close()
        self.await_freed(2)

        self.release.set()
        self.assertEqual(b"slow", patient.read().body)
        waiting.until(lambda: self.received, "the backend to read")
        self.assertEqual({"/upload": data}, self.received)


class LongPollTest(LongPollTestCase):
    def setUp(self):
        super().setUp()
        remote = self.useFixture(remote_backends.RemoteBackends())
        self.start_backend(remote.machine, remote_backends.ADDRESS)
        self.web = self.channel(
            "http",
            8082,
            self.server,
            backends=[self.server.address],
            http={"websocket": True},
            limits={"connections_per_guest": 8},
        )
        self.bind(self.web, self.blue)

    def test_guests_that_give_up_and_guests_that_half_close(self):
        # One request stays in an old worker, and one passes through it.
        old, kept = self.send("/poll"), self.guest(reused=True)
        [path] = self.service.directory.rglob(master.SOCKET)
        haproxy = master.Master(str(path.parent))
        self.bind(self.web_channel(8083), self.red)
        self.assertNotEqual((), haproxy.processes().old_workers)

        patient = [
            self.send("/slow"),
            self.send("/slow", guest=self.guest(reused=True)),
            self.send("/pause"),
        ]
        for guest in patient:
            guest.socket.shutdown(socket.SHUT_WR)
        watching, resetting = self.send("/watch"), self.send("/poll")
        self.assertEqual(200, watching.read(head_only=True).status)
        self.assertEqual(b"sl", watching.stream.read(2))
        resetting.socket.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, socket_options.CLOSE_RESETS
        )
        self.send("/poll", guest=kept)
        posting = self.send("/poll", method="POST", body=b"{}")
        self.assertEqual(503, self.get(self.alice)[0])
        for guest in old, kept, watching, resetting, posting:
            guest.close()
        self.await_freed(5)

        def allowance_is_back():
            with contextlib.ExitStack() as stack:
                guests = [self.guest() for _ in range(5)]
                for guest in guests:
                    stack.callback(guest.close)
                return all(guest.ask().status == 200 for guest in guests)

        waiting.until(allowance_is_back, "the guest's allowance")
        self.release.set()
        for guest in patient:
            response = guest.read()
            self.assertEqual("HTTP/1.1 200 OK", response.line)
            self.assertEqual(b"slow", response.body)
            self.assertIsNone(guest.read())

    def test_neither_a_reused_connection_nor_a_large_request_lingers(self):
        reused = self.guest(reused=True)
        # Keep-alives would draw no reset for longer than this test waits.
        reused.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 120)
        self.send("/poll", guest=reused).close()
        self.send("/poll", method="POST", body=bytes(300_000)).close()
        self.await_freed(2)

    def test_a_websocket_that_the_guest_closes_first_keeps_no_port(self):
        for _ in range(3):
            guest = self.send("/chat", *UPGRADE, KEY)
            self.assertEqual(101, guest.read().status)
            guest.send(b"last frame")
            guest.socket.shutdown(socket.SHUT_WR)
            self.assertEqual(b"", guest.stream.read())
            self.assertEqual(b"last frame", self.received.pop("/chat"))
        backend = f"{remote_backends.ADDRESS}:{self.server.address['port']}"
        listing = "ss", "-Htan", "dst", backend
        try:
            waiting.until(lambda: not daemon.run(*listing), "the ports")
        except TimeoutError:
            self.fail(f"These ports are kept:\n{daemon.run(*listing, '-op')}")

    def test_no_byte_is_lost_or_added_after_a_fin(self):
        data = os.urandom(100_000)
        self.send("/upload", method="POST", body=data).close()
        expecting = self.send(
            "/continue", "Expect: 100-continue", "Content-Length: 20"
        )
        self.assertEqual(100, expecting.read().status)
        silent = self.send("/socket/silent", *UPGRADE, KEY)
        talking = self.send("/socket/talking", *UPGRADE, KEY)
        for guest in silent, talking:
            self.assertEqual(101, guest.read().status)
        talking.send(data)
        talking.close()
        splicing = self.send("/slow")
        for guest in expecting, silent, splicing:
            guest.socket.shutdown(socket.SHUT_WR)
        # By the time that this is ended, the agent has seen the others.
        self.send("/poll").close()
        self.await_freed(1)

        self.release.set()
        waiting.until(lambda: len(self.received) == 4, "the backend to read")
        self.assertEqual(
            {
                "/upload": data,
                "/continue": b"",
                "/socket/silent": b"",
                "/socket/talking": data,
            },
            self.received,
        )
        reader, writer = os.pipe()
        with open(reader, "rb") as pipe:
            with open(writer, "wb"):
                sock = splicing.socket
                while select.select([sock], [], [], 30)[0]:
                    if not os.splice(sock.fileno(), writer, 4096):
                        break
            self.assertEqual(HEAD.lower() + b"slow", pipe.read().lower())


class EndingTest(base.HAProxyTestCase):
    """The agent's part, with the test in the relay's place."""

    def setUp(self):
        super().setUp()
        self.start(max_descriptors=1024)
        self.release, self.replies = threading.Event(), []
        self.addCleanup(self.release.set)
        self.body = None
        self.server = self.serve_one(self.behave)
        self.requests = abandoned.AbandonedRequests(
            self.haproxy.directory, self.haproxy.excuse, self.replies.append
        )

    def behave(self, message, reader, writer):
        if message.get("x-begin"):
            writer.write(HEAD + b"sl")
        elif message.get("x-late"):
            self.release.wait(60)
            self.body = reader.read(int(message.get("content-length")[0]))

    def report(self, *names):
        self.requests.add(messages.Abandoned(names))
        self.requests.task.run_if_due()

    def poll(self, name, *headers, body=b""):
        guest, before = self.guest(connection=name), len(self.server.seen)
        guest.send(peers.request("/", *headers, body=body))
        waiting.until(lambda: self.server.seen[before:], "the request")
        return guest

    def test_only_whole_named_requests_end_and_no_backend_is_blamed(self):
        gone = self.poll("gone")
        self.poll("other")
        self.poll("partial", "Content-Length: 5")
        begun = self.poll("begun", "X-Begin: 1")
        self.assertEqual(200, begun.read(head_only=True).status)
        self.report("gone", "partial", "begun", "unknown")
        self.assertEqual(502, gone.read().status)
        self.assertEqual(b"sl", begun.stream.read())
        counted = self.counted()
        self.assertEqual(2, counted.active_requests)
        self.assertEqual({}, counted.backend_errors)
        self.assertEqual(-math.inf, counted.observations[0][0].unanswered_at)

    def test_a_backend_that_reads_late_still_gets_the_whole_request(self):
        data = os.urandom(20_000)
        guest = self.poll("gone", "X-Late: 1", body=data)

        def ended():
            self.report("gone")
            return not self.counted().active_requests

        waiting.until(ended, "the request's end")
        self.assertEqual(502, guest.read().status)
        self.release.set()
        self.assertEqual(data, waiting.until(lambda: self.body, "the body"))

    def test_a_neighbour_that_takes_a_streams_place_is_not_ended(self):
        """The stream ends by itself after the agent's last look at it."""
        gone, neighbours = self.poll("gone"), []

        def replace_it(worker, channel, server, errors):
            self.master.ask(
                worker, f"shutdown sessions server channel-{channel}/{server}"
            )
            gone.read()
            neighbours.extend(self.poll(f"other{n}") for n in range(5))

        self.requests = abandoned.AbandonedRequests(
            self.haproxy.directory, replace_it, self.replies.append
        )
        self.report("gone")
        self.assertEqual(5, len(neighbours))
        self.assertEqual(5, self.counted().active_requests)

    def test_a_later_socket_on_the_same_ports_is_not_destroyed(self):
        for host in "127.0.0.1", "::1":
            address = ipaddress.ip_address(host)
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            server = socket.create_server((host, 7001), family=family)
            self.addCleanup(server.close)
            table, found = self.enterContext(tcp_sockets.Table()), []
            for _ in range(2):
                with socket.create_connection(
                    (host, 7001), 20, (host, 7002)
                ) as client:
                    found.append(table.find((address, 7002), (address, 7001)))
                    for stale in found[:-1]:
                        table.destroy(stale)
                    client.send(b"still open")
                    table.destroy(found[-1])
                    self.assertRaises(ConnectionAbortedError, client.recv, 1)

    def test_only_a_request_with_no_answer_yet_is_confirmed(self):
        self.poll("waiting")
        begun = self.poll("begun", "X-Begin: 1")
        self.assertEqual(200, begun.read(head_only=True).status)
        asked = {"waiting": 7, "begun": 8, "unknown": 9}
        self.requests.add(messages.HalfClosed(asked))
        self.requests.task.run_if_due()
        self.assertEqual([messages.Unanswered({"waiting": 7})], self.replies)
        self.assertEqual(2, self.counted().active_requests)

    def test_requests_are_found_in_a_table_that_has_filled(self):
        first = self.poll("first")
        for number in range(600):
            self.ask(action="deny", connection=str(number))
        last = self.poll("last")
        self.report("first", "last")
        self.assertEqual((502, 502), (first.read().status, last.read().status))

    def test_a_flood_of_reports_is_taken_in_paced_batches(self):
        last = self.poll("last")
        self.report(*map(str, range(60)), "last")
        self.assertEqual(1, self.counted().active_requests)
        waiting.until(self.requests.task.run_if_due, "the next batch")
        self.assertEqual(502, last.read().status)
