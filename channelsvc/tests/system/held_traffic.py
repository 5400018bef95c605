"""A guest's traffic that must not notice an upgrade."""

from concurrent import futures
import json
import queue
import socket
import socketserver
import threading
import time

import fixtures

from channelsvc.sandbox import backends, topology
from channelsvc.tests import daemon
from channelsvc.tests.system import traffic

_DOWNLOAD_PORT = 8090
_LONGEST = 1800


class _Download(socketserver.StreamRequestHandler):
    """Answers with a body that grows as the test gives it lines."""

    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        for line in iter(self.server.lines.get, None):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))


def _echo(connection, stream, text):
    connection.sendall(f"{text}\n".encode())
    answer = json.loads(stream.readline())
    assert answer["said"] == text, answer
    return answer


class HeldTraffic(fixtures.Fixture):
    """An HTTP download, a TCP connection and a UDP flow, all kept open.

    Meanwhile a thread talks on the connection and makes new HTTP requests,
    and no line or request may fail.
    """

    def __init__(self, host, servers, network):
        super().__init__()
        self._host, self._servers, self._network = host, servers, network
        self._guest = network.guests[0]

    def _setUp(self):
        self._offer()
        guest = self._guest
        http = guest.http(_DOWNLOAD_PORT, timeout=daemon.PATIENCE)
        self.addCleanup(http.close)
        http.request("GET", "/")
        self._download = http.getresponse()
        self._tcp = self._dial("tcp", socket.SOCK_STREAM)
        self._udp = self._dial("udp", socket.SOCK_DGRAM)
        self._rounds = 0
        self._stopping = threading.Event()
        pool = futures.ThreadPoolExecutor(1)
        self.addCleanup(pool.shutdown)
        self.addCleanup(self._stopping.set)
        self._talker = pool.submit(self._talk)
        self.check()

    def _offer(self):
        def offer(protocol, *port, **fields):
            return self._servers.offer(
                self._host, self._network, protocol, *port, **fields
            )

        with topology.Namespace("backends").entered():
            server = backends.Backend("", _Download, traffic.BACKEND_ADDRESS)
        self.addCleanup(server.stop)
        self._lines = server.lines = queue.Queue()
        self.addCleanup(self._lines.put, None)
        backend = {"host": traffic.BACKEND_ADDRESS, "port": server.port}
        offer("http", _DOWNLOAD_PORT, backends=[backend], idle_timeout=0)
        offer("http")
        offer("tcp")
        self._udp_channel = offer("udp", idle_timeout=0)["channel_id"]

    def _dial(self, protocol, kind):
        connection = self._guest.connect(
            traffic.PORTS[protocol], kind=kind, timeout=daemon.PATIENCE
        )
        self.addCleanup(connection.close)
        stream = connection.makefile("rb")
        self.addCleanup(stream.close)
        return connection, stream

    def _talk(self):
        deadline = time.monotonic() + _LONGEST
        while not self._stopping.wait(0.05) and time.monotonic() < deadline:
            answer = _echo(*self._tcp, f"line {self._rounds}")
            assert answer["port_id"] == self._guest.port_id, answer
            headers = request(self._guest, traffic.PORTS["http"])
            assert self._guest.port_id in headers.values(), headers
            self._rounds += 1

    def check(self):
        """Nothing has failed so far, and all of it still works."""
        rounds = self._rounds
        while self._rounds < rounds + 2:
            if futures.wait([self._talker], 0.05).done:
                raise AssertionError("Traffic failed") from (
                    self._talker.exception()
                )
        line = f"part {rounds}\n".encode()
        self._lines.put(line)
        assert self._download.read(len(line)) == line
        assert _echo(*self._udp, "hello")["port_id"] == self._guest.port_id

    def stop(self):
        """End the thread, before a step that is meant to end the traffic."""
        self._stopping.set()
        self._talker.result()

    def flows_admitted(self, metrics):
        """Return the count in a host's metrics. A lost flow would add one."""
        series = (
            f'channelsvc_sessions_total{{channel_id="{self._udp_channel}",'
            'transport="udp"} '
        )
        return float(metrics.partition(series)[2].partition("\n")[0] or 0)


def request(guest, port):
    """Make a new request, and return the headers that its backend saw."""
    connection = guest.http(port, timeout=daemon.PATIENCE)
    try:
        connection.request("GET", "/")
        response = connection.getresponse()
        body = response.read()
    finally:
        connection.close()
    assert response.status == 200, body
    return json.loads(body)
