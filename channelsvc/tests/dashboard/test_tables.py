"""Tables stay usable with many rows, long names and many ports."""

from playwright.sync_api import expect

from channelsvc.sandbox import backends
from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base


def _cells(window, column=0):
    cells = window.page.locator("tbody tr:visible").locator(
        f"xpath=td[contains(@class, 'normal_column')][{column + 1}]"
    )
    return [text.strip() for text in cells.all_inner_texts()]


class TablesTest(base.DashboardTestCase):
    def test_filters_and_sorts_span_all_pages_whatever_the_case(self):
        backend = self.backend(backends.http_backend)
        network = tenants.Network(self.alice, "blue")
        names = [f"{'aA'[x % 2]}pp-{x}" for x in range(1, 22)] + ["Zebra"]
        for port, name in enumerate(names, 3000):
            channel = self.channel("http", port, backend, name=name)
            if name != "Zebra":
                self.bind(channel, network, None)

        alice = self.window("alice")
        alice.open("project", "catalogue")
        self.assertEqual(names[:20], _cells(alice))
        alice.sort("Name")
        self.assertEqual(names[::-1][:20], _cells(alice))
        alice.filter("APP")
        alice.follow(alice.page.get_by_role("link", name="Next").first)
        self.assertEqual(names[:1], _cells(alice))
        # Another tab does not inherit the filter, the order or the page.
        alice.page.get_by_role("link", name="Bindings", exact=True).click()
        expect(alice.row("Diagnose")).to_have_count(20)
        alice.filter("zeb")
        expect(alice.row("Nothing matches")).to_be_visible()

        alice.open("project", "catalogue")
        alice.filter("zeb")
        self.assertEqual(["Zebra"], _cells(alice))
        alice.action("Zebra", "Bind").click()
        alice.fill(network_id=network.id)
        alice.submit()
        expect(alice.shown).to_contain_text("Zebra")
        self.assertEqual(names[20:], _cells(alice))

    def test_long_names_and_64_ports_fit_and_redraws_keep_the_focus(self):
        network = tenants.Network(self.alice, "n" * 255)
        channel = self.web_channel(
            name="c" * 255,
            description="d" * 255,
            ports=list(range(4000, 4128, 2)),
            approval="manual",
        )
        binding = self.bind(channel, network, None)
        alice = self.window("alice")
        for tab in ("catalogue", "bindings"):
            alice.open("project", tab)
            self.assertEqual(0, alice.overflow(), tab)
            self.assertEqual([], alice.faint(), tab)
        row = alice.row("ccc")
        expect(row.locator("code:visible")).to_have_count(2)
        row.get_by_text("and 62 others").click()

        button = row.get_by_role("button", name="Copy").nth(5)
        button.focus()
        self.api("POST", f"/bindings/{binding['id']}/approve")
        expect(row).not_to_contain_text("Pending approval")
        expect(row.locator("code:visible")).to_have_count(64)
        expect(button).to_be_focused()
        self.assertEqual([], alice.faint())
