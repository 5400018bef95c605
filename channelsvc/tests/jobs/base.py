"""The base of tests that run real software through a preset's channel."""

import pathlib
import shlex
import socket
import string
import subprocess

from testtools import content

from channelclient.osc import preset
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, end_to_end, manual

#: What guests dial.
HOST = LINK_LOCAL_IPV4
#: Seconds to wait for what must happen, on a busy machine.
PATIENCE = 120

SOURCE = pathlib.Path(__file__).resolve().parent
#: What ``tools/jobs`` has fetched.
CACHE = SOURCE.parents[2] / ".cache" / "jobs"
#: The programs of Ironic, its agent and Swift.
OPENSTACK = CACHE / "bin"


def udp_bound(port):
    """Tell whether a UDP socket of this namespace has the port."""
    return bool(daemon.run("ss", "-Hlnu", f"sport = :{port}"))


class JobTestCase(end_to_end.EndToEndTestCase):
    """Servers run beside the service, on loopback, and clients in guests.

    Tests in one process follow each other in a network of their own, so
    servers can have their well-known ports.
    """

    TIMEOUT = 600

    def setUp(self):
        # Made first, so that it goes last.
        self.directory = pathlib.Path(self.temp_dir())
        super().setUp()

    def offer(self, name, *hosts, **fields):
        """Create a public channel from a preset, as ``--preset`` does."""
        given = {
            "name": name,
            "visibility": "public",
            "backends": [{"host": host} for host in hosts or ["127.0.0.1"]],
        }
        served = self.api("GET", f"/presets/{name}")["preset"]["channel"]
        body = {"channel": preset.overlay(served, given | fields)}
        return self.api("POST", "/channels", body)["channel"]

    def follow(self, page, replacements):
        """Run a page's ``openstack channel`` commands, as an admin."""
        for command in manual.channel_commands(page):
            words = shlex.split(manual.replaced(command, replacements))
            done = self.service.openstack("admin", "channel", *words)
            self.assertEqual(0, done.returncode, done.stdout + done.stderr)

    def configure(self, template, directory=None, **values):
        """Fill in a file of etc/, and return where it was written."""
        directory = directory or self.directory
        directory.mkdir(exist_ok=True)
        text = string.Template((SOURCE / "etc" / template).read_text())
        path = directory / template
        path.write_text(text.substitute(values, directory=directory))
        return path

    def launch(self, name, *command, ready=lambda: True, **environment):
        """Start a daemon that goes when the test ends, without waiting."""
        process = daemon.Daemon(
            name, command, self.directory, environment, ready
        )
        self.addCleanup(self._end, process)
        process.launch()
        return process

    def serve(self, name, port, *command):
        """Launch a daemon that is ready once it accepts on a TCP port."""
        return self.launch(
            name, *command, ready=lambda: daemon.listening("127.0.0.1", port)
        )

    def serve_nginx(self, port, template, **values):
        site = self.configure(template, **values)
        config = self.configure("nginx.conf", site=site)
        return self.serve("nginx", port, "nginx", "-e", "stderr", "-c", config)

    def _end(self, process):
        process.kill()
        self.addDetail(process.name, content.text_content(process.log_tail()))

    def attempt(self, guest, *command, **options):
        """Run a command in a guest, and return the finished process."""
        return subprocess.run(
            guest.command(*map(str, command)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **options,
        )

    def run_in(self, guest, *command, **options):
        """Run a command that must succeed, and return its output."""
        done = self.attempt(guest, *command, **options)
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        return done.stdout

    def status_of(self, guest, port, method, path):
        connection = guest.http(port, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request(method, path)
        return connection.getresponse().status

    def await_true(self, condition, what):
        return waiting.until(condition, what, PATIENCE)

    def udp_server(self, host, port):
        server = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(server.close)
        server.settimeout(PATIENCE)
        server.bind((host, port))
        return server

    def tcp_server(self, host, port):
        server = socket.create_server((host, port))
        self.addCleanup(server.close)
        server.settimeout(PATIENCE)
        return server

    def accept(self, server):
        connection, _ = server.accept()
        self.addCleanup(connection.close)
        connection.settimeout(PATIENCE)
        return connection

    def assert_carried(self, sender, receiver, data):
        """Bytes written to one socket are the next to be read at another."""
        sender.sendall(data)
        arrived = b""
        while len(arrived) < len(data) and (part := receiver.recv(65536)):
            arrived += part
        self.assertEqual(data, arrived)
