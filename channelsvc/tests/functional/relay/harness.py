"""A real relay process, with the test playing the agent."""

import contextlib
import os
import pathlib
import signal
import socket
import socketserver
import subprocess
import sys
import threading

from channelsvc.host import framing
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.observed import identity
from channelsvc.relay.api import messages, socket_options
from channelsvc.relay.api.client import RelayClient
from channelsvc.sandbox import topology, waiting
from channelsvc.tests import base, daemon

PORT = 7000
TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM


def callers(network):
    """Describe a test network's guests as the conductor would."""
    return messages.Network(
        network.id,
        tuple(
            messages.Caller(
                str(address),
                network.project_id,
                guest.port_id,
                guest.instance_id,
                (guest.mac,),
            )
            for guest in network.guests
            for address in (
                guest.address,
                identity.link_local_address(guest.mac),
            )
        ),
    )


def echoes(sock, data=b"ping"):
    sock.sendall(data)
    got = sock.recv(len(data))
    while sock.type == TCP and (more := len(data) - len(got)):
        if not (part := sock.recv(more)):
            break
        got += part
    return got == data


def alive(pid):
    return daemon.start_time(pid) is not None


class TcpEcho(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            while data := self.request.recv(2**16):
                self.request.sendall(data)


class UdpEcho(socketserver.BaseRequestHandler):
    def handle(self):
        data, sock = self.request
        sock.sendto(data, self.client_address)


class TcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 1024


class UdpServer(socketserver.UDPServer):
    max_packet_size = 65535


class RelayTestCase(base.SealedTestCase):
    def setUp(self):
        super().setUp()
        # Too long for a socket's address, and closed to the relay's user.
        self.state_path = pathlib.Path(
            self.temp_dir(), "state path " * 12, "s"
        )
        self.state_path.mkdir(0o700, parents=True)
        self.relay_log = pathlib.Path(self.temp_dir(), "relay.log")
        self.addCleanup(self.check_relay_log)

    def check_relay_log(self):
        self.assertNotIn("Traceback", self.relay_log.read_text())

    def launch(
        self, *arguments, prefix=(), environment=None, patch=None, **options
    ):
        """Start a relay with ``[relay]`` options, and do not wait for it.

        :param patch: code to run first, to imitate another release.
        """
        lines = [f"{name} = {value}\n" for name, value in options.items()]
        config = self.write_file(
            f"[DEFAULT]\nstate_path = {self.state_path}\n[relay]\n"
            + "".join(lines)
        )
        command = [sys.executable, "-m", "channelsvc.cmd.relay"]
        if patch:
            main = "import runpy; runpy.run_module(%r, None, '__main__')"
            command[1:] = ["-c", f"{patch}\n{main % command[2]}"]
        with self.relay_log.open("a") as log:
            process = subprocess.Popen(
                [*prefix, *command, "--config-file", config, *arguments],
                stdout=log,
                stderr=log,
                env={**os.environ, **(environment or {})},
            )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def start(self, **options):
        """Start a relay, or upgrade the running one, and connect to it."""
        process = self.launch(**options)

        def serving():
            self.assertIsNone(process.poll(), self.relay_log.read_text())
            return self.pid() == process.pid

        waiting.until(serving, "the relay to start", 90)
        self.connect()
        return process

    def connect(self):
        self.client = RelayClient(str(self.state_path))
        self.addCleanup(self.client.close)

    def control_socket(self):
        path = str(self.state_path / messages.DIRECTORY)
        peer = framing.connect(path, messages.CONTROL_SOCKET, 30)
        self.addCleanup(peer.close)
        return peer

    def pid(self):
        return int((self.state_path / "relay/relay.pid").read_text() or 0)

    def workers(self):
        pid = self.pid()
        children = pathlib.Path(f"/proc/{pid}/task/{pid}/children")
        return [int(each) for each in children.read_text().split()]

    def stop_later(self, pid):
        def stop():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

        self.addCleanup(stop)

    def echo_backend(self):
        """Start TCP and UDP echo servers on one port."""
        tcp = TcpServer(("127.0.0.1", 0), TcpEcho)
        udp = UdpServer(tcp.server_address, UdpEcho)
        for server in (tcp, udp):
            threading.Thread(
                target=server.serve_forever, args=(0.02,), daemon=True
            ).start()
            self.addCleanup(server.server_close)
            self.addCleanup(server.shutdown)
        return messages.Backend(*tcp.server_address)

    def network(self, *addresses):
        network = self.make_network()
        for address in addresses or ["10.0.0.10"]:
            network.add_guest(address)
        return network

    def serve(
        self,
        network,
        backend,
        addresses=(LINK_LOCAL_IPV4, LINK_LOCAL_IPV6),
        port_ids=None,
        **settings,
    ):
        """Bind a tcp_udp channel. The binding's id is the network's."""
        channel = messages.Channel(
            "channel", "tcp_udp", (PORT,), (backend,), **settings
        )
        binding = messages.Binding(
            network.id, channel.id, network.id, port_ids
        )
        self.client.apply(
            messages.RelayUpdate((channel,), (callers(network),), (binding,))
        )
        with contextlib.ExitStack() as stack:
            listeners = [
                (
                    messages.Listener(
                        f"{binding.id} {address} {kind}", binding.id
                    ),
                    stack.enter_context(self.bind(network, address, kind)),
                )
                for address in addresses
                for kind in (TCP, UDP)
            ]
            self.assertEqual({}, self.client.listen(listeners))

    def bind(self, network, address, kind):
        with network.site.entered():
            if ":" in address:
                sock = socket.socket(socket.AF_INET6, kind)
                scope = (0, socket.if_nametoindex(topology.DEVICE))
            else:
                sock, scope = socket.socket(socket.AF_INET, kind), ()
        socket_options.prepare(sock)
        sock.bind((address, PORT, *scope))
        if kind == TCP:
            sock.listen(socket_options.BACKLOG)
        return sock

    def dial(self, guest, kind=TCP, host=LINK_LOCAL_IPV4):
        sock = guest.connect(PORT, host, kind)
        self.addCleanup(sock.close)
        return sock

    def usage(self, network):
        bindings = self.client.counters().bindings
        return bindings.get(network.id, messages.Usage())

    def assert_reset(self, guest):
        with self.assertRaisesRegex(ConnectionError, "reset|Broken"):
            echoes(self.dial(guest))
