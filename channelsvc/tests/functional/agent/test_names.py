"""Backends' names, through the C library and a name server."""

import socket
import socketserver
import struct
import threading

from channelsvc.agent.backends.resolver import Resolver
from channelsvc.tests import base, daemon

NAME = "db.example.test"
ADDRESS = ("192.0.2.1",)
SERVFAIL, NXDOMAIN, REFUSED = 2, 3, 5
A, CNAME = 1, 5


def record(kind, data):
    return struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data


class NameServer(socketserver.BaseRequestHandler):
    def handle(self):
        query, sock = self.request
        code, records = self.server.reply
        question = query[12 : query.index(0, 12) + 5]
        if question[-3] != A:
            records = []
        header = struct.pack("!5H", 0x8180 | code, 1, len(records), 0, 0)
        sock.sendto(
            query[:2] + header + question + b"".join(records),
            self.client_address,
        )


class NameTest(base.SealedTestCase):
    """With ``hosts: dns files``, every failure of DNS ends as EAI_NONAME."""

    def setUp(self):
        super().setUp()
        for path, text in (
            ("/etc/nsswitch.conf", "hosts: dns files\n"),
            ("/etc/resolv.conf", "nameserver 127.0.0.1\nsearch test\n"),
        ):
            daemon.run("mount", "--bind", self.write_file(text), path)
            self.addCleanup(daemon.run, "umount", path)
        self.server = socketserver.UDPServer(("127.0.0.1", 53), NameServer)
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        self.addCleanup(self.stop_server)
        self.resolver = Resolver(0, lambda _: None)
        self.resolver.want("c1", [NAME])

    def stop_server(self):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, code=0, *records):
        self.server.reply = code, records
        before = set(threading.enumerate())
        self.resolver.task.trigger()
        self.resolver.task.run_if_due()
        for thread in set(threading.enumerate()) - before:
            thread.join()
        return self.resolver.answer(NAME)

    def learn(self):
        found = self.answer(0, record(A, socket.inet_aton(*ADDRESS)))
        self.assertEqual(ADDRESS, found)

    def test_an_address_outlasts_an_outage(self):
        self.learn()
        self.assertEqual(ADDRESS, self.answer(SERVFAIL))
        self.assertEqual(ADDRESS, self.answer(REFUSED))
        self.stop_server()
        self.assertEqual(ADDRESS, self.answer())

    def test_an_address_that_dns_denies_is_dropped(self):
        for reply in [NXDOMAIN], [0], [0, record(CNAME, b"\x03new\0")]:
            self.learn()
            self.assertEqual((), self.answer(*reply))
