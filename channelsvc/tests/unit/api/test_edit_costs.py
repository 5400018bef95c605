"""An edit costs in proportion to what it changes."""

from unittest import mock

from channelsvc.db.documents import DocumentTable
from channelsvc.db.intent import resolution, rules
from channelsvc.db.observed import marks
from channelsvc.model.intent import history
from channelsvc.model.intent.rule import Rule
from channelsvc.tests import api, work


class UnservedEditTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.offer = self.channel()
        self.made = self.rule(self.offer, project_ids=["alice"])
        (self.bound,) = self.bindings()
        self.report(self.bound)
        self.api.hints.clear()

    def status(self):
        return self.binding(self.bound)["status"]

    def test_what_hosts_do_not_need_leaves_a_binding_active(self):
        for fields in (
            {"description": "new"},
            {"name": "new", "tags": ["a"]},
            {"approval": "manual"},
        ):
            self.edit(self.offer, **fields)
            self.assertEqual("ACTIVE", self.status(), fields)
        # Hosts fetch a new name or description, for the catalogue.
        self.assertEqual(2, len(self.api.hints))
        self.api.hints.clear()
        self.call("PUT", f"/channels/{self.offer}/tags/b")
        self.call("PUT", f"/channels/{self.offer}/projects/alice")
        self.assertEqual(
            6, self.edit(self.offer, visibility="shared")["revision"]
        )
        self.api.sync.forget_marks()
        self.assertEqual("ACTIVE", self.status())
        self.assertEqual([], self.api.hints)
        found = self.call("GET", f"/bindings/{self.bound['id']}/diagnosis")
        self.assertNotIn("not applied yet", str(found))

    def test_nor_does_a_change_of_the_rule_that_wants_it(self):
        path = f"/rules/{self.made['id']}"
        self.call("PATCH", path, {"rule": {"mandatory": True}})
        self.assertTrue(self.binding(self.bound)["mandatory"])
        self.rule(self.offer, all_networks=True)
        self.call("DELETE", path)
        self.assertEqual("ACTIVE", self.status())

    def test_it_hides_no_change_that_hosts_need(self):
        self.edit(self.offer, description="before")
        self.edit(self.offer, idle_timeout=5)
        self.assertEqual("BUILD", self.status())
        self.edit(self.offer, description="after")
        self.assertEqual("BUILD", self.status())
        self.report(self.bound, channel_revision=3)
        self.assertEqual("ACTIVE", self.status())
        self.edit(self.offer, name="both", enabled=False)
        self.edit(self.offer, enabled=True)
        self.assertEqual("BUILD", self.status())

    def test_nothing_is_remembered_of_a_deleted_channel(self):
        self.edit(self.offer, description="new")
        self.call("DELETE", f"/channels/{self.offer}?cascade=true")
        self.api.sync.forget_marks()
        with self.api.database.reading() as connection:
            self.assertEqual({}, marks.EQUIVALENT.every(connection))


class RuleCostTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.offer = self.channel()

    def add_tenants(self, count):
        """Give each a network, and a rule; return the work of binding."""
        some = [
            self.make_network(api.new_id(), tags=[api.new_id()])
            for _ in range(count)
        ]
        self.api.publish(*some)
        made = []
        for index, each in enumerate(some):
            selector = [
                {"project_ids": [each.project_id]},
                {"network_ids": [each.id]},
                {"network_tags": each.tags},
            ][index % 3]
            made.append(
                Rule(**history.new() | selector, channel_id=self.offer)
            )
        with self.api.database.writing() as connection:
            rules.insert(connection, made)
            return work.calls(
                lambda: resolution.resolve(connection, (x.id for x in some))
            )

    def test_applying_many_rules_is_linear(self):
        self.add_tenants(1)
        few = self.add_tenants(60)
        self.assertLess(self.add_tenants(240), 5 * few)
        self.assertEqual(301, len(self.bindings(limit=1000)))

    def test_a_new_rule_reads_only_its_own_networks_and_their_rules(self):
        self.add_tenants(30)
        matches = mock.patch.object(
            Rule, "matches", autospec=True, side_effect=Rule.matches
        )
        load = mock.patch.object(
            DocumentTable,
            "from_row",
            autospec=True,
            side_effect=DocumentTable.from_row,
        )
        with matches as matched, load as loaded:
            made = self.rule(self.offer, project_ids=["alice"])
        tried = [call.args[1].id for call in matched.call_args_list]
        rows = [call.args[1] for call in loaded.call_args_list]
        parsed = {row.id for row in rows if "mandatory" in row._fields}
        self.assertEqual(1, made["binding_count"])
        self.assertEqual([self.blue] * 2, tried)
        self.assertEqual({made["id"]}, parsed)
