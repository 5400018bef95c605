"""The base of the cloud tests whose connections go into guests."""

import os
import pathlib
import socket
import subprocess

from testtools import content

from channelsvc.host import netns
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, manual
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.machines import hosts

#: Guests run on the controller, so callers and their proxy are elsewhere.
CALLER = hosts.GATEWAY
PROXY = CALLER.address, 9796
ECHO = 7007


class Refused(OSError):
    """The proxy's answer to CONNECT was not 200."""

    def __init__(self, status, text):
        super().__init__(f"{status} {text}")
        self.answer = status, text


class InboundTestCase(base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.directory = pathlib.Path(self.temp_dir())
        self.addCleanup(self._delete_ingress_rules)

    def _delete_ingress_rules(self):
        """The default groups outlive a test, so take back what it allowed."""
        for rule in self.admin.network.get("/security-group-rules"):
            if rule["remote_ip_prefix"]:
                self.admin.network.delete(
                    f"/security-group-rules/{rule['id']}"
                )

    def admit(self, user, port, source=LINK_LOCAL_IPV4):
        """Let a channel's connections through a project's default group."""
        [group] = user.network.get(
            f"/security-groups?name=default&project_id={user.project_id}"
        )
        user.network.create(
            "security_group_rule",
            security_group_id=group["id"],
            direction="ingress",
            protocol="tcp",
            port_range_min=port,
            port_range_max=port,
            remote_ip_prefix=f"{source}/32",
        )

    def follow(self, page, **replacements):
        """Run the admin's ``openstack channel`` commands of a manual page."""
        for command in manual.channel_commands(page):
            words = [replacements.get(word, word) for word in command.split()]
            self.cli(self.admin, f"channel {' '.join(words)}")

    def call(self, user, *command, **environment):
        """Run a command on the callers' host, with a user's openrc."""
        done = subprocess.run(
            CALLER.command(*command),
            env=os.environ | user.environment | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        return done.stdout

    def launch(self, name, command, environment=None):
        """Start a daemon that goes when the test ends, without waiting."""
        process = daemon.Daemon(
            name, command, self.directory, environment or {}
        )
        self.addCleanup(
            lambda: self.addDetail(
                name, content.text_content(process.log_tail())
            )
        )
        self.addCleanup(process.kill)
        process.launch()
        return process

    def await_listening(self, guest, port):
        waiting.until(
            lambda: guest.run("ss", "-Hltn", f"sport = :{port}"),
            f"a listener on port {port}",
            120,
        )

    def compute_on(self, host):
        """Run what Neutron needs for guests on a host, for this test."""
        self.addCleanup(self._delete_metadata_namespaces, host)
        for agent in cloud.backend().compute_agents(host):
            self.addCleanup(agent.stop)
            agent.start()

    def _delete_metadata_namespaces(self, host):
        for name in host.namespaces():
            if name.startswith("ovnmeta-"):
                host.run("ip", "netns", "delete", name)

    def echo_channel(self, **fields):
        """An inbound channel that each project may dial its own guests by."""
        return self.admin.channel.create(
            "channel",
            name="echo",
            protocol="tcp",
            direction="inbound",
            callers="guest_project",
            ports=[ECHO],
            visibility="public",
            **fields,
        )

    def serve_echo(self, guest, port=ECHO):
        """Run a server in a guest that says its name, and then echoes."""
        script = f"echo {guest.name}; exec cat"
        self.launch(
            f"echo-{guest.name}-{port}",
            guest.command(
                *("busybox", "nc", "-ll", "-p", str(port)),
                *("-e", "sh", "-c", script),
            ),
        )
        self.await_listening(guest, port)

    def dial(self, address):
        """Connect from the callers' host."""
        with CALLER.netns.open("rb") as file, netns.entered(file.fileno()):
            connection = socket.create_connection(address, timeout=60)
        self.addCleanup(connection.close)
        return connection

    def tunnel(self, user, target, port=ECHO):
        """Send CONNECT; return the connection, or raise ``Refused``."""
        connection = self.dial(PROXY)
        lines = [f"CONNECT {target}:{port} HTTP/1.1", f"Host: {target}:{port}"]
        if user:
            token = user.session.get_token()
            lines.append(f"Proxy-Authorization: Bearer {token}")
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        with connection.makefile("rb", buffering=0) as stream:
            status = int(stream.readline().split()[1])
            headers = dict(
                line.lower().rstrip().split(b": ", 1)
                for line in iter(stream.readline, b"\r\n")
            )
        if status == 200:
            return connection
        with connection, connection.makefile("rb") as stream:
            text = stream.read(int(headers[b"content-length"])).decode()
        raise Refused(status, text)

    def refusal(self, user, target, port=ECHO):
        """Return the status and the text with which the proxy refuses."""
        return self.assertRaises(
            Refused, self.tunnel, user, target, port
        ).answer

    def reach(self, user, guest, target=None):
        """Return a new connection, which must be to that guest's server."""
        connection = self.tunnel(user, target or guest.port_id)
        with connection.makefile("rb", buffering=0) as stream:
            self.assertEqual(guest.name, stream.readline().decode().strip())
        return connection

    def await_reach(self, user, guest, target=None):
        """The same, once Neutron has wired the guest and its rules."""
        return waiting.until(
            lambda: self.reach(user, guest, target), f"{guest.name}", 120
        )

    def assert_echoes(self, connection):
        connection.sendall(b"x")
        self.assertEqual(b"x", connection.recv(1))
