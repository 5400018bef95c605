"""An API and a conductor, spoken to only by HTTP and oslo.messaging."""

import contextlib
import json
import pathlib
import queue
import shutil
import socket
import sqlite3
import urllib.request

import fixtures
import oslo_messaging
from oslo_messaging.notify import _impl_test as notified
import requests

from channelsvc.tests.compatibility import internals

#: Each token is its user's name, and its project's.
_ROLES = {
    "admin": ["admin", "manager", "member", "reader"],
    "alice": ["manager", "member", "reader"],
    "bob": ["member", "reader"],
}
_ACCOUNT = """
auth_type = v3password
auth_url = {cloud}/v3
endpoint_override = {cloud}
user_id = channelsvc
password = test-only
project_id = service
connect_retries = 0
"""
_CONFIG = f"""
[DEFAULT]
host = controller
state_path = {{directory}}
transport_url = kombu+memory:///
[database]
connection = sqlite:///{{directory}}/channelsvc.db
sqlite_synchronous = false
[api]
port = 0
metrics_port = {{metrics_port}}
auth_strategy = static
token_file = {{directory}}/tokens.yaml
[inventory]
notification_topic =
poll_interval = 1
[oslo_messaging_notifications]
driver = test
[neutron]{_ACCOUNT}
[nova]{_ACCOUNT}
"""
PATIENCE = 60


class _Agent:
    """The endpoint of an agent that has one answer to every probe."""

    def __init__(self):
        self.probe_answer = None
        self.hints = queue.Queue()

    def networks_changed(self, context, hint):
        self.hints.put(json.loads(hint))

    def probe(self, context, channel_id, binding_id):
        return self.probe_answer


class ControlPlane(fixtures.Fixture):
    """Runs on a release's database and keys, or else on new ones.

    Without the URL of a ``cloud``, Neutron and Nova refuse connections, so
    all that the service says comes from the database.
    """

    def __init__(self, samples=None, cloud=None):
        super().__init__()
        self._samples, self._cloud = samples, cloud

    def _setUp(self):
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.database = self.directory / "channelsvc.db"
        self.keys = self.directory / "fernet-keys"
        if self._samples:
            shutil.copytree(self._samples / "test-only-keys", self.keys)
            with contextlib.closing(sqlite3.connect(self.database)) as sql:
                sql.executescript((self._samples / "database.sql").read_text())
        conf = internals.configuration(self._write_configuration())
        internals.sync_database(conf)
        bus = internals.connect_bus(conf)
        self.agent = _Agent()
        target = oslo_messaging.Target(
            "channelsvc", "channelsvc-agent", server="node1"
        )
        agent = oslo_messaging.get_rpc_server(bus, target, [self.agent])
        agent.start()
        self.addCleanup(agent.wait)
        self.addCleanup(agent.stop)
        for name in "conductor", "api":
            service = internals.SERVICES[name](conf, bus)
            service.start()
            self.addCleanup(service.stop)
        self.url = service.url
        target = oslo_messaging.Target(
            "channelsvc", "channelsvc-conductor", version="1.0"
        )
        self._conductor = oslo_messaging.get_rpc_client(
            bus, target, timeout=PATIENCE
        )
        self._session = requests.Session()
        self._session.trust_env = False
        self.addCleanup(self._session.close)
        notified.reset()

    def _write_configuration(self):
        closed = socket.socket()
        self.addCleanup(closed.close)
        closed.bind(("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._metrics_port = probe.getsockname()[1]
        tokens = {
            user: {"user_id": user, "project_id": user, "roles": roles}
            for user, roles in _ROLES.items()
        }
        (self.directory / "tokens.yaml").write_text(
            json.dumps({"tokens": tokens})
        )
        self.config_file = self.directory / "channelsvc.conf"
        self.config_file.write_text(
            _CONFIG.format(
                directory=self.directory,
                metrics_port=self._metrics_port,
                cloud=self._cloud
                or f"http://127.0.0.1:{closed.getsockname()[1]}",
            )
        )
        return self.config_file

    def request(self, method, path, body=None, user="admin"):
        return self._session.request(
            method,
            self.url + path,
            json=body,
            headers={
                "X-Auth-Token": user,
                "OpenStack-API-Version": "channel 1.0",
            },
            timeout=PATIENCE,
        )

    def call(self, method, **arguments):
        """Call the conductor, as an agent or an API does."""
        return self._conductor.call({}, method, **arguments)

    def metrics(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self._metrics_port}/") as page:
            return page.read().decode()

    def notifications(self):
        """Return those sent so far, less what differs each time."""
        kept = "publisher_id", "event_type", "priority", "payload"
        return [
            {key: message[key] for key in kept}
            for _, message, *_ in notified.NOTIFICATIONS
        ]

    def dump(self):
        with contextlib.closing(sqlite3.connect(self.database)) as sql:
            return "".join(f"{line}\n" for line in sql.iterdump())
