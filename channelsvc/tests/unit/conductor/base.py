"""A real database with the schema, and ways to put intent into it."""

import contextlib
import sqlite3
import uuid

from sqlalchemy import event

from channelsvc import audit
from channelsvc.conductor import plans
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db import migration
from channelsvc.db.engine import Database
from channelsvc.db.intent import bindings, channels
from channelsvc.db.observed import networks, reports
from channelsvc.inventory.source import Reading
from channelsvc.model.intent import history
from channelsvc.model.intent.binding import Binding
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.observed.network import Network, Port
from channelsvc.model.wire.plan import HostPlan, PlanRequest
from channelsvc.model.wire.report import BindingReport, Report
from channelsvc.tests import base


def new_id():
    return str(uuid.uuid4())


def network(name="blue", **fields):
    defaults = {
        "id": new_id(),
        "name": name,
        "project_id": "alice",
        "anchors": [f"namespace:{name}"],
    }
    return Network(**defaults | fields)


def port(address="10.0.0.10", **fields):
    defaults = {"id": new_id(), "project_id": "alice", "fixed_ips": [address]}
    return Port(**defaults | fields)


class Clock:
    def __init__(self):
        self.now = 1_000_000.0

    def __call__(self):
        return self.now


class Hints:
    """Takes the place of the bus, and keeps what was cast and notified."""

    def __init__(self):
        self.changes = []
        self.events = []

    def send_binding_changes(self, binding_changes):
        self.events += [
            event.type for event in audit.events_of(binding_changes)
        ]

    def notify(self, hint):
        self.changes += hint.changes


class Networks(dict):
    """An inventory in memory."""

    def read(self, network_ids, previous):
        return Reading(
            [self[key] for key in network_ids if key in self],
            [key for key in network_ids if key not in self],
        )


class DatabaseTestCase(base.TestCase):
    REPORT_INTERVAL = 10
    _migrated = b""

    def database_url(self):
        """Copy an empty database: migrating costs more than most tests."""
        path = self.write_file(DatabaseTestCase._migrated)
        url = f"sqlite:///{path}"
        if not DatabaseTestCase._migrated:
            migration.sync(self.make_conf(database={"connection": url}))
            with contextlib.closing(sqlite3.connect(path)) as connection:
                DatabaseTestCase._migrated = connection.serialize()
        return url

    def setUp(self):
        super().setUp()
        self.conf = self.make_conf(
            database={"connection": self.database_url()}
        )
        migration.sync(self.conf)
        self.database = Database(self.conf)
        self.addCleanup(self.database.close)
        self.clock = Clock()
        self.hints = Hints()
        self.use(Networks())
        self.sequences = {}

    def use(self, source):
        self.source = source
        self.sync = InventorySync(
            source, self.database, self.hints, self.hints, self.clock
        )

    def put(self, *some):
        """Copy networks into SQL, and return the first."""
        self.source.update((each.id, each) for each in some)
        self.sync.copy([each.id for each in some])
        return some[0]

    def stored(self, network_id):
        with self.database.reading() as connection:
            return networks.get(connection, network_id)

    def add_channel(self, **fields):
        defaults = {
            "name": "metrics",
            "project_id": "admin",
            "visibility": "public",
            "protocol": "http",
            "ports": [8082],
            "backends": [Backend(host="192.0.2.1")],
        }
        channel = Channel(**history.new() | defaults | fields)
        with self.database.writing() as connection:
            channels.insert(connection, self.database.keys, channel)
        return channel

    def bind(self, network_id, channel=None, **fields):
        defaults = {
            "channel_id": (channel or self.add_channel()).id,
            "network_id": network_id,
            "project_id": "alice",
            "decision": "approved",
        }
        binding = Binding(**history.new() | defaults | fields)

        def work(connection):
            # First, as the API does, or a race with a copy can deadlock.
            networks.lock(connection, [binding.scope_id])
            bindings.insert(connection, [binding])
            networks.bump(connection, [binding.scope_id])

        self.database.write(work)
        return binding

    def unbind(self, binding):
        with self.database.writing() as connection:
            bindings.delete(connection, [binding.id])
            networks.bump(connection, [binding.scope_id])

    def bindings_of(self, network_id):
        with self.database.reading() as connection:
            return bindings.on_networks(connection, [network_id])

    def plan(self, *anchors, host="node1", **fields):
        request = PlanRequest(host=host, anchors=list(anchors), **fields)
        return HostPlan.model_validate_json(
            plans.build(self.database, request, [])
        )

    def report(self, host="node1", skip=0, **fields):
        self.sequences[host] = self.sequences.get(host, 0) + 1 + skip
        report = Report(
            host=host, version="1", interval=self.REPORT_INTERVAL, **fields
        )
        with self.database.writing() as connection:
            return reports.store(
                connection, report, self.sequences[host], self.clock()
            )

    def serving(self, binding, **fields):
        defaults = {"revision": 1, "channel_revision": 1, "state": "serving"}
        return BindingReport(id=binding.id, **defaults | fields)

    def statuses(self, some, show_hosts=False):
        with self.database.reading() as connection:
            found = channels.get_many(
                connection, [each.channel_id for each in some]
            )
            return reports.statuses(
                connection, some, found, show_hosts, self.clock()
            )

    def status(self, binding, show_hosts=False):
        return self.statuses([binding], show_hosts)[binding.id]

    def statements(self, work):
        """Return the SQL that ``work`` runs."""
        seen = []

        def note(connection, cursor, statement, *rest):
            seen.append(statement)

        event.listen(self.database.engine, "before_cursor_execute", note)
        try:
            work()
        finally:
            event.remove(self.database.engine, "before_cursor_execute", note)
        return seen
