"""The schema, and two API processes at once, on each kind of database."""

from concurrent import futures
import pathlib
import sys
import threading

from alembic import autogenerate
from alembic.runtime.migration import MigrationContext
import requests
import sqlalchemy as sa

from channelsvc import conf as options
from channelsvc.conductor.service import Conductor
from channelsvc.db import locks, migration, tables
from channelsvc.db.engine import Database
from channelsvc.db.intent import claims
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import api, base, daemon, servers
from channelsvc.tests.deployment import Deployment

BIN = pathlib.Path(sys.executable).parent
#: The statement by which release 0.1.0 takes the intent lock.
RELEASED_LOCK = "UPDATE intent_lock SET turn=(intent_lock.turn + 1)"
WAITERS = "Innodb_row_lock_current_waits"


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
        #: Of the networks that are not alice's.
        self.owners = {}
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
                "project_id": self.owners.get(x, "alice"),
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
        for name, command in (
            ("api", self.service.command("api")),
            ("wsgi", wsgi),
        ):
            process = daemon.Daemon(name, command, self.directory, environment)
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
        """Send (method, path, body) at once; return the sorted statuses."""
        barrier = threading.Barrier(len(calls))

        def send(index, call):
            method, path, body = call
            barrier.wait()
            return requests.request(
                method,
                f"{self.urls[index % 2]}/v1{path}",
                json=body,
                headers={"X-Auth-Token": "admin"},
                timeout=300,
            ).status_code

        with futures.ThreadPoolExecutor(len(calls)) as pool:
            return sorted(pool.map(send, range(len(calls)), calls))

    def bind_call(self, channel, network):
        return "POST", "/bindings", self.binding_body(channel, network)

    def test_migrations_match_the_models(self):
        migration.sync(self.conf)
        migration.sync(self.conf)
        self.assertEqual(migration.head(), migration.current(self.database))
        with self.database.reading() as connection:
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
        self.check_projects()
        if self.server:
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

    def check_projects(self):
        """Only MariaDB has a lock for each."""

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

    def check_projects(self):
        self.owners = {api.new_id(): f"p{number}" for number in range(4)}
        self.assertEqual(4, len(locks.rows_of(self.owners.values())))
        self.networks += self.owners
        self.write_inventory()
        waiting.until(
            lambda: len(self.call("GET", "/networks")) == len(self.networks),
            "the projects' networks",
            daemon.PATIENCE,
        )
        self.check_who_waits_for_whom()
        self.check_a_channel_and_its_binds_agree()

    def counter(self, name):
        shown = self.server.execute(f"show global status like '{name}'")
        return int(shown.split()[1])

    def check_who_waits_for_whom(self):
        def waits(hold, call):
            with futures.ThreadPoolExecutor(1) as pool:
                with self.database.writing() as connection:
                    hold(connection)
                    sent = pool.submit(self.race, [call])
                    waiting.until(
                        lambda: sent.done() or self.counter(WAITERS),
                        "an answer, or a wait",
                        daemon.PATIENCE,
                    )
                    waited = not sent.done()
                self.assertEqual([201], sent.result())
            return waited

        def project(connection):
            self.assertTrue(locks.lock_projects(connection, ["p0"]))

        def released(connection):
            connection.exec_driver_sql(RELEASED_LOCK)

        # Its changes take the whole lock, and so would wait too.
        self.conductor.stop()
        own, other, third, _ = self.owners
        channel = self.channel(4000)
        create = "POST", "/channels", api.channel_body()
        self.assertFalse(waits(project, self.bind_call(channel, other)))
        self.assertTrue(waits(project, self.bind_call(channel, own)))
        self.assertTrue(waits(project, create))
        self.assertTrue(waits(released, self.bind_call(channel, third)))

    def check_a_channel_and_its_binds_agree(self):
        """An owner takes another port while other projects bind."""
        self.set_quota("p0", backend_cidrs=["192.0.2.0/24"])
        deadlocks = self.counter("Innodb_deadlocks")
        for port in range(5000, 5006, 2):
            rival = self.channel(port + 1)
            moved = self.channel(port, project_id="p0", delegated=True)
            path = f"/channels/{moved}"
            calls = [
                ("PATCH", path, {"channel": {"ports": [port + 1]}}),
                ("PATCH", "/quotas/p1", {"quota": {"channels": port}}),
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
        self.assertEqual(deadlocks, self.counter("Innodb_deadlocks"))


class PostgreSqlTest(DatabaseTests, base.SealedTestCase):
    def connection(self):
        self.server = self.useFixture(servers.PostgreSQL())
        return self.server.create_database("channel")
