"""The schema, and two API processes at once, on each kind of database."""

from concurrent import futures
import contextlib
import itertools
import pathlib
import shutil
import sqlite3
import sys
import threading
import time

from alembic import autogenerate, command
from alembic.runtime.migration import MigrationContext
import requests
import sqlalchemy as sa

from channelsvc import conf as options
from channelsvc.conductor.service import Conductor
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db import locks, migration, recipients, tables
from channelsvc.db.engine import Database
from channelsvc.db.intent import bindings, claims, sharing
from channelsvc.db.observed import reports
from channelsvc.model.wire.hint import NetworkRevision
from channelsvc.model.wire.report import KEPT_PREFIX, Report
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import api, base, daemon, servers
from channelsvc.tests.compatibility.releases import LATEST
from channelsvc.tests.deployment import Deployment
from channelsvc.tests.unit.conductor import base as conductor_base

BIN = pathlib.Path(sys.executable).parent
#: The statement by which release 0.1.0 takes the intent lock.
RELEASED_LOCK = "UPDATE intent_lock SET turn=(intent_lock.turn + 1)"
OWNERS = "alice", "bob", "carol", "dave"


def row_counts(connection, names):
    return {
        name: connection.scalar(sa.text(f"SELECT count(*) FROM {name}"))
        for name in names
    }


class DatabaseTests(api.Calls):
    """One API is channelsvc-api, and the other runs under gunicorn."""

    TIMEOUT = 900
    server = None

    def setUp(self):
        super().setUp()
        self.service = Deployment(self.temp_dir())
        self.directory, self.url = self.service.directory, self.service.url
        self.urls = [self.url, "http://127.0.0.1:9798"]
        self.networks = [api.new_id() for _ in range(6)]
        self.write_inventory()
        self.service.token_file.write_text(api.TOKEN_FILE)
        self.service.configure(
            f"[DEFAULT]\nstate_path = {self.directory}",
            "transport_url = kombu+memory:///",
            f"[database]\nconnection = {self.connection()}",
        )
        option = f"--config-file={self.service.config_file}"
        self.conf = options.parse(options.new(), [option], [])
        self.database = Database(self.conf)
        self.addCleanup(self.database.close)

    def write_inventory(self):
        self.service.write_inventory(
            {
                "id": x,
                "name": f"n{i}",
                "namespace": f"n{i}",
                "project_id": "alice",
            }
            for i, x in enumerate(self.networks)
        )

    def start(self):
        self.service.sync_database()
        wsgi = [
            BIN / "gunicorn",
            "--bind=127.0.0.1:9798",
            "--threads=8",
            "--timeout=300",
            "channelsvc.wsgi.api:application",
        ]
        environment = {
            "HOME": str(self.directory),
            "OS_CHANNELSVC_CONFIG_DIR": str(self.directory),
        }
        for name, words in (
            ("api", self.service.command("api")),
            ("wsgi", wsgi),
        ):
            process = daemon.Daemon(name, words, self.directory, environment)
            self.addCleanup(process.kill)
            process.launch()
        self.conductor = Conductor(self.conf, transport.connect(self.conf))
        self.conductor.start()
        self.addCleanup(self.conductor.stop)
        self.await_health()

    def await_health(self):
        waiting.until(
            lambda: all(
                self.request("GET", f"{url}/healthcheck").ok
                for url in self.urls
            ),
            "both APIs",
            daemon.PATIENCE,
        )

    def race(self, calls):
        """Send (method, path, body[, user]) at once; sort the statuses."""
        barrier = threading.Barrier(len(calls))

        def send(index, call):
            method, path, body, user = (*call, "admin")[:4]
            barrier.wait()
            return requests.request(
                method,
                f"{self.urls[index % 2]}/v1{path}",
                json=body,
                headers={"X-Auth-Token": user} | api.LATEST,
                timeout=300,
            ).status_code

        with futures.ThreadPoolExecutor(len(calls)) as pool:
            return sorted(pool.map(send, range(len(calls)), calls))

    def bind_call(self, channel, network, **fields):
        body = self.binding_body(channel, network, **fields)
        return "POST", "/bindings", body

    def load_released_data(self):
        """Give the released schema the sample's rows; return their counts."""
        keys = LATEST.samples / "test-only-keys"
        shutil.copytree(keys, self.database.keys.directory)
        with contextlib.closing(sqlite3.connect(":memory:")) as sample:
            sample.row_factory = sqlite3.Row
            sample.executescript((LATEST.samples / "database.sql").read_text())
            [[revision]] = sample.execute("SELECT * FROM alembic_version")
            with self.database.writing() as connection:
                command.upgrade(migration._config(connection), revision)
                schema = sa.MetaData()
                schema.reflect(connection)
                filled = []
                for table in schema.sorted_tables:
                    if table.name not in ("alembic_version", "intent_lock"):
                        filled.append(table.name)
                        for row in sample.execute(f"SELECT * FROM {table}"):
                            typed = {
                                x.name: bool(row[x.name])
                                if isinstance(x.type, sa.Boolean)
                                else row[x.name]
                                for x in table.c
                            }
                            plain = sa.table(
                                table.name, *map(sa.column, typed)
                            )
                            connection.execute(plain.insert().values(typed))
                return row_counts(connection, filled)

    def test_released_data_migrates_to_the_models(self):
        released = self.load_released_data()
        self.assertTrue(all(released.values()))
        migration.sync(self.conf)
        migration.sync(self.conf)
        narrow = locks.Extent.of("alice")
        self.assertFalse(
            self.database.change_within(narrow, lambda _, held: held.whole)
        )
        self.assertEqual(migration.head(), migration.current(self.database))
        with self.database.reading() as connection:
            self.assertEqual(released, row_counts(connection, released))
            context = MigrationContext.configure(
                connection, opts={"compare_type": True}
            )
            self.assertEqual(
                [], autogenerate.compare_metadata(context, tables.metadata)
            )
            # Alembic does not compare primary keys.
            for name, table in tables.metadata.tables.items():
                key = sa.inspect(connection).get_pk_constraint(name)
                self.assertEqual(
                    table.primary_key.columns.keys(),
                    key["constrained_columns"],
                )

    def test_two_processes(self):
        # One test, since starting the processes is most of its time.
        self.start()
        self.check_text_is_exact()
        self.check_conflicting_binds_leave_one_winner()
        self.check_quotas_are_exact()
        self.check_a_rule_misses_no_new_network()
        self.check_hints_are_routed()
        if self.server:
            self.check_projects()
            self.check_an_outage()

    def check_text_is_exact(self):
        names = ["A", "a", "a ", "z", "á", "\U0001f4c8", "\U0001f4c9"]
        headers = {f"H{index}": "é" * 500 for index in range(10)}
        for name in reversed(names):
            self.channel(
                name=name,
                tags=[name, *names[:3]] if name not in names[:3] else [name],
                protocol="http",
                http={"headers": headers},
            )
        for name in names:
            (found,) = self.call("GET", "/channels", params={"name": name})
            self.assertEqual(headers, found["http"]["headers"])
        tagged = self.call("GET", "/channels", params={"tags": names[-1]})
        self.assertEqual(names[-1:], [each["name"] for each in tagged])
        for sort, expected in ("name", names), ("created_at", names[::-1]):
            page, seen = {"limit": 2, "sort": sort}, []
            while found := self.call("GET", "/channels", params=page):
                seen += [channel["name"] for channel in found]
                page["marker"] = found[-1]["id"]
            self.assertEqual(expected, seen)

    def check_conflicting_binds_leave_one_winner(self):
        rivals = [self.channel(1688) for _ in range(8)]
        for network in self.networks[:3]:
            calls = [self.bind_call(each, network) for each in rivals]
            self.assertEqual([201] + [409] * 7, self.race(calls))
            self.assertEqual(1, len(self.bindings(network_id=network)))
        same = [self.bind_call(rivals[0], self.networks[3])] * 8
        self.assertEqual([201] + [409] * 7, self.race(same))

    def check_quotas_are_exact(self):
        self.set_quota("alice", bindings=len(self.bindings()) + 3)
        calls = [
            self.bind_call(self.channel(port), network)
            for port, network in enumerate(self.networks * 2, 2000)
        ]
        self.assertEqual([201] * 3 + [409] * 9, self.race(calls))
        self.set_quota("bob", channels=3)
        create = "POST", "/channels", api.channel_body(project_id="bob")
        self.assertEqual([201] * 3 + [409] * 9, self.race([create] * 12))

    def check_a_rule_misses_no_new_network(self):
        rules = []
        for port in range(3000, 3006):
            self.networks.append(api.new_id())
            self.write_inventory()
            rules.append(self.rule(self.channel(port), all_networks=True))
        waiting.until(
            lambda: len(self.call("GET", "/networks")) == len(self.networks),
            "the new networks",
            daemon.PATIENCE,
        )
        self.assertEqual(
            [len(self.networks)] * len(rules),
            [rule["binding_count"] for rule in self.call("GET", "/rules")],
        )
        for rule in rules:
            self.call("DELETE", f"/channels/{rule['channel_id']}?cascade=1")
        self.assertFalse(any(each["rule_id"] for each in self.bindings()))

    def check_hints_are_routed(self):
        """Nothing else would show a query that fails, as all are then told."""
        network_id = self.networks[0]
        for host, full, anchors in (
            ("sited", True, ["namespace:n0"]),
            ("keeping", True, [KEPT_PREFIX + network_id]),
            ("gateway", True, []),
            ("behind", False, []),
            ("elsewhere", True, ["namespace:n1"]),
        ):
            report = Report(
                host=host, version="1", interval=10, full=full, anchors=anchors
            )
            with self.database.writing() as connection:
                reports.store(connection, report, 1, time.time())
        change = NetworkRevision(
            network_id=network_id,
            revision=1,
            anchors=["namespace:n0", "gateway:gateway"],
        )
        self.assertEqual(
            {"sited", "keeping", "gateway", "behind"},
            set(recipients.route(self.database, [change])),
        )

    def check_projects(self):
        self.assertEqual(len(OWNERS), len(locks.rows_of(OWNERS)))
        self.owners = {api.new_id(): name for name in OWNERS}
        # Its own changes would be among those that wait.
        self.conductor.stop()
        for network_id, project in self.owners.items():
            self.copy(network_id, project)
        self.set_quota("alice", bindings=-1)
        self.set_quota("dave", backend_cidrs=["192.0.2.0/24"])
        self.check_who_waits_for_whom()
        self.check_the_whole_lock_is_not_overtaken()
        deadlocks = self.deadlocks()
        self.check_a_channel_and_its_binds_agree()
        self.check_no_bind_outlasts_its_share()
        self.check_one_alias_has_one_server()
        self.check_bindings_follow_their_network()
        self.assertEqual(deadlocks, self.deadlocks())

    def row(self, query):
        with self.database.engine.connect() as connection:
            return connection.exec_driver_sql(query).one()

    def start_waiting(self, pool, work, *arguments):
        """Return a job, once it has ended or waits for a lock."""
        before = self.waiters()
        job = pool.submit(work, *arguments)
        waiting.until(
            lambda: job.done() or self.waiters() > before,
            "an answer, or a wait",
            daemon.PATIENCE,
        )
        return job

    def check_who_waits_for_whom(self):
        def waits(hold, work, *arguments):
            with futures.ThreadPoolExecutor(1) as pool:
                with self.database.writing() as connection:
                    hold(connection)
                    job = self.start_waiting(pool, work, *arguments)
                    waited = not job.done()
                job.result()
            return waited

        def bob(connection):
            locks.lock_names(connection, ["bob"])

        def released(connection):
            connection.exec_driver_sql(RELEASED_LOCK)

        def batch(network, user):
            body = self.binding_body(batched, network)["binding"]
            bind = {"method": "POST", "path": "/v1/bindings", "body": body}
            body = {"batch": {"requests": [bind]}}
            self.call("POST", "/batches", body, user, headers=api.LATEST)

        _, bobs, carols, daves = self.owners
        batched = self.channel(4001)
        self.assertFalse(waits(bob, batch, carols, "carol"))
        self.assertTrue(waits(bob, batch, bobs, "bob"))
        channel = self.channel(4000)
        self.assertFalse(waits(bob, self.bind, channel, carols, "carol"))
        self.assertTrue(waits(bob, self.bind, channel, bobs, "bob"))
        self.assertTrue(waits(bob, self.database.write, released))
        self.assertTrue(waits(released, self.bind, channel, daves, "admin"))
        self.assertFalse(waits(bob, self.copy, carols, "carol"))
        self.assertTrue(waits(bob, self.copy, bobs, "bob"))

    def check_the_whole_lock_is_not_overtaken(self):
        """Otherwise busy projects could put off an admin's revocation."""
        order = []

        def change(extent):
            self.database.change_within(
                extent, lambda *_: order.append(extent)
            )

        # On MySQL the last row, which a wait for bob's does not yet hold.
        later = max(
            map(str, range(999)), key=lambda x: max(locks.rows_of([x]))
        )
        extents = [None, locks.Extent.of(later)]
        with (
            futures.ThreadPoolExecutor(2) as pool,
            self.database.writing() as connection,
        ):
            locks.lock_names(connection, ["bob"])
            for extent in extents:
                job = self.start_waiting(pool, change, extent)
                self.assertFalse(job.done())
        self.assertEqual(extents, order)

    def copy(self, network_id, project, server=None):
        """Store a change of a network, as a conductor does."""
        port = conductor_base.port(project_id=project, instance_id=server)
        network = conductor_base.network(
            api.new_id(), id=network_id, project_id=project, ports=[port]
        )
        source = conductor_base.Networks({network_id: network})
        told = conductor_base.Hints()
        InventorySync(source, self.database, told, told).copy([network_id])

    def check_a_channel_and_its_binds_agree(self):
        """An owner takes another port while other projects bind."""
        for port in 5000, 5002:
            rival = self.channel(port + 1)
            moved = self.channel(port, project_id="dave", delegated=True)
            path = f"/channels/{moved}"
            calls = [
                ("PATCH", path, {"channel": {"ports": [port + 1]}}),
                ("PATCH", "/quotas/bob", {"quota": {"channels": port}}),
                *(
                    self.bind_call(channel, network)
                    for network in self.owners
                    for channel in (moved, rival)
                ),
            ]
            self.assertLessEqual({*self.race(calls)}, {200, 201, 409})
            ports = {
                rival: port + 1,
                moved: self.call("GET", path)["ports"][0],
            }
            bound = [x for x in self.bindings() if x["channel_id"] in ports]
            with self.database.reading() as connection:
                held = claims.of_networks(connection, self.owners)
            for each in bound:
                claim = "tcp", ports[each["channel_id"]]
                self.assertEqual(
                    each["id"], held[each["network_id"]].get(claim)
                )

    def check_no_bind_outlasts_its_share(self):
        """Nor its channel, which is deleted in the second round."""
        users = dict(list(self.owners.items())[:3])
        for port in 6000, 6001:
            channel = self.channel(
                port, project_id="dave", delegated=True, visibility="shared"
            )
            path = f"/channels/{channel}"
            calls = []
            for network, user in users.items():
                self.call("PUT", f"{path}/projects/{user}")
                calls.append((*self.bind_call(channel, network), user))
                calls.append(("DELETE", f"{path}/projects/{user}", None))
            if port % 2:
                calls.append(("DELETE", f"{path}?cascade=true", None))
            self.assertLessEqual({*self.race(calls)}, {201, 204, 404})
            with self.database.reading() as connection:
                self.assertFalse(sharing.of_channel(connection, channel))
                left = bindings.where(connection, channel_id=channel)
            self.assertEqual([], [x for x in left if not x.withdrawn])

    def check_one_alias_has_one_server(self):
        """The servers are of four projects."""
        rpc = {"bus": "trove", "exchange": "trove", "topic": "a.{alias}"}
        channel = self.channel(protocol="rpc", backends=[], ports=[], rpc=rpc)
        guests = [api.new_id() for _ in OWNERS]
        for (network_id, project), server in zip(
            self.owners.items(), guests, strict=True
        ):
            self.copy(network_id, project, server)
        calls = [
            self.bind_call(channel, None, server_id=server, alias="taken")
            for server in guests
        ]
        self.assertEqual([201, 409, 409, 409], self.race(calls))

    def check_bindings_follow_their_network(self):
        network = list(self.owners)[1]
        calls = [
            self.bind_call(self.channel(port), network)
            for port in range(8000, 8004)
        ]
        with futures.ThreadPoolExecutor(1) as pool:
            sent = pool.submit(self.race, calls)
            for project in itertools.islice(itertools.cycle(OWNERS), 40):
                self.copy(network, project)
                with self.database.reading() as connection:
                    found = bindings.on_networks(connection, [network])
                self.assertEqual({project}, {x.project_id for x in found})
                if sent.done():
                    break
            self.assertEqual([201] * len(calls), sent.result())

    def check_an_outage(self):
        before = self.bindings()
        self.server.kill()
        create = "POST", "/channels", api.channel_body()
        read = "GET", "/bindings", None
        self.assertEqual([503] * 4, self.race([create, create, read, read]))
        self.server.start()
        self.await_health()
        self.assertEqual(before, self.bindings())


class SqliteTest(DatabaseTests, base.SealedTestCase):
    def connection(self):
        return f"sqlite:///{self.directory}/channelsvc.db"


class MariaDbTest(DatabaseTests, base.SealedTestCase):
    def connection(self):
        self.server = self.useFixture(servers.MariaDB())
        return self.server.create_database("channel")

    def counter(self, name):
        return int(self.row(f"show global status like '{name}'")[1])

    def waiters(self):
        return self.counter("Innodb_row_lock_current_waits")

    def deadlocks(self):
        return self.counter("Innodb_deadlocks")


class PostgreSqlTest(DatabaseTests, base.SealedTestCase):
    def connection(self):
        self.server = self.useFixture(servers.PostgreSQL())
        return self.server.create_database("channel")

    def waiters(self):
        return self.row("select count(*) from pg_locks where not granted")[0]

    def deadlocks(self):
        return self.server.process.log_tail(10**6).count("deadlock detected")
