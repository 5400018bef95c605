"""Faults of a host's processes, its ceilings and its inventory are named."""

import contextlib
import socket
import subprocess
import types
import uuid

from channelsvc.sandbox import waiting
from channelsvc.tests.functional.diagnosis import base


class HostTest(base.DiagnosisTestCase):
    """One service, which starts no process of the data plane by itself."""

    CONFIG = (
        "[agent]\nspawn = false\nreport_interval = 1\n"
        "[relay]\nworkers = 1\nmax_flows = 64\nmax_descriptors = 200\n"
        "max_buffer_mib = 1\nsocket_buffer_kib = 128\n"
    )

    def test_faults(self):
        channel = self.line_channel(require="instance")
        binding = self.bind(channel, self.blue, "BUILD")
        self.check_processes(binding)
        self.check_identity(binding)
        self.check_ceilings()
        self.check_a_silent_agent(binding)

    def assert_down(self, binding, name):
        self.assertEqual(
            f"systemctl restart channelsvc-{name.lower()}",
            self.await_fault(binding, "listener", name),
        )

    def check_processes(self, binding):
        self.assert_down(binding, "relay")
        self.await_hop(binding, "limits", "unchecked")
        with open(self.service.directory / "relay.log", "wb") as log:
            relay = subprocess.Popen(self.service.command("relay"), stderr=log)
        self.addCleanup(relay.wait)
        self.addCleanup(relay.terminate)
        self.await_hop(binding, "listener", "passed")

        web = self.bind(self.web_channel(), self.blue, "ERROR")
        self.assert_down(web, "HAProxy")
        fields = {
            "name": "guest",
            "protocol": "rpc",
            "ports": [5671],
            "visibility": "public",
            "rpc": {"bus": "b", "exchange": "e", "topic": "t"},
        }
        rpc = self.api("POST", "/channels", {"channel": fields})["channel"]
        self.assert_down(self.bind(rpc, self.blue, "BUILD"), "bridge")

    def is_answered(self, guest):
        with contextlib.suppress(ConnectionError), guest.connect(1688) as peer:
            peer.sendall(b"hello\n")
            return bool(peer.recv(1000))
        return False

    def check_identity(self, binding):
        """Each verdict is compared with what the relay really does."""
        own = self.alice.inventory()
        rival = {"id": str(uuid.uuid4()), "fixed_ips": ["10.0.0.11"]}
        asking = {"user": "alice", "port_id": self.alice.port_id}

        def list_ports(*ports):
            blue = self.blue.inventory() | {"ports": list(ports)}
            self.service.write_inventory([blue, self.red.inventory()])

        def refused(words):
            command = self.await_fault(binding, "identity", words, **asking)
            waiting.until(lambda: not self.is_answered(self.alice), words, 60)
            return command

        def admitted():
            self.await_hop(binding, "identity", "passed", **asking)
            waiting.until(lambda: self.is_answered(self.alice), "answers", 60)

        for words, ports in {
            "no such port": [rival],
            "any address": [own, rival | {"port_security_enabled": False}],
            "allowed address pair 10.0.0.0/24": [
                own,
                rival | {"allowed_address_pairs": ["10.0.0.0/24"]},
            ],
        }.items():
            list_ports(own, rival)
            admitted()
            list_ports(*ports)
            refused(words)
        list_ports(own | {"instance_id": None}, rival)
        self.mend(refused("no server is confirmed"))
        admitted()
        body = {"binding": {"port_ids": [rival["id"]]}}
        self.api("PATCH", f"/bindings/{binding['id']}", body)
        self.mend(refused("not one that the binding admits"))
        admitted()

    def check_ceilings(self):
        # The kernel accepts for it, and nothing ever reads.
        server = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.addCleanup(server.close)
        deaf = types.SimpleNamespace(port=server.getsockname()[1])
        sink = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(sink.close)
        sink.bind(("127.0.0.1", deaf.port))

        def open_flows(port):
            for _ in range(64):
                flow = self.connect(self.alice, port, kind=socket.SOCK_DGRAM)
                flow.send(b"x")

        def fill_buffers(port):
            peers = [self.connect(self.alice, port) for _ in range(20)]
            for peer in peers:
                peer.setblocking(False)

            def one_was_reset():
                try:
                    for peer in peers:
                        with contextlib.suppress(BlockingIOError):
                            peer.send(bytes(2**20))
                except ConnectionError:
                    return True
                return False

            waiting.until(one_was_reset, "a reset", 60)

        def open_connections(port):
            for _ in range(100):
                with contextlib.suppress(ConnectionError):
                    self.connect(self.alice, port)

        for port, protocol, cause, words in (
            (1700, "udp", open_flows, "UDP flows"),
            (1701, "tcp", fill_buffers, "memory"),
            (1702, "tcp", open_connections, "file descriptors"),
        ):
            binding = self.bind(self.channel(protocol, port, deaf), self.blue)
            self.await_hop(binding, "limits", "passed")
            cause(port)
            hop = self.await_hop(binding, "limits", "failed", words)
            self.assertIn("[relay]", hop["remedy"])
            self.unbind(binding)

    def check_a_silent_agent(self, binding):
        """The bus is in the process, so the API returns as another host."""
        self.service.kill()
        file = self.service.config_file
        file.write_text(file.read_text().replace("= sandbox\n", "= heir\n"))
        self.service.start()
        self.await_fault(binding, "agent", "stopped reporting from sandbox")
        self.await_hop(binding, "listener", "unchecked", "not reporting")
        self.assert_discreet(binding, "agent", "heir")
        self.mend("openstack channel agent delete sandbox")
        self.await_hop(binding, "agent", "passed", "heir")
