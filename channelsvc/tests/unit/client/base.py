"""The real API on loopback, with clients and a shell for each persona."""

import contextlib
import functools
import io
import json
import shlex
import time
import types

from cliff import app, commandmanager
from keystoneauth1 import session, token_endpoint

from channelclient.client import Client
from channelsvc.api.server import Server
from channelsvc.rpc import transport
from channelsvc.tests.unit.conductor import base as conductor

TOKENS = """
tokens:
  admin: {user_id: root, project_id: admin, roles: [admin, member, reader]}
  alice: {user_id: alice, project_id: alice, roles: [manager, member, reader]}
  bob: {user_id: bob, project_id: bob, roles: [manager, member, reader]}
"""

WEB = "--protocol http --port 8082 --backend 192.0.2.1:80"


@functools.cache
def commands():
    return commandmanager.CommandManager("openstack.channel.v1")


class Shell(app.App):
    """``openstack``, without the second that it takes to start."""

    NAME = "openstack"

    def __init__(self, client_manager):
        super().__init__("", "", commands(), stdout=io.StringIO())
        self.client_manager = client_manager
        self.LOG = types.SimpleNamespace(
            error=lambda error: print(error, file=self.stderr)
        )

    def configure_logging(self):
        pass


class ApiTestCase(conductor.DatabaseTestCase):
    # The API reads the real clock, and a slow run must not silence an agent.
    REPORT_INTERVAL = 600
    # As with a standalone, the shell has no Keystone token.
    auth_ref = region_name = sdk_connection = None

    def setUp(self):
        super().setUp()
        for name, value in {
            "port": 0,
            "threads": 2,
            "auth_strategy": "static",
            "token_file": self.write_file(TOKENS),
        }.items():
            self.conf.set_override(name, value, "api")
        self.conf.set_override("driver", "static", "inventory")
        server = Server(self.conf, transport.connect(self.conf, "fake:///"))
        server.start()
        self.addCleanup(server.stop)
        self.url = server.url
        self.requests = []
        self.clock.now = time.time()
        self.clients = {
            user: self.connect(user) for user in ("admin", "alice", "bob")
        }
        self.admin, self.alice = self.clients["admin"], self.clients["alice"]
        self.blue = self.put(conductor.network("blue", tags=["prod"]))
        self.red = self.put(conductor.network("red", project_id="bob"))

    def connect(self, token, **options):
        connection = session.Session(token_endpoint.Token(self.url, token))
        connection.session.trust_env = False
        connection.session.hooks["response"].append(
            lambda response, **_: self.requests.append(response.request)
        )
        self.addCleanup(connection.session.close)
        return Client(connection, **options)

    def offer(self, name="web", **fields):
        defaults = {
            "protocol": "http",
            "ports": [8082],
            "backends": [{"host": "192.0.2.1", "port": 80}],
            "visibility": "public",
        }
        return self.admin.channels.create(name=name, **defaults | fields)

    def open_on(self, network, channel):
        return self.admin.bindings.create(
            channel_id=channel.id, network_id=network.id
        )

    def attempt(self, line, user="admin"):
        """Run ``openstack channel LINE``; return status, output, errors."""
        clients = types.SimpleNamespace(
            channel=self.clients[user],
            auth_ref=self.auth_ref,
            region_name=self.region_name,
            sdk_connection=self.sdk_connection,
        )
        with contextlib.redirect_stderr(io.StringIO()) as stderr:
            shell = Shell(clients)
            try:
                status = shell.run(["channel", *shlex.split(line)])
            except SystemExit as exit:
                status = exit.code
        return status, shell.stdout.getvalue(), stderr.getvalue()

    def cli(self, line, user="admin"):
        status, output, errors = self.attempt(line, user)
        if errors.startswith("In port mode, ") and errors.count("\n") == 1:
            errors = ""
        self.assertEqual((0, ""), (status, errors), line)
        return output

    def json(self, line, user="admin"):
        return json.loads(self.cli(f"{line} -f json", user))

    def column(self, line, name, user="admin"):
        return [row[name] for row in self.json(f"{line} --long", user)]

    def fails(self, line, *phrases, user="admin"):
        """Expect a failure, told in one line that has these phrases."""
        status, output, errors = self.attempt(line, user)
        self.assertNotEqual(0, status, line)
        self.assertEqual(("", 1), (output, errors.count("\n")), errors)
        for phrase in phrases:
            self.assertIn(phrase, errors)
