"""``openstack channel connect``, and the client's function under it."""

from concurrent import futures
import io
import os
import socket
import tempfile
import types

from keystoneauth1 import session, token_endpoint

from channelclient import errors
from channelclient.client import Client
from channelsvc.tests import certificates
from channelsvc.tests.unit.client.base import Shell
from channelsvc.tests.unit.proxy import base
from channelsvc.tests.unit.proxy.base import PORT


class ConnectTest(base.ProxyTestCase):
    def client(self, user="alice", **options):
        login = session.Session(
            token_endpoint.Token(self.url, user), **options
        )
        login.session.trust_env = False
        self.addCleanup(login.session.close)
        return Client(login)

    def run_command(self, line, given=b"", client=None):
        """Return the status, standard output and standard error."""
        clients = types.SimpleNamespace(
            channel=client or self.client(), auth_ref=None
        )
        shell = Shell(clients)
        shell.stderr = io.StringIO()
        reader, writer = os.pipe()
        with (
            tempfile.TemporaryFile() as shell.stdin,
            open(reader, "rb") as output,
            futures.ThreadPoolExecutor() as pool,
        ):
            shell.stdin.write(given)
            shell.stdin.seek(0)
            printed = pool.submit(output.read)
            with open(writer, "w") as shell.stdout:
                status = shell.run(["channel", "connect", *line.split()])
            return status, printed.result(), shell.stderr.getvalue()

    def test_the_guests_first_bytes_are_not_lost(self):
        self.start()
        self.host.guest = lambda sock: sock.sendall(b"SSH-2.0-guest\r\n")
        with self.client().connect(self.vm, PORT) as sock:
            self.assertEqual(b"SSH-2.0-guest\r\n", base.read_all(sock))

    def test_refusals_are_the_clients_errors(self):
        self.start()
        for user, kind in (
            ("bob", errors.Forbidden),
            ("x", errors.Unauthorized),
        ):
            self.assertRaises(kind, self.client(user).connect, self.vm, PORT)
        self.proxy.stop()
        self.assertRaises(
            errors.Unreachable, self.client().connect, self.vm, PORT
        )

    def test_the_api_names_the_proxy(self):
        conf = self.api.conf
        for name, value, url in (
            ("host", "fd00::1", "http://[fd00::1]:9796"),
            ("host", "0.0.0.0", "http://127.0.0.1:9796"),
            ("cert_file", "proxy.pem", "https://127.0.0.1:9796"),
            ("public_url", "https://proxy.test", "https://proxy.test"),
        ):
            conf.set_override(name, value, "proxy")
            self.assertEqual(url, self.client().proxy_url())

    def test_standard_input_and_output_over_tls(self):
        authority = certificates.Authority()
        identity = authority.issue("localhost")
        self.start(
            cert_file=self.write_file(identity.certificate),
            key_file=self.write_file(identity.key),
        )
        url = f"https://localhost:{self.address[1]}"
        line = f"ssh --server {self.vm} --proxy-url {url}"
        trusting = self.client(verify=self.write_file(authority.certificate))
        data = os.urandom(4 * 2**20)
        status, printed, said = self.run_command(line, data, trusting)
        self.assertEqual((0, ""), (status, said))
        self.assertTrue(printed == data)
        self.assertIn("certificate verify failed", self.run_command(line)[2])

    def test_it_dials_through_the_channel_that_it_was_given(self):
        self.start()
        second = self.inbound("second", PORT, "guest_project")
        line = "second --address 10.0.0.10"
        self.assertIn("You may not dial", self.run_command(line)[2])
        binding = self.bind(second, self.blue)
        self.assertEqual((0, b"hi", ""), self.run_command(line, b"hi"))
        [(target, _)] = self.host.tickets
        self.assertEqual(binding["id"], target.scope_id)

    def test_mistakes_are_told_in_one_line(self):
        self.start()
        self.channel(8082, name="web")
        self.edit(self.ssh, ports=[22, PORT])
        taken = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(taken.close)
        guest = f"--server {self.vm}"
        for line, words in {
            "ssh": "Name the guest",
            f"web {guest}": "is not inbound",
            f"ssh {guest}": "give --guest-port",
            f"ssh {guest} --guest-port 80": "(HTTP 403)",
            f"ssh {guest} --guest-port 22 --proxy-url x": "must be http://",
            f"ssh {guest} --guest-port 22 --listen {taken.getsockname()[1]}": (
                "Cannot listen"
            ),
        }.items():
            status, printed, said = self.run_command(line)
            self.assertEqual((1, b"", 1), (status, printed, said.count("\n")))
            self.assertIn(words, said)
