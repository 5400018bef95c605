"""Listing a project's servers, for the rules that bind them."""

import datetime
from unittest import mock

from channelsvc.inventory import nova
from channelsvc.inventory.source import InventoryError
from channelsvc.tests import base


def server(name, status="ACTIVE", project="trove"):
    return {
        "id": name,
        "tenant_id": project,
        "status": status,
        "metadata": {"id": name.upper()},
        "updated": "2026-01-01T12:00:00Z",
    }


class ListingTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.now, self.queries = 0, []
        compute = mock.Mock(get=self.get)
        self.servers = nova.Servers(compute, None, lambda: self.now)

    def get(self, path, params):
        self.queries.append(dict(params))
        page = {"servers": self.pages.pop(0), "servers_links": self.pages}
        return mock.Mock(json=lambda: page)

    def listed(self, *pages):
        self.pages = list(pages)
        return self.servers.of_project("trove")

    def test_pages_then_changes_then_the_whole_again(self):
        self.assertEqual(
            {"a": {"id": "A"}, "b": {"id": "B"}},
            self.listed([server("a")], [server("b")]),
        )
        self.assertEqual("a", self.queries[1]["marker"])
        changed = self.listed([server("a", "DELETED"), server("c")])
        self.assertEqual({"b", "c"}, changed.keys())
        since = self.queries[2]["changes-since"]
        self.assertEqual(
            datetime.datetime(2026, 1, 1, 11, 59, tzinfo=datetime.UTC),
            datetime.datetime.fromisoformat(since),
        )
        self.now += nova.WHOLE_LISTING
        self.assertEqual({"d"}, self.listed([server("d")]).keys())
        self.assertNotIn("changes-since", self.queries[3])

    def test_a_filter_that_nova_dropped_names_no_tenants_server(self):
        error = self.assertRaises(
            InventoryError, self.listed, [server("a", project="alice")]
        )
        self.assertIn("allow_all_filters", str(error))
