"""The base of API tests: the real server on loopback, with no agents.

The conductor's own code copies networks into SQL, but it is called directly
instead of over a bus.
"""

import datetime
import functools
import json
import os
import pathlib
import tempfile
import time
import uuid

import fixtures
from oslo_messaging.notify import _impl_test as notified
import requests

from channelsvc import conf as options
from channelsvc.api.server import Server
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db import migration, plans
from channelsvc.db.observed import reports, usage
from channelsvc.inventory.source import Reading
from channelsvc.model.observed.network import Network
from channelsvc.model.wire.connections import Answer, Connection
from channelsvc.model.wire.plan import PlanRequest
from channelsvc.model.wire.probe import Attempt, Probe
from channelsvc.model.wire.report import BindingReport, Report
from channelsvc.model.wire.usage import UsageEntry, UsageReport
from channelsvc.rpc import transport
from channelsvc.tests import base

#: Each token is its user's name.
USERS = {
    "admin": ("admin", ["admin", "manager", "member", "reader"]),
    "alice": ("alice", ["member", "reader"]),
    "bob": ("bob", ["member", "reader"]),
    "carol": ("carol", ["member", "reader"]),
} | {
    f"{project}-{role}": (project, [role])
    for project in ("alice", "bob")
    for role in ("manager", "member", "reader", "stranger")
}
TOKEN_FILE = json.dumps(
    {
        "tokens": {
            name: {"user_id": name, "project_id": project, "roles": roles}
            for name, (project, roles) in USERS.items()
        }
    }
)


LATEST = {"OpenStack-API-Version": "channel latest"}


def new_id():
    return str(uuid.uuid4())


def channel_body(port=8082, protocol="tcp", **fields):
    return {
        "channel": {
            "name": f"service-{port}",
            "protocol": protocol,
            "ports": [port],
            "backends": [{"host": "192.0.2.10"}],
        }
        | fields
    }


def record_usage(database, day, project, channel, *counts):
    """Store usage as if a new relay had carried it."""
    counted = dict(zip(usage.COUNTS, counts, strict=True))
    report = UsageReport(
        host="node1",
        file_id=uuid.uuid4().hex,
        date=datetime.date.fromisoformat(day),
        entries=[
            UsageEntry(project_id=project, channel_id=channel, **counted)
        ],
    )
    database.write(lambda connection: usage.store(connection, report))


def _configure(directory, text=""):
    path = pathlib.Path(directory, "channelsvc.conf")
    path.write_text(
        f"[DEFAULT]\nstate_path = {directory}\n"
        "transport_url = kombu+memory:///\n"
        f"[database]\nconnection = sqlite:///{directory}/channelsvc.db\n"
        "sqlite_synchronous = false\n"
        "[api]\nport = 0\nthreads = 8\nauth_strategy = static\n"
        f"token_file = {directory}/tokens.yaml\n"
        "[inventory]\ndriver = static\n"
        f"[oslo_messaging_notifications]\ndriver = test\n{text}"
    )
    return options.parse(options.new(), [f"--config-file={path}"], [])


@functools.cache
def _empty_database():
    with tempfile.TemporaryDirectory() as directory:
        migration.sync(_configure(directory))
        return pathlib.Path(directory, "channelsvc.db").read_bytes()


class Api(fixtures.Fixture):
    """A running API, with Neutron's networks in ``inventory``."""

    def __init__(self, config=""):
        super().__init__()
        self._config = config

    def _setUp(self):
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.config_file = self.directory / "channelsvc.conf"
        (self.directory / "tokens.yaml").write_text(TOKEN_FILE)
        (self.directory / "channelsvc.db").write_bytes(_empty_database())
        self.conf = _configure(self.directory, self._config)
        server = Server(self.conf, transport.connect(self.conf))
        self.resources = resources = server.resources
        self.database, self.registry = resources.database, server.registry
        self.database.keys.create()
        self.inventory, self.hints = {}, []
        #: As Nova has them: by project, each server's metadata.
        self.servers = {}
        resources.agents = resources.conductor = resources.probes = self
        self.sync = InventorySync(self, self.database, self, resources.audit)
        server.start()
        self.addCleanup(server.stop)
        self.url = server.url
        notified.reset()

    def notify(self, hint):
        self.hints += [change.network_id for change in hint.changes]

    def read(self, network_ids, previous):
        known = self.inventory
        return Reading(
            [known[each] for each in network_ids if each in known],
            [each for each in network_ids if each not in known],
        )

    def servers_of(self, project_id):
        return self.servers.get(project_id, {})

    def networks_of(self, server_id):
        return {
            network.id
            for network in self.inventory.values()
            if any(port.instance_id == server_id for port in network.ports)
        }

    def read_network(self, network_id, timeout):
        return bool(self.sync.copy([network_id]).networks)

    def read_server(self, server_id):
        self.publish()

    def read_port(self, port_id):
        self.publish()

    def connections(self, host, question):
        held = Connection(
            transport="tcp",
            binding_id="b3f1c2d4-7a58-4e0b-9c16-2d8e5f7a9b01",
            network_id="7c1f0a52-5d0e-4f0b-9c55-0d6f5d1f8a01",
            project_id="alice",
            port_id="0b9d6c3e-1f47-4a28-9e5b-7d2c4f6a8b05",
            instance_id="5d9e2a47-6b1c-4f83-a0d5-3c7e9b1f2a04",
            source="10.0.0.10",
            source_port=40312,
            destination="169.254.169.254",
            destination_port=8082,
            seconds=73.2,
            idle_seconds=13.1,
            bytes_from_guest=48213,
            bytes_to_guest=912,
        )
        return Answer(connections=[held], matching=1)

    def probe(self, host, channel_id, binding_id):
        attempt = Attempt(host="192.0.2.10", port=8082, dialled=[8082])
        return Probe(limits_hit=[], attempts=[attempt])

    def publish(self, *networks):
        """Have the conductor notice these networks, and all others."""
        self.inventory |= {network.id: network for network in networks}
        self.sync.copy(list(self.inventory))

    def notifications(self):
        """Return and forget those so far, as (context, message)."""
        self.resources.audit.flush()
        sent = [(each[0], each[1]) for each in notified.NOTIFICATIONS]
        notified.reset()
        return sent


class Calls:
    """Requests to ``self.url``, for a test case."""

    #: Sent with every request.
    HEADERS = {}

    @functools.cached_property
    def session(self):
        session = requests.Session()
        session.trust_env = False
        self.addCleanup(session.close)
        return session

    def request(self, method, path, body=None, user="admin", **more):
        headers = (
            {"X-Auth-Token": user} | self.HEADERS | more.pop("headers", {})
        )
        url = path if "://" in path else f"{self.url}/v1{path}"
        return self.session.request(
            method, url, json=body, headers=headers, timeout=60, **more
        )

    def call(self, method, path, body=None, user="admin", **more):
        """Return the object in a response that must be a success."""
        response = self.request(method, path, body, user, **more)
        self.assertLess(response.status_code, 300, response.text)
        return next(iter(response.json().values())) if response.text else None

    def refused(self, status, words, *arguments, **more):
        """Check that a request fails, and that its error has these words."""
        response = self.request(*arguments, **more)
        self.assertEqual(status, response.status_code, response.text)
        error = response.json()["errors"][0]
        self.assertIn(words, error["detail"])
        return error

    def channel(self, port=8082, user="admin", **fields):
        """Create a channel, public if it is the admin's; return its id."""
        if user == "admin":
            fields.setdefault("visibility", "public")
        body = channel_body(port, **fields)
        return self.call("POST", "/channels", body, user)["id"]

    def edit(self, channel, user="admin", **fields):
        body = {"channel": fields}
        return self.call("PATCH", f"/channels/{channel}", body, user)

    def binding_body(self, channel, network, **fields):
        ids = {"channel_id": channel, "network_id": network}
        return {"binding": ids | fields}

    def bind(self, channel, network, user="alice", **fields):
        body = self.binding_body(channel, network, **fields)
        return self.call("POST", "/bindings", body, user)

    def binding(self, binding, user="admin"):
        return self.call("GET", f"/bindings/{binding['id']}", user=user)

    def bindings(self, **filters):
        return self.call("GET", "/bindings", params=filters)

    def rule(self, channel, **fields):
        body = {"rule": {"channel_id": channel} | fields}
        return self.call("POST", "/rules", body)

    def set_quota(self, project, **fields):
        return self.call("PATCH", f"/quotas/{project}", {"quota": fields})


class ApiTestCase(Calls, base.TestCase):
    """alice owns the network ``blue``, and bob ``red``."""

    CONFIG = ""

    def setUp(self):
        super().setUp()
        self.api = self.useFixture(Api(self.configuration()))
        self.url = self.api.url
        self.blue, self.red = new_id(), new_id()
        self.api.publish(
            self.make_network("alice", id=self.blue, name="blue"),
            self.make_network("bob", id=self.red, name="red"),
        )

    def configuration(self):
        return self.CONFIG

    def make_network(self, project, **fields):
        identity = fields.pop("id", None) or new_id()
        return Network.model_validate(
            {"id": identity, "project_id": project, "anchors": [identity]}
            | fields
        )

    def network(self, project="alice", **fields):
        """Add a network to the inventory, or change one; return its id."""
        network = self.make_network(project, **fields)
        self.api.publish(network)
        return network.id

    def plan(self, network):
        """Return the channels that hosts are told to serve there, by id."""
        database = self.api.database
        request = PlanRequest(host="node1", known={network: 0})
        with database.reading() as connection:
            wanted = plans.revisions(connection, request)
            _, served = plans.read(connection, database.keys, "node1", wanted)
        return {channel.id: channel for channel in served}

    def report(self, binding=None, host="node1", age=0, **fields):
        """Store an agent's report, of serving a binding if one is given."""
        said = {}
        if binding:
            channel = self.call("GET", f"/channels/{binding['channel_id']}")
            serving = {
                "id": binding["id"],
                "revision": binding["revision"],
                "channel_revision": channel["revision"],
                "state": "serving",
            }
            said["anchors"] = [binding["network_id"]]
            said["bindings"] = [BindingReport.model_validate(serving | fields)]
        report = Report(
            host=host, version="1.0.0", interval=600, full=True, **said
        )
        with self.api.database.writing() as connection:
            reports.store(connection, report, 1, time.time() - age)

    def record_usage(self, *arguments):
        record_usage(self.api.database, *arguments)

    def rewrite(self, name, text):
        """Edit one of the service's files, so that its time moves on."""
        path = self.api.directory / name
        before = path.stat().st_mtime if path.exists() else 0
        path.write_text(text)
        moment = max(before + 1, time.time())
        os.utime(path, (moment, moment))
