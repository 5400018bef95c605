"""Why the relay does not pass HAProxy a guest's socket and keep a copy.

This tests HAProxy itself. If it fails with a new release, then the reason in
``doc/source/contributor/haproxy.rst`` may no longer hold.
"""

import contextlib
import os
import pathlib
import re
import socket
import subprocess

from channelsvc.sandbox import waiting
from channelsvc.tests import base
from channelsvc.tests.functional.haproxy import peers

CONFIG = """\
global
    nbthread 1
    maxconn 100
frontend guests
    mode http
    timeout client 1h
    bind sockpair@{descriptor} proto h1
    http-request return status 200 content-type text/plain string ok
"""


def version():
    text = subprocess.check_output(["haproxy", "-v"], text=True)
    return tuple(map(int, re.search(r"version (\d+)\.(\d+)", text).groups()))


def is_served(guest):
    with contextlib.suppress(ConnectionError):
        return guest.ask() is not None
    return False


class PassedSocketTest(base.SealedTestCase):
    def setUp(self):
        super().setUp()
        self.slot, theirs = socket.socketpair()
        self.addCleanup(self.slot.close)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(self.listener.close)
        path = pathlib.Path(self.temp_dir(), "haproxy.cfg")
        with theirs:
            path.write_text(CONFIG.format(descriptor=theirs.fileno()))
            haproxy = subprocess.Popen(
                ["haproxy", "-q", "-db", "-f", path],
                pass_fds=[theirs.fileno()],
            )
        self.addCleanup(haproxy.wait)
        self.addCleanup(haproxy.kill)
        self.proc = pathlib.Path(f"/proc/{haproxy.pid}")

    def connect(self):
        """Pass HAProxy a new connection; return its guest and our copy."""
        address = self.listener.getsockname()
        guest = peers.Guest(socket.create_connection(address, 60))
        self.addCleanup(guest.close)
        copy, _ = self.listener.accept()
        self.addCleanup(copy.close)
        socket.send_fds(self.slot, [b"\0"], [copy.fileno()])
        return guest, copy

    def holds(self, inode):
        links = map(os.readlink, (self.proc / "fd").iterdir())
        return f"socket:[{inode}]" in links

    def polls(self, inode):
        return any(
            re.search(rf"(?m)^tfd:.* ino:{inode:x} ", each.read_text())
            for each in (self.proc / "fdinfo").iterdir()
        )

    def test_a_copy_keeps_a_closed_socket_in_haproxys_epoll_set(self):
        first, copy = self.connect()
        inode = os.fstat(copy.fileno()).st_ino
        self.assertTrue(is_served(first))
        waiting.until(lambda: self.polls(inode), "HAProxy to poll the socket")

        first.close()
        waiting.until(lambda: not self.holds(inode), "HAProxy to close it")
        waiting.until(lambda: self.polls(inode), "the entry to remain")

        # It takes the first one's number, and before 3.2 its FIN too.
        neighbour, its_copy = self.connect()
        its_copy.close()
        if version() < (3, 2):
            waiting.until(lambda: not is_served(neighbour), "it to be cut off")
        else:
            self.assertTrue(all(is_served(neighbour) for _ in range(10)))

        copy.close()
        waiting.until(lambda: not self.polls(inode), "the entry to go")
        later, its_copy = self.connect()
        its_copy.close()
        self.assertTrue(all(is_served(later) for _ in range(10)))
