"""Servers inside guests, and a caller that opens tunnels as the proxy does."""

import socket
import socketserver

from channelsvc.host import ticket
from channelsvc.sandbox import backends, waiting


class _Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        for _ in self.rfile:
            answer = f"{self.server.name} {self.client_address[0]}\n"
            self.wfile.write(answer.encode())


class _GuestServer(backends.Backend):
    allow_reuse_address = True

    def __init__(self, name, handler, host, port):
        self.address_family = (
            socket.AF_INET6 if ":" in host else socket.AF_INET
        )
        self._port = port
        super().__init__(name, handler, host)

    def server_bind(self):
        self.server_address = self.server_address[0], self._port
        super().server_bind()


def serve(test, guest, port=22, handler=_Greeter, host=None):
    """Run a server in a guest. By default it answers each line with its
    guest's name and the address that dialled it.
    """
    with guest.entered():
        server = _GuestServer(guest.name, handler, host or guest.address, port)
    test.addCleanup(server.stop)
    return server


def greeting(connection):
    """Return the name and the source with which the default server answers."""
    connection.sendall(b"hello\n")
    if not (answer := connection.recv(200)):
        raise ConnectionResetError
    return tuple(answer.decode().split())


def open_tunnel(test, listener, key, target):
    """Return a tunnel's result, and its socket."""
    sock = socket.create_connection((listener.address, listener.port), 20)
    test.addCleanup(sock.close)
    nonce = sock.recv(ticket.GREETING_BYTES, socket.MSG_WAITALL)
    sock.sendall(ticket.build(nonce, key, target, ticket.Caller("carol")))
    return ticket.parse_result(sock.recv(ticket.RESULT_BYTES)), sock


def await_cut(connection):
    def ended():
        try:
            greeting(connection)
        except ConnectionError:
            return True

    waiting.until(ended, "the connection to be cut")
