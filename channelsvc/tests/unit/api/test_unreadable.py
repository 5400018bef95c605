"""Stored objects that this release cannot read harm nothing else."""

import json
import os

import sqlalchemy as sa

from channelsvc.conductor import plans
from channelsvc.conductor.unreadable_scan import UnreadableScan
from channelsvc.db.intent import channels
from channelsvc.db.keys import KeysError
from channelsvc.db.observed import placements
from channelsvc.db.tables import intent, observed
from channelsvc.model.wire.plan import HostPlan, PlanRequest, PortPlan
from channelsvc.tests import api

WORDS = "this release cannot read"


def plus(**fields):
    return lambda text: json.dumps(json.loads(text) | fields)


#: What a newer release, or a damaged row, may leave in a JSON column.
DAMAGE = {
    "unknown key": plus(from_the_future=True),
    "not an object": lambda text: "[1]",
    "cut short": lambda text: text[:-1],
}


class UnreadableTestCase(api.ApiTestCase):
    """``blue`` has the channels ``odd``, which tests damage, and ``sound``."""

    def setUp(self):
        super().setUp()
        self.odd, self.sound = self.channel(8001), self.channel(8002)
        self.bound = self.bind(self.odd, self.blue)
        self.bind(self.sound, self.blue)
        self.scan = UnreadableScan(
            self.api.database,
            self.api.sync,
            self.api,
            self.api.resources.audit,
        )

    def stored(self, column, key):
        this = next(iter(column.table.primary_key)) == key
        with self.api.database.reading() as connection:
            return connection.scalar(sa.select(column).where(this))

    def store(self, column, key, edit):
        """Change one value as no API would; return a way to put it back."""
        this = next(iter(column.table.primary_key)) == key
        old = self.stored(column, key)
        with self.api.database.writing() as connection:
            update = column.table.update().where(this)
            connection.execute(update.values({column: edit(old)}))
        return lambda: self.store(column, key, lambda _: old)

    def host_plan(self, known=0):
        """Return blue's plan for a host that has the revision ``known``."""
        request = PlanRequest(host="node1", known={self.blue: known})
        text = plans.build(self.api.database, request, [])
        return next(iter(HostPlan.model_validate_json(text).networks), None)

    def served(self):
        return {each.channel_id for each in self.host_plan().bindings}

    def assert_only_odd_is_closed(self, words=WORDS):
        self.assertEqual({self.sound}, self.served())
        for user in "admin", "alice":
            listed = self.call("GET", "/bindings", user=user)
            self.assertEqual(
                {self.odd: "ERROR", self.sound: "IDLE"},
                {each["channel_id"]: each["status"] for each in listed},
            )
            shown = self.binding(self.bound, user)
            self.assertIn(words, shown["status_detail"])
        found = self.call("GET", f"/bindings/{self.bound['id']}/diagnosis")
        self.assertEqual("binding", found["fault"])
        self.call("GET", "/rules")
        self.call("GET", "/networks")


class ChannelTest(UnreadableTestCase):
    def damage(self, edit=DAMAGE["unknown key"]):
        return self.store(intent.channels.c.settings, self.odd, edit)

    def test_it_is_listed_and_closed_whatever_the_damage(self):
        columns = intent.channels.c
        for column, edit in [
            *((columns.settings, edit) for edit in DAMAGE.values()),
            (columns.settings, plus(limits={"from_the_future": 1})),
            (columns.settings, plus(require="tpm")),
            (columns.settings, plus(kind={})),
            (columns.protocol, lambda _: "quic"),
            (columns.approval, lambda _: "by_vote"),
        ]:
            undo = self.store(column, self.odd, edit)
            for user in "admin", "bob":
                odd, sound = self.call("GET", "/channels", user=user)
                self.assertIn(WORDS, odd["unreadable"])
                self.assertEqual("service-8001", odd["name"])
                self.assertNotIn("unreadable", sound)
            self.assert_only_odd_is_closed()
            undo()
        self.assertEqual({self.odd, self.sound}, self.served())

    def test_an_unknown_visibility_takes_no_binding_away(self):
        self.rule(self.odd, project_ids=["carol"])
        self.network("carol")
        before = self.bindings(channel_id=self.odd)
        undo = self.store(
            intent.channels.c.visibility, self.odd, lambda _: "x"
        )
        self.scan.step()
        during = self.bindings(channel_id=self.odd)
        self.assertEqual(["ERROR"] * 2, [each["status"] for each in during])
        self.assertEqual({self.sound}, self.served())
        undo()
        self.scan.step()
        self.assertEqual(before, self.bindings(channel_id=self.odd))

    def test_removing_a_share_withdraws_whatever_the_visibility(self):
        path = f"/channels/{self.odd}/projects/alice"
        self.call("PUT", path)
        self.edit(self.odd, visibility="shared")
        undo = self.store(
            intent.channels.c.visibility, self.odd, lambda _: "x"
        )
        self.call("DELETE", path)
        undo()
        self.assertEqual({self.sound}, self.served())

    def test_what_can_be_read_is_shown(self):
        self.edit(self.odd, tags=["a"], limits={"rate_per_guest": 5})
        self.damage()
        shown = self.call("GET", f"/channels/{self.odd}")
        self.assertEqual(
            ([8001], ["a"], 5),
            (shown["ports"], shown["tags"], shown["limits"]["rate_per_guest"]),
        )
        self.assertIn("from_the_future", shown["unreadable"])

    def test_it_cannot_be_edited_or_bound_but_can_be_deleted(self):
        self.damage()
        before = self.stored(intent.channels.c.settings, self.odd)
        path = f"/channels/{self.odd}"
        rule = {"rule": {"channel_id": self.odd, "all_networks": True}}
        for request in [
            ("PATCH", path, {"channel": {"name": "new"}}),
            ("PUT", f"{path}/tags/new"),
            ("POST", "/bindings", self.binding_body(self.odd, self.red)),
            ("POST", "/rules", rule),
        ]:
            error = self.refused(409, WORDS, *request)
            self.assertEqual("channel.unreadable", error["code"])
        self.assertEqual(
            before, self.stored(intent.channels.c.settings, self.odd)
        )
        self.call("DELETE", f"{path}?cascade=true")
        self.assertEqual(1, len(self.bindings()))

    def test_an_unknown_secret_is_neither_ignored_nor_lost(self):
        token = self.api.database.keys.encrypt('{"private_key": "s3cret"}')
        self.store(intent.channels.c.secrets, self.odd, lambda _: token)
        self.assertEqual({self.sound}, self.served())
        path = f"/channels/{self.odd}"
        self.refused(409, WORDS, "PATCH", path, {"channel": {"name": "new"}})
        shown = self.request("GET", path).text
        self.assertIn(WORDS, shown)
        self.assertNotIn("s3cret", shown)

    def test_a_newer_secret_closes_it_for_readers_with_no_keys(self):
        # Store a secret as if it were new, then give it an unknown name.
        self.patch(channels, "_UNNAMED_SECRETS", ())
        self.odd = self.channel(8003, protocol="http", signing_secret="s3cret")
        self.call("DELETE", f"/bindings/{self.bound['id']}")
        self.bound = self.bind(self.odd, self.blue)
        self.assertEqual("IDLE", self.binding(self.bound)["status"])
        plan = self.plan(self.blue)[self.odd]
        self.assertEqual("s3cret", plan.kind.signing_secret)
        columns, keys = intent.channels.c, self.api.database.keys
        self.assertNotIn("s3cret", self.stored(columns.settings, self.odd))

        self.damage(lambda text: text.replace("signing_secret", "private_key"))
        token = keys.encrypt('{"private_key": "s3cret"}')
        self.store(columns.secrets, self.odd, lambda _: token)
        self.assert_only_odd_is_closed()
        body = self.binding_body(self.odd, self.red)
        self.refused(409, WORDS, "POST", "/bindings", body)

    def test_it_keeps_its_ports_while_its_network_changes(self):
        undo = self.damage(DAMAGE["cut short"])
        self.bind(self.channel(8003), self.blue)
        rival = self.binding_body(self.channel(8001), self.blue)
        self.refused(409, "port 8001 is taken", "POST", "/bindings", rival)
        undo()
        self.assertIn(self.odd, self.served())

    def test_its_rules_bind_new_networks_only_once_it_can_be_read(self):
        self.rule(self.odd, project_ids=["carol"])
        undo = self.damage()
        self.scan.step()
        green = self.network("carol")
        self.assertEqual([], self.bindings(network_id=green))
        undo()
        self.scan.step()
        self.assertEqual(1, len(self.bindings(network_id=green)))

    def test_a_host_that_is_up_to_date_is_told_to_close_it(self):
        revision = self.host_plan().revision
        self.scan.step()
        self.assertIsNone(self.host_plan(revision))
        undo = self.damage()
        self.api.hints.clear()
        self.scan.step()
        self.scan.step()
        self.assertEqual([self.blue], self.api.hints)
        self.assertEqual(1, self.log.output.count(WORDS))
        closed = self.host_plan(revision)
        self.assertGreater(closed.revision, revision)
        self.assertEqual(1, len(closed.bindings))
        # An upgraded conductor opens it again, with no write.
        undo()
        self.assertEqual(2, len(self.host_plan(closed.revision).bindings))


class SecretTest(UnreadableTestCase):
    WORDS = "cannot be decrypted"

    def setUp(self):
        super().setUp()
        self.call("DELETE", f"/bindings/{self.bound['id']}")
        self.odd = self.channel(8003, protocol="http", signing_secret="s3cret")
        self.bound = self.bind(self.odd, self.blue)

    def damage(self, edit=lambda token: token[:-8]):
        return self.store(intent.channels.c.secrets, self.odd, edit)

    def test_a_secret_that_cannot_be_decrypted_closes_only_its_channel(self):
        for edit in lambda token: token[:-8], lambda _: "å":
            undo = self.damage(edit)
            self.scan.step()
            self.assert_only_odd_is_closed(self.WORDS)
            listed = {x["id"]: x for x in self.call("GET", "/channels")}
            self.assertIn(self.WORDS, listed[self.odd]["unreadable"])
            self.assertNotIn(str(self.api.directory), str(listed))
            undo()
            self.scan.step()
            self.assertEqual({self.odd, self.sound}, self.served())

    def test_an_unbind_beside_it_reaches_the_hosts(self):
        self.damage()
        self.scan.step()
        (sound,) = self.bindings(channel_id=self.sound)
        self.call("DELETE", f"/bindings/{sound['id']}")
        self.assertEqual(set(), self.served())

    def test_other_keys_than_the_leaders_close_nothing(self):
        keys = self.api.database.keys
        os.rename(keys.directory, f"{keys.directory}.away")
        for make_wrong in lambda: None, keys.create:
            make_wrong()
            self.assertRaises(KeysError, self.served)
            self.assertEqual("IDLE", self.binding(self.bound)["status"])
            listed = {x["id"]: x for x in self.call("GET", "/channels")}
            self.assertIn("this API", listed[self.odd]["unreadable"])
            self.assertNotIn("unreadable", listed[self.sound])

    def test_what_the_leader_has_closed_no_controller_serves(self):
        undo = self.damage()
        self.scan.step()
        undo()
        self.assert_only_odd_is_closed(self.WORDS)
        shown = self.call("GET", f"/channels/{self.odd}")
        self.assertIn(self.WORDS, shown["unreadable"])

    def test_without_keys_only_the_leader_closes_channels(self):
        directory = self.api.database.keys.directory
        revision = self.host_plan().revision
        os.rename(directory, f"{directory}.away")
        self.assertRaises(KeysError, self.served)
        self.assertEqual("IDLE", self.binding(self.bound)["status"])
        self.scan.step()
        self.assertIn(directory, self.log.output)
        self.assertEqual(1, len(self.host_plan(revision).bindings))
        self.assert_only_odd_is_closed(self.WORDS)
        os.rename(f"{directory}.away", directory)
        self.scan.reset()
        self.scan.step()
        self.assertEqual({self.odd, self.sound}, self.served())
        self.assertEqual("IDLE", self.binding(self.bound)["status"])


class BindingTest(UnreadableTestCase):
    def damage(self, edit=DAMAGE["unknown key"]):
        return self.store(intent.bindings.c.settings, self.bound["id"], edit)

    def test_it_is_listed_and_closed_whatever_the_damage(self):
        columns = intent.bindings.c
        for column, edit in [
            *((columns.settings, edit) for edit in DAMAGE.values()),
            (columns.mode, lambda _: "auto"),
            (columns.decision, lambda _: "deferred"),
        ]:
            undo = self.store(column, self.bound["id"], edit)
            self.assert_only_odd_is_closed()
            undo()

    def test_it_cannot_be_edited_but_can_be_deleted(self):
        self.damage()
        path = f"/bindings/{self.bound['id']}"
        self.refused(409, WORDS, "PATCH", path, {"binding": {"port_ids": []}})
        self.call("DELETE", path, user="alice")
        self.assertEqual(1, len(self.bindings()))

    def test_a_withdrawal_reaches_it_and_loses_nothing(self):
        newer = {"from_the_future": [1], "link": "vsock"}
        self.damage(plus(**newer))
        self.edit(self.odd, visibility="private")
        settings = self.stored(intent.bindings.c.settings, self.bound["id"])
        self.assertEqual(newer | {"withdrawn": True}, json.loads(settings))


class RuleTest(UnreadableTestCase):
    def setUp(self):
        super().setUp()
        self.call("DELETE", f"/bindings/{self.bound['id']}")
        self.made = self.rule(self.odd, project_ids=["alice"], mandatory=True)
        (self.bound,) = self.bindings(channel_id=self.odd)

    def damage(self, edit=DAMAGE["unknown key"]):
        return self.store(intent.rules.c.settings, self.made["id"], edit)

    def test_its_bindings_are_closed_and_kept_and_it_makes_no_more(self):
        for edit in DAMAGE.values():
            undo = self.damage(edit)
            self.network(id=self.blue, name=api.new_id())
            self.network("alice")
            self.assert_only_odd_is_closed()
            (listed,) = self.call("GET", "/rules")
            self.assertIn(WORDS, listed["unreadable"])
            undo()
        self.assertEqual(
            self.bound, self.binding(self.bound) | {"network_name": "blue"}
        )

    def test_it_cannot_be_edited_but_can_be_deleted(self):
        self.damage()
        path = f"/rules/{self.made['id']}"
        self.refused(409, WORDS, "PATCH", path, {"rule": {"name": "new"}})
        self.call("DELETE", path)
        self.assertEqual([], self.bindings(channel_id=self.odd))


class QuotaTest(UnreadableTestCase):
    def test_it_allows_no_backend_until_it_is_set_again_or_deleted(self):
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        own = self.channel(8003, user="alice")
        self.bind(own, self.blue)
        self.store(intent.quotas.c.backend_cidrs, "alice", lambda _: "[{}]")
        self.assertEqual([], self.plan(self.blue)[own].allowed_cidrs)
        self.assertEqual([], self.call("GET", "/quotas")[0]["backend_cidrs"])
        patch = {"quota": {"channels": 3}}
        self.refused(409, WORDS, "PATCH", "/quotas/alice", patch)
        self.call("DELETE", "/quotas/alice")
        self.assertEqual([], self.call("GET", "/quotas"))


class ObservedTest(UnreadableTestCase):
    def test_a_network_is_closed_until_it_is_copied_again(self):
        for edit in DAMAGE.values():
            self.store(observed.network_documents.c.plan, self.blue, edit)
            self.assertEqual(set(), self.served())
            self.scan.step()
            self.assertEqual({self.odd, self.sound}, self.served())

    def test_a_network_that_cannot_be_copied_again_is_reported(self):
        column = observed.network_documents.c.inventory
        self.store(column, self.blue, DAMAGE["unknown key"])
        self.call("GET", f"/bindings/{self.bound['id']}/diagnosis")
        copy = self.api.sync.copy
        self.patch(self.api.sync, "copy", lambda network_ids: None)
        self.scan.step()
        self.assertIn(WORDS, self.binding(self.bound)["status_detail"])
        copy([self.blue], {})
        self.assertEqual("IDLE", self.binding(self.bound)["status"])

    def test_a_report_affects_only_its_own_host(self):
        column = observed.binding_reports.c.report
        for host in "node1", "node2":
            self.report(self.bound, host)
        self.store(column, "node1", DAMAGE["unknown key"])
        self.assertEqual("ACTIVE", self.binding(self.bound)["status"])
        self.store(column, "node1", plus(state="draining"))
        shown = self.binding(self.bound)
        self.assertEqual("DEGRADED", shown["status"])
        self.assertIn(f"on node1: {WORDS}", shown["status_detail"])

    def test_a_port_is_closed_alone(self):
        bound = self.bind(self.channel(8003), self.blue, mode="port")
        port = PortPlan(id="p", mac_address="m", addresses=["10.0.0.5/24"])
        placed = placements.Placement(bound["id"], self.blue, "node1", port)
        with self.api.database.writing() as connection:
            placements.save(connection, placed)
        self.assertEqual(3, len(self.served()))
        self.store(observed.placements.c.port, bound["id"], plus(vlan=7))
        self.assertEqual({self.odd, self.sound}, self.served())
        self.assertEqual("ERROR", self.binding(bound)["status"])
