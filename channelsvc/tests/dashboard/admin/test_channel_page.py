"""A channel's own page."""

from playwright.sync_api import expect

from channelsvc.sandbox import backends
from channelsvc.tests import servers
from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base

# Starts to load a page 12 times, four at once, and does not wait.
_LOAD = """url => {
    const load = async () => {
        const pages = [];
        while (pages.length < 3) pages.push(await (await fetch(url)).text());
        return pages;
    };
    window.pages = Promise.all([1, 2, 3, 4].map(load)).then(x => x.flat());
}"""


class ChannelPageTest(base.DashboardTestCase):
    def _tab(self, window, name):
        tabs = window.page.locator("#channels")
        tabs.get_by_role("link", name=name, exact=True).click()

    def _rule(self, channel, name, **fields):
        return self.admin.channel.create(
            "rule", channel_id=channel["id"], name=name, **fields
        )

    def test_it_shows_the_channel_and_no_other(self):
        backend = self.backend(backends.http_backend)
        channel = self.admin.channel.create(
            "channel",
            name="monitoring",
            description="Push metrics to the cloud's monitoring",
            protocol="http",
            ports=[8082],
            backends=[
                {"host": "backend", "port": x} for x in (backend.port, 9)
            ],
            health_check={"type": "tcp", "interval": 1},
            http={"headers": {"X-Scope-OrgID": "{project_id}"}},
            signing_secret="never shown",
        )
        path = f"/channels/{channel['id']}"
        for user in self.alice, self.bob:
            self.api("PUT", f"{path}/projects/{user.project_id}")
        red = tenants.Network(self.alice, "red")
        blue = tenants.Network(self.bob, "blue")
        self.plug(red)
        for network in red, blue:
            self.api("GET", f"/networks/{network.id}")
        self._rule(channel, "everyone", all_networks=True)
        self._rule(self.web_channel(8083), "another", all_networks=True)
        emptied = {"channels": []}
        self.api("PUT", f"/networks/{blue.id}/channels", emptied, user="bob")

        admin = self.window("admin")
        admin.open("admin", "offered")
        admin.follow(admin.page.get_by_role("link", name="monitoring"))
        settings = admin.page.locator(".channels-settings")
        for text in "backend:9", "Shared", "X-Scope-OrgID: {project_id}":
            expect(settings).to_contain_text(text)
        expect(settings).to_contain_text("Speak TLS to the BackendsNo")
        for text in "never shown", "PROXY v2":
            expect(settings).not_to_contain_text(text)
        self.assertEqual([], admin.faint())
        admin.screenshot("channel", 720)
        admin.page.get_by_role("link", name="Edit Channel").click()
        admin.fill("limits", limits__rate_per_guest="4321")
        admin.submit()
        expect(settings).to_contain_text("4321")

        self._tab(admin, "Auto-bind Rules")
        expect(admin.row("All networks")).to_contain_text(["everyone"])
        expect(admin.row("another")).to_have_count(0)

        self._tab(admin, "Opt-outs")
        expect(admin.row("bob")).to_have_count(1)
        admin.action("blue", "Undo Opt-out").click()
        expect(admin.dialog).to_contain_text("monitoring on blue")
        admin.submit()
        network = self.api("GET", f"/networks/{blue.id}")["network"]
        self.assertEqual([channel["id"]], network["channels"])
        self.assertEqual(1, len(network["opted_out"]))

        self._tab(admin, "Bindings")
        expect(admin.row("Made by a rule")).to_have_count(2)
        row = admin.row("alice")
        expect(row.locator(".channels-operating")).to_have_text("Degraded")
        expect(row).to_contain_text("backend:9 Down")
        expect(row).to_contain_text(f"backend:{backend.port} Up")
        admin.screenshot("health", 660)

        self._tab(admin, "Connections")
        expect(admin.row("No items")).to_have_count(1)
        self._tab(admin, "Backends")
        admin.follow(admin.action("backend:9", "Drain"))
        self.assertEqual(
            [False, True],
            [x["drain"] for x in self.named("monitoring")["backends"]],
        )
        expect(admin.row("backend:9")).to_contain_text("Undrain")

        self._tab(admin, "Shared With")
        expect(admin.row("Stop Sharing")).to_contain_text(["alice", "bob"])
        admin.action("bob", "Stop Sharing").click()
        expect(admin.dialog).to_contain_text("connections to monitoring")
        admin.submit()
        self.assertEqual(
            [self.alice.project_id], self.named("monitoring")["shared_with"]
        )

    def test_two_admins_at_once_each_act_on_their_own_channel(self):
        ids = [self.web_channel(port)["id"] for port in (8082, 8083)]
        windows = self.window("admin"), self.window(self._second_admin())
        pairs = list(zip(windows, ids, strict=True))
        for window, own in pairs:
            window.visit(f"/admin/channels/{own}/?tab=channels__rules")
        for window in windows:
            window.page.evaluate(_LOAD, window.page.url)
        for window, own in pairs:
            (other,) = set(ids) - {own}
            pages = window.page.evaluate("window.pages")
            self.assertEqual(
                [(True, False)] * 12,
                [(f"channel_id={own}" in x, other in x) for x in pages],
            )
        for window, own in pairs:
            window.press("Create Rule")
            expect(window.field("channel_id")).to_have_value(own)

    def _second_admin(self):
        """Return the name of a new user, who is an admin in Bob's project."""
        keystone, name = self.admin.identity, tenants.unique("admin")
        user = keystone.create(
            "user", name=name, password=servers.PASSWORD, domain_id="default"
        )
        self.addCleanup(keystone.delete, f"/users/{user['id']}")
        (role,) = keystone.get("/roles?name=admin")
        keystone.call(
            "PUT",
            f"/projects/{self.bob.project_id}/users/{user['id']}"
            f"/roles/{role['id']}",
        )
        return name
