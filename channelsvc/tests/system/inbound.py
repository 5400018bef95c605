"""A caller who dials a guest through a host's proxy."""

import http.client
import json
import socket
import ssl

import fixtures

from channelsvc.sandbox import backends
from channelsvc.tests import daemon
from channelsvc.tests.system import guide, traffic
from channelsvc.tests.unit.proxy.base import read_until

PROXY_HOST, PROXY_PORT = "controller", 9796


class Caller(fixtures.Fixture):
    """Opens a web server in a network's first guest to an inbound channel.

    :param authority: who issued the proxy's certificate, if it has one.
    """

    def __init__(self, host, network, authority=None):
        super().__init__()
        self._host, self._network = host, network
        self._guest = network.guests[0]
        self._authority = authority

    def _setUp(self):
        with self._guest.entered():
            server = backends.http_backend("guest", "")
        self.addCleanup(server.stop)
        self._port = server.port
        channel = {
            "name": "inbound",
            "protocol": "tcp",
            "direction": "inbound",
            "ports": [server.port],
        }
        traffic.publish(self._host, self._network, channel, "1.1")

    def dial(self):
        """Return a new connection, on which the guest has answered."""
        sock = socket.create_connection(
            ("127.0.0.1", PROXY_PORT), daemon.PATIENCE
        )
        if self._authority:
            trusted = self._authority.certificate
            sock = ssl.create_default_context(cadata=trusted).wrap_socket(
                sock, server_hostname=PROXY_HOST
            )
        self.addCleanup(sock.close)
        sock.sendall(
            f"CONNECT {self._guest.instance_id}:{self._port} HTTP/1.1\r\n"
            f"Proxy-Authorization: Bearer {guide.TOKEN}\r\n\r\n".encode()
        )
        answer = read_until(sock)
        assert answer.startswith(b"HTTP/1.1 200"), answer + sock.recv(4096)
        self.check(sock)
        return sock

    def check(self, sock):
        """The guest still answers on a connection."""
        sock.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with http.client.HTTPResponse(sock) as response:
            response.begin()
            assert json.load(response) == {"backend": "guest"}

    def check_the_command(self, *options):
        """The installed client finds the proxy, and reaches the guest."""
        said = self._host.type(
            r"printf 'GET / HTTP/1.0\r\n\r\n' | "
            f"{guide.VENV}/bin/openstack {' '.join(options)} channel connect "
            f"inbound --server {self._guest.instance_id}"
        )
        assert '"backend": "guest"' in said, said
