"""Listing usage, through the client and the CLI."""

from channelclient import errors
from channelsvc.tests import api
from channelsvc.tests.unit.client import base

DAYS = "2026-01-30", "2026-01-31", "2026-02-01"


class UsageTest(base.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.web, self.gone = self.offer().id, api.new_id()
        for day in DAYS:
            api.record_usage(self.database, day, "alice", self.web, 1, 20, 300)
        api.record_usage(self.database, DAYS[1], "bob", self.gone, 4, 5, 6)
        api.record_usage(self.database, DAYS[1], "a_b", self.web, 7, 8, 9)

    def listed(self, user="admin", **query):
        found = self.clients[user].usage.list(**query)
        return [(str(each.date), each.project_id) for each in found]

    def test_a_project_sees_only_its_own(self):
        self.assertEqual([(DAYS[1], "bob")], self.listed("bob"))
        for query in {"project_id": "alice"}, {"channel_id": self.web}:
            self.assertEqual([], self.listed("bob", **query))
            self.assertIn((DAYS[0], "alice"), self.listed(**query))

    def test_both_ends_are_included(self):
        self.assertEqual(
            [(day, "alice") for day in DAYS[1:]],
            self.listed("alice", since=DAYS[1]),
        )
        self.assertEqual(
            [(DAYS[1], "alice")],
            self.listed("alice", since=DAYS[1], until=DAYS[1]),
        )

    def test_pages_of_one_give_the_whole_list_either_way(self):
        whole = list(self.admin.usage.list())
        self.assertEqual(5, len(whole))
        for sort, expected in ("date", whole), ("date:desc", whole[::-1]):
            marker = None
            for each in expected:
                page = self.admin.usage.page(limit=1, marker=marker, sort=sort)
                self.assertEqual([each], page.items)
                marker = page.next_marker
                self.assertIn(marker, (each.marker, None))
            self.assertIsNone(marker)

    def test_bad_queries_are_refused(self):
        for words, query in {
            "since: '0' is not a date": {"since": "0"},
            "until: '2026-02-30' is not": {"until": "2026-02-30"},
            "is after until": {"since": DAYS[1], "until": DAYS[0]},
            "marker: 'x_y_z' is not": {"marker": "x_y_z"},
        }.items():
            error = self.assertRaises(errors.BadRequest, self.listed, **query)
            self.assertIn(words, str(error))
        self.fails("usage list --since monday", "not a date")
        self.clients["old"] = self.connect("admin", api_version="1.1")
        self.fails("usage list", "microversion 1.2", user="old")

    def test_the_cli_names_channels_and_adds_days_up(self):
        self.assertEqual(
            [
                ["a_b", "web", 7, 8, 9],
                ["alice", "web", 2, 40, 600],
                ["bob", self.gone, 4, 5, 6],
            ],
            [
                list(row.values())
                for row in self.json(f"usage list --total --until {DAYS[1]}")
            ],
        )
        self.assertEqual(
            list(DAYS[::-1]),
            self.column("usage list --newest-first", "Date", "alice"),
        )
        self.assertEqual(
            ["bob"],
            self.column(f"usage list --channel {self.gone}", "Project"),
        )
