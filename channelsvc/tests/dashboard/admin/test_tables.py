"""Every table of the admin's filters, sorts and fits the window."""

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base

NAMES = "apple", "Banana", "cherry"


class TableTest(base.DashboardTestCase):
    def test_each_is_sorted_and_filtered_whatever_the_case(self):
        asking = tenants.Network(self.alice, "asking")
        declining = tenants.Network(self.bob, "declining")
        self.api("GET", f"/networks/{declining.id}")
        for port, name in enumerate(NAMES, 8082):
            channel = self.web_channel(port, name=name, approval="manual")
            self.bind(channel, asking, None)
            self.admin.channel.create(
                "rule",
                channel_id=channel["id"],
                name=name,
                network_ids=[declining.id],
            )
        self.api("PUT", f"/networks/{declining.id}/channels", {"channels": []})
        for user in self.bob, self.alice:
            path = f"/quotas/{user.project_id}"
            self.addCleanup(self.api, "DELETE", path)
            self.api("PATCH", path, {"quota": {"bindings": 9}})

        admin = self.window("admin")
        rows = admin.row("")
        tabs = ("offered", "approvals", "bindings", "rules", "opt_outs")
        for tab, names in {
            **dict.fromkeys(tabs, NAMES),
            "quotas": ("alice", "bob"),
            "agents": ("controller", "gateway"),
            "presets": ("dns", "package-mirror", "syslog"),
        }.items():
            admin.open("admin", tab)
            expect(rows).to_contain_text(list(names))
            admin.filter(names[1].upper())
            expect(rows).to_have_count(1)
            expect(rows).to_contain_text(names[1])

    def test_long_names_and_64_ports_fit(self):
        name = "x" * 255
        channel = self.admin.channel.create(
            "channel",
            name=name,
            description="y" * 255,
            protocol="tcp",
            ports=list(range(20000, 20128, 2)),
            backends=[{"host": f"{'z' * 60}{n}.example"} for n in range(64)],
            visibility="public",
            approval="manual",
        )
        self.bind(channel, tenants.Network(self.alice, name), None)
        admin = self.window("admin")
        for tab in "approvals", "bindings", "offered":
            admin.open("admin", tab)
            self.assertEqual(0, admin.overflow(), tab)
            self.assertLess(admin.row(name).bounding_box()["height"], 500, tab)
        admin.follow(admin.page.get_by_role("link", name=name))
        self.assertEqual(
            0, admin.overflow(admin.page.locator("#content_body"))
        )
        admin.page.get_by_role("link", name="Edit Channel").click()
        expect(admin.field("name")).to_have_value(name)
        self.assertEqual(0, admin.overflow(admin.dialog))
