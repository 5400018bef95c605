"""Who may dial what through the proxy, and how it finds the guest's host."""

import json
import threading

import fixtures
import sqlalchemy as sa

from channelsvc.db import targets
from channelsvc.db.tables import observed
from channelsvc.host.ticket import Result
from channelsvc.proxy import dialler, directory, rereading
from channelsvc.sandbox import waiting
from channelsvc.tests import api
from channelsvc.tests.unit.proxy import base
from channelsvc.tests.unit.proxy.base import PORT


class AccessTest(base.ProxyTestCase):
    def test_each_name_of_a_guest_leads_to_the_callers_own(self):
        self.start()
        port_id = self.port_ids[self.vm]
        for name in self.vm, self.vm.upper(), port_id, "10.0.0.10":
            self.assert_echoes(self.connect(f"{name}:{PORT}"))
        self.connect(f"10.0.0.10:{PORT}", base.basic("anyone", "bob"))
        self.assertEqual(
            [(self.vm, "alice")] * 4 + [(self.other, "bob")],
            [(x.instance_id, who.user_id) for x, who in self.host.tickets],
        )

    def test_a_missing_or_bad_credential_gets_407(self):
        self.start()
        for credential in (
            None,
            "Bearer",
            "Bearer nobody",
            "Bearer é",
            "Basic !",
            "Digest alice",
            base.basic("alice", "wrong"),
        ):
            answer = self.refusal(credential=credential)
            self.assertStartsWith(answer, "HTTP/1.1 407 ")
            self.assertIn("Proxy-Authenticate: Basic", answer)
        self.assertEqual([], self.host.tickets)

    def test_what_is_forbidden_looks_like_what_does_not_exist(self):
        self.start()
        unbound = api.new_id()
        self.port_ids[unbound] = api.new_id()
        self.api.publish(self.with_guest("alice", api.new_id(), unbound))
        self.connect()  # A remembered path must not serve the others.
        answers = {
            self.refusal(f"{api.new_id()}:{PORT}"),
            self.refusal(f"example.com:{PORT}"),
            self.refusal(f"127.0.0.1:{PORT}"),
            self.refusal(f"{self.other}:{PORT}"),
            self.refusal(f"{unbound}:{PORT}"),
            self.refusal(f"{self.vm}:22"),
            *(
                self.refusal(credential=f"Bearer {user}")
                for user in ("bob", "alice-reader", "admin")
            ),
        }
        [answer] = answers
        self.assertStartsWith(answer, "HTTP/1.1 403 ")
        self.assertEqual(1, len(self.host.tickets))

    def test_an_address_is_ambiguous_as_soon_as_two_targets_have_it(self):
        self.start()
        node = self.inbound("node", 9200, "owner")
        self.bind(node, self.blue)
        self.connect("10.0.0.10:9200", "Bearer admin")
        self.bind(node, self.red, "bob")
        self.assert_status(409, "10.0.0.10:9200", "Bearer admin")
        self.connect(f"{self.other}:9200", "Bearer admin")

    def test_malformed_targets_get_400(self):
        self.start()
        for target in "vm", "vm:0", "vm:70000", "[vm:1", "a@vm:1", "vm:1/x":
            self.assert_status(400, target)

    def test_prometheus_discovers_only_what_its_credential_may_dial(self):
        self.start()
        for channel in "ssh", self.ssh:
            status, body = self.get(
                f"/v1/channels/{channel}/prometheus", base.basic("", "bob")
            )
            self.assertEqual(
                (200, [[f"{self.other}:{PORT}"]]),
                (status, [each["targets"] for each in json.loads(body)]),
            )
        path = "/v1/channels/ssh/prometheus"
        self.assertEqual(401, self.get(path)[0])
        hidden = self.get(path, "Bearer bob-reader")
        absent = self.get("/v1/channels/none/prometheus", "Bearer bob")
        self.assertEqual((403, hidden), (hidden[0], absent))

    def test_each_connection_has_a_record_that_names_the_user(self):
        self.start()
        with self.connect() as sock:
            self.assert_echoes(sock)
        self.records(1)
        self.refusal(credential="Bearer bob")
        served, refused = self.records(2)
        wanted = {
            "user_id": "alice",
            "channel_id": self.ssh,
            "instance_id": self.vm,
            "port": PORT,
            "host": "node1",
            "status": 200,
            "reason": "finished",
            "bytes_to_guest": 5,
            "bytes_from_guest": 5,
        }
        self.assertEqual(wanted, {name: served[name] for name in wanted})
        self.assertEqual(
            ("bob", 403, None),
            (refused["user_id"], refused["status"], refused["instance_id"]),
        )
        self.assertEqual(
            1,
            self.metric("requests_total", kind="connect", reason="forbidden"),
        )
        self.assertEqual(5, self.metric("bytes_total", direction="to_guests"))
        self.assertEqual(0, self.metric("open_connections"))


class RouteTest(base.ProxyTestCase):
    def setUp(self):
        super().setUp()
        self.patch(dialler, "HEAD_START", 0.02)
        self.patch(dialler, "SUSPECT_AFTER", 0.02)
        self.patch(dialler, "RETRY_AFTER", 0.02)

    def count_lookups(self):
        lookups, named = [], targets.named
        self.patch(targets, "named", lambda *x: lookups.append(x) or named(*x))
        return lookups

    def move_to_node2(self):
        # Only Neutron knows, until the proxy has a conductor read it.
        moved = self.with_guest("alice", self.blue, self.vm, host="node2")
        self.api.inventory[self.blue] = moved.model_copy(
            update={"anchors": ["elsewhere"]}
        )

    def test_a_guests_failures_point_to_its_security_group(self):
        self.start(connect_timeout=0.5)
        for self.host.result, status in (
            (Result.REFUSED, 502),
            (Result.TIMED_OUT, 504),
            (None, 504),
            (Result.BAD_TICKET, 502),
            (Result.NO_SITE, 502),
        ):
            answer = self.refusal()
            self.assertStartsWith(answer, f"HTTP/1.1 {status} ")
            self.assertIn("security group", answer)
            self.assertNotIn("node1", answer)
        self.host.result = Result.OVER_LIMIT
        self.assert_status(429)

    def test_the_host_that_reaches_the_guest_is_found_and_remembered(self):
        self.patch(dialler, "SUSPECT_AFTER", base.PATIENCE)
        second = self.add_host("node2")
        self.host.result = None
        self.start()
        self.assert_echoes(self.connect())
        self.patch(dialler, "HEAD_START", base.PATIENCE)
        lookups = self.count_lookups()
        self.assert_echoes(self.connect())
        self.assertEqual([], lookups)
        self.assertEqual(2, len(second.tickets))

    def test_a_discovered_guest_needs_no_lookup_until_it_is_unbound(self):
        self.patch(dialler, "HEAD_START", base.PATIENCE)
        self.start()
        lookups = self.count_lookups()
        self.discover()
        self.assert_echoes(self.connect())
        self.assertEqual([], lookups)
        for user in "bob", "alice-reader":
            self.assert_status(403, credential=f"Bearer {user}")
        self.assert_status(403, f"{self.other}:{PORT}")
        self.call("DELETE", f"/bindings/{self.bound['id']}")
        waiting.until(
            lambda: b" 403 " in base.read_until(self.ask()), "the refusal"
        )

    def test_discovery_keeps_the_host_that_reaches_the_guest(self):
        self.patch(dialler, "SUSPECT_AFTER", base.PATIENCE)
        self.add_host("node2")
        self.host.result = None
        self.start()
        self.discover()
        self.assert_echoes(self.connect())
        self.patch(dialler, "HEAD_START", base.PATIENCE)
        self.discover()
        self.assert_echoes(self.connect())
        self.assertEqual(1, len(self.host.tickets))

    def discover(self):
        status, _ = self.get("/v1/channels/ssh/prometheus", "Bearer alice")
        self.assertEqual(200, status)

    def test_a_guest_that_moved_is_reached_by_the_same_request(self):
        second = self.add_host("node2", ["elsewhere"])
        self.start()
        self.connect()
        self.host.result = None
        self.move_to_node2()
        self.assert_echoes(self.connect())
        self.assertEqual(1, len(second.tickets))

    def test_a_move_after_the_first_read_is_followed_too(self):
        self.patch(rereading, "NETWORK_SPACING", 0)
        self.add_host("node2", ["elsewhere"])
        self.host.result = None
        read = self.api.read_network

        def read_and_then_move(*asked):
            read(*asked)
            self.move_to_node2()

        self.api.read_network = read_and_then_move
        self.start()
        self.assert_echoes(self.connect())

    def test_a_host_is_given_time_to_learn_of_its_guest(self):
        self.host.result = Result.NO_SITE
        self.api.read_network = lambda *_: setattr(
            self.host, "result", Result.OK
        )
        self.start()
        self.assert_echoes(self.connect())
        self.assertEqual(2, len(self.host.tickets))

    def test_failures_do_not_flood_the_conductor(self):
        self.patch(rereading, "NETWORK_SPACING", 600)
        reads = []
        self.api.read_network = lambda *asked: reads.append(asked[0])
        self.host.result = Result.UNREACHABLE
        self.start()
        for _ in range(4):
            self.assert_status(504)
        self.assertEqual([self.blue], reads)

    def give_ports(self, instances):
        """Put only these servers on ``blue``; return their ports' ids."""
        ids = sorted(api.new_id() for _ in instances)
        ports = [
            {
                "id": port_id,
                "project_id": "alice",
                "mac_address": f"fa:16:3e:00:01:{number:02x}",
                "fixed_ips": [f"10.0.0.{20 + number}"],
                "instance_id": instances[number],
                "host": "node1",
            }
            for number, port_id in enumerate(ids)
        ]
        self.api.publish(self.make_network("alice", id=self.blue, ports=ports))
        return ids

    def test_a_server_is_reached_at_the_last_of_many_ports(self):
        for name in "second", "third", "fourth":
            self.bind(self.inbound(name, PORT, "guest_project"), self.blue)
        self.host.result = Result.TIMED_OUT
        self.host.results[self.give_ports([self.vm] * 5)[-1]] = Result.OK
        self.start()
        self.assert_echoes(self.connect())

    def test_a_server_with_too_many_ports_is_to_be_dialled_by_port(self):
        self.host.result = Result.TIMED_OUT
        last = self.give_ports([self.vm] * (directory.MAX_TARGETS + 1))[-1]
        self.host.results[last] = Result.OK
        self.start()
        self.assertIn("dial the id of the port", self.refusal())
        self.connect(f"{last}:{PORT}")

    def test_a_silent_guest_leaves_the_reads_to_one_that_moves(self):
        self.patch(rereading, "NETWORK_SPACING", 0)
        self.patch(rereading, "USER_BURST", 6)
        self.patch(rereading, "USER_SPACING", 600)
        silent = api.new_id()
        self.give_ports([silent, self.vm])
        self.host.result = Result.TIMED_OUT
        reads, read = [], self.api.read_network
        self.api.read_network = lambda *x: reads.append(x) or read(*x)
        self.add_host("node2", ["elsewhere"])
        self.start()
        for _ in range(5):
            self.assert_status(504, f"{silent}:{PORT}")
        self.assertEqual(dialler.ROUNDS + 1, len(reads))
        self.move_to_node2()
        self.assert_echoes(self.connect())

    def test_slow_paths_are_looked_up_only_so_often(self):
        self.patch(dialler, "HEAD_START", 0.01)
        self.patch(dialler, "SUSPECT_AFTER", base.PATIENCE)
        self.patch(dialler, "SPARE_LOOKUP_SPACING", 600)
        self.start(connect_timeout=1)
        self.connect()
        lookups, named = [], directory.targets.named
        self.patch(
            directory.targets,
            "named",
            lambda *x: lookups.append(x) or named(*x),
        )
        self.host.result = None
        for sock in [self.ask() for _ in range(5)]:
            self.assertIn(b" 504 ", base.read_until(sock))
        self.assertEqual(1, len(waiting.until(lambda: lookups, "a lookup")))

    def test_reads_for_silent_guests_back_off_until_something_changes(self):
        now = 0
        pace = rereading.Pace(lambda: now)
        guest = rereading.Guest(self.blue, "port", PORT)

        def read_at(seconds, revision):
            nonlocal now
            times = []
            for now in seconds:
                pace.note_silence(guest)
                if pace.take("alice", guest, revision):
                    times.append(now)
            return times

        self.assertEqual(
            [0, 10, 30, 70, 150, 310, 610, 910], read_at(range(1000), 1)
        )
        self.assertEqual([1000, 1010, 1030], read_at(range(1000, 1040), 2))
        # One that answered lately may be in the middle of a migration.
        pace.note_answer(guest)
        self.assertEqual([1040, 1043, 1046], read_at(range(1040, 1049, 3), 2))

    def test_a_change_of_the_network_drops_its_remembered_paths(self):
        """This host would still accept the ticket, as a stale relay would."""
        self.start()
        self.connect()
        self.call("DELETE", f"/bindings/{self.bound['id']}")
        waiting.until(
            lambda: b" 403 " in base.read_until(self.ask()), "the refusal"
        )

    def test_an_address_that_changed_hands_is_not_under_the_old_name(self):
        self.start()
        self.connect()
        newcomer = api.new_id()
        self.port_ids[newcomer] = self.port_ids[self.vm]
        self.api.publish(self.with_guest("alice", self.blue, newcomer))
        self.host.result = Result.UNKNOWN_TARGET
        self.assert_status(403)
        self.assertEqual(
            {self.vm}, {x.instance_id for x, _ in self.host.tickets}
        )

    def test_known_guests_are_served_while_the_database_hangs(self):
        self.start()
        held = self.connect()
        waiting.until(lambda: self.get("/healthcheck")[0] == 200, "health")
        self.patch(dialler, "HEAD_START", base.PATIENCE)
        self.patch(directory, "DATABASE_SECONDS", 0.1)
        over = threading.Event()
        self.addCleanup(over.set)
        self.useFixture(
            fixtures.MockPatchObject(
                directory.Directory, "_inbound", lambda *_: over.wait() and []
            )
        )
        self.assert_status(503, f"{self.other}:{PORT}", "Bearer bob")
        self.assert_echoes(held)
        self.assert_echoes(self.connect())
        waiting.until(lambda: self.get("/healthcheck")[0] == 503, "the check")

    def test_a_queue_of_lookups_is_cut_short_and_delays_no_discovery(self):
        self.patch(directory, "DATABASE_SECONDS", 2 * base.PATIENCE)
        self.patch(directory, "TURN_SECONDS", 0.1)
        self.start()
        over, begun, named = threading.Event(), [], targets.named
        self.addCleanup(over.set)

        def slow(*arguments):
            begun.append(True)
            over.wait()
            return named(*arguments)

        self.patch(targets, "named", slow)
        first = self.ask(), self.ask()
        waiting.until(lambda: len(begun) == 2, "two lookups")
        self.assertIn("Too many of your requests", self.refusal())
        self.discover()
        over.set()
        for sock in first:
            self.assertIn(b" 200 ", base.read_until(sock))

    def test_a_proxy_without_the_fernet_keys_says_so(self):
        with self.api.database.writing() as connection:
            table = observed.tunnel_endpoints
            connection.execute(sa.update(table).values(secret="another's"))
        self.start()
        self.discover()
        self.assertIn("Fernet keys", self.refusal())
