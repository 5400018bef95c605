"""The real proxy and API on loopback, with stand-ins for hosts and guests."""

import base64
import contextlib
import http.client
import ipaddress
import json
import socket
import threading
import time

import fixtures

from channelsvc.db.observed import reports, tunnels
from channelsvc.host import proxy_v2, ticket
from channelsvc.model.wire.report import Report
from channelsvc.model.wire.tunnel import TunnelEndpoint
from channelsvc.proxy import directory, service
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import api

PORT = 9100
PATIENCE = 30
BALANCER = "127.0.0.3"


def echo(sock):
    while data := sock.recv(2**16):
        sock.sendall(data)


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(2**16), b""))


def read_until(sock, end=b"\r\n\r\n"):
    data = b""
    while not data.endswith(end) and (byte := sock.recv(1)):
        data += byte
    return data


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Host(fixtures.Fixture):
    """A tunnel listener that checks tickets, and then plays the guest."""

    def __init__(self, name):
        super().__init__()
        self.name = name
        self.key = ticket.new_host_key()
        #: What it answers a good ticket; None is silence.
        self.result = ticket.Result.OK
        self.guest = echo
        #: Answers that override ``result``, by the guest's Neutron port.
        self.results = {}
        #: The target and the caller of each good ticket.
        self.tickets = []

    def _setUp(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.addCleanup(self._listener.close)
        self.addCleanup(self._listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._listener.accept()
                threading.Thread(
                    target=self._serve, args=[sock], daemon=True
                ).start()

    def _serve(self, sock):
        with sock, contextlib.suppress(OSError, ticket.Invalid):
            sock.sendall(greeting := ticket.new_greeting())
            shown = sock.recv(ticket.MAX_TICKET_BYTES)
            target, caller = ticket.verify(self.key, greeting, shown)
            self.tickets.append((target, caller))
            if (
                result := self.results.get(target.port_id, self.result)
            ) is None:
                sock.recv(1)
                return
            sock.sendall(ticket.encode_result(result))
            if result is ticket.Result.OK:
                self.guest(sock)


class ProxyTestCase(api.ApiTestCase):
    """alice's ``vm`` and bob's ``other``, both at 10.0.0.10 on ``host``.

    The admin's channel leads to both. Each project may dial its own guests.
    """

    HEADERS = api.LATEST

    def setUp(self):
        super().setUp()
        self.useFixture(
            fixtures.MonkeyPatch(f"{service.__name__}.POLL_SECONDS", 0.02)
        )
        self.useFixture(
            fixtures.MonkeyPatch(
                f"{service.__name__}.ConductorClient", lambda _: self.api
            )
        )
        self.patch(directory, "DATABASE_SECONDS", PATIENCE)
        self.vm, self.other = api.new_id(), api.new_id()
        self.port_ids = {self.vm: api.new_id(), self.other: api.new_id()}
        self.api.publish(
            self.with_guest("alice", self.blue, self.vm),
            self.with_guest("bob", self.red, self.other),
        )
        self.host = self.add_host("node1")
        self.ssh = self.inbound("ssh", PORT, "guest_project")
        self.bound = self.bind(self.ssh, self.blue)
        self.bind(self.ssh, self.red, "bob")
        self.access_log = self.api.directory / "access.json"

    def with_guest(self, project, network, instance, **fields):
        port = {
            "id": self.port_ids[instance],
            "project_id": project,
            "mac_address": "fa:16:3e:00:00:01",
            "fixed_ips": ["10.0.0.10"],
            "instance_id": instance,
            "host": "node1",
        }
        return self.make_network(project, id=network, ports=[port | fields])

    def inbound(self, name, port, callers):
        fields = {"direction": "inbound", "backends": [], "callers": callers}
        return self.channel(port, name=name, **fields)

    def add_host(self, name, anchors=None):
        host = self.useFixture(Host(name))
        report = Report(
            host=name,
            version="1.0.0",
            interval=600,
            full=True,
            anchors=anchors or [self.blue, self.red],
        )
        endpoint = TunnelEndpoint(
            address="127.0.0.1", port=host.port, key=host.key.hex()
        )
        database = self.api.database
        with database.writing() as connection:
            reports.store(connection, report, 1, time.time())
            tunnels.replace(connection, database.keys, name, endpoint)
        return host

    def start(self, **options):
        conf = self.api.conf
        defaults = {
            "port": 0,
            "drain_timeout": 0,
            "access_log": str(self.access_log),
        }
        for name, value in (defaults | options).items():
            conf.set_override(name, value, "proxy")
        self.proxy = service.Proxy(conf, transport.connect(conf))
        self.proxy.start()
        self.addCleanup(self.proxy.stop)
        self.address = "127.0.0.1", self.proxy.port
        conf.set_override("port", self.proxy.port, "proxy")

    def open(self, source="127.0.0.1"):
        sock = socket.create_connection(self.address, PATIENCE, (source, 0))
        self.addCleanup(sock.close)
        return sock

    def through_balancer(self, source, balancer=BALANCER):
        """Open a connection whose PROXY header names ``source``."""
        sock, address = self.open(balancer), ipaddress.ip_address(source)
        ends = (address.packed, 4321), (bytes(4), 9796)
        sock.sendall(proxy_v2.build(*ends, False, b""))
        return sock

    def ask(self, target=None, credential="Bearer alice", sock=None, more=""):
        """Send CONNECT, and return the socket without reading from it."""
        sock = sock or self.open()
        target = target or f"{self.vm}:{PORT}"
        header = f"Proxy-Authorization: {credential}\r\n" if credential else ""
        sock.sendall(
            f"CONNECT {target} HTTP/1.1\r\n{header}\r\n{more}".encode()
        )
        return sock

    def connect(self, *arguments, **options):
        sock = self.ask(*arguments, **options)
        self.assertStartsWith(read_until(sock), b"HTTP/1.1 200 ")
        return sock

    def refusal(self, *arguments, **options):
        """Return the whole answer to a CONNECT, as text."""
        return read_all(self.ask(*arguments, **options)).decode()

    def assertStartsWith(self, text, start):
        self.assertEqual(start, text[: len(start)], text)

    def assert_status(self, status, *arguments, **options):
        head = read_until(self.ask(*arguments, **options)).decode()
        self.assertStartsWith(head, f"HTTP/1.1 {status} ")

    def assert_echoes(self, sock):
        sock.sendall(b"ping\n")
        self.assertEqual(b"ping\n", read_until(sock, b"\n"))

    def http(self):
        connection = http.client.HTTPConnection(*self.address, PATIENCE)
        self.addCleanup(connection.close)
        connection.connect()
        connection.auto_open = 0
        return connection

    def get(self, path, credential=None):
        connection = self.http()
        headers = {"Authorization": credential} if credential else {}
        connection.request("GET", path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read()

    def records(self, count):
        """Return the access records, once there are that many."""
        waiting.until(
            lambda: self.access_log.read_text().count("\n") >= count, "records"
        )
        return list(map(json.loads, self.access_log.read_text().splitlines()))

    def metric(self, name, **labels):
        registry = self.proxy.recorder.registry
        return registry.get_sample_value(f"channelsvc_proxy_{name}", labels)
