"""How the panels treat the service: its load, and its absence."""

import re

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base, browser

PAGES = [
    ("alice", "project", "catalogue"),
    ("alice", "project", "bindings"),
    *(("admin", "admin", x) for x in ("offered", "approvals", "bindings")),
]


class ServiceTest(base.DashboardTestCase):
    def _calls(self):
        """Count the requests that the API logs for each page."""
        log, counts = deployment.services()["channelsvc-api"].log, []
        for user, dashboard, tab in PAGES:
            client, start = browser.session(user).request, log.stat().st_size
            page = client.get(f"/{dashboard}/channels/?tab=channels__{tab}")
            self.assertIn("http-3000", page.text())
            counts.append(log.read_bytes()[start:].count(b"GET /v1/"))
        return counts

    def test_lists_are_paged_at_a_constant_cost(self):
        network = tenants.Network(self.alice)
        first = self.web_channel(3000, approval="manual")
        self.bind(first, network, None)
        self.assertEqual([2, 1, 1, 1, 1], self._calls())
        shared = ("protocol", "backends", "visibility", "approval")
        for port in range(3001, 3022):
            channel = self.admin.channel.create(
                "channel",
                name=f"http-{port}",
                ports=[port],
                **{field: first[field] for field in shared},
            )
            self.bind(channel, network, None)
        self.assertEqual([2, 1, 1, 1, 1], self._calls())

        alice = self.window("alice")
        alice.open("project", "catalogue")
        names = [re.compile(f"http-{port}") for port in range(3000, 3022)]
        expect(alice.row("http-")).to_have_text(names[:20])
        alice.follow(alice.page.get_by_role("link", name="Next").first)
        expect(alice.row("http-")).to_have_text(names[20:])
        alice.follow(alice.page.get_by_role("link", name="Prev").first)
        expect(alice.row("http-")).to_have_text(names[:20])
        expect(alice.page.get_by_role("link", name="Prev")).to_have_count(0)

    def test_an_unreachable_api_gives_a_message_and_loses_nothing(self):
        self.web_channel()
        network = tenants.Network(self.alice)
        self.api("GET", f"/networks/{network.id}")
        typing = self.window("alice")
        typing.open("project", "catalogue")
        typing.action("http-8082", "Bind").click()
        typing.fill(network_id=network.id, mode="port", ip_address="10.0.0.9")
        alice, admin = self.window("alice"), self.window("admin")
        watching = self.window("admin")
        alice.open("project", "catalogue")
        watching.open("admin", "agents")
        admin.open("admin", "offered")
        admin.press("Create Channel")
        admin.fill(name="typed", ports="1", backends="backend")

        api = deployment.services()["channelsvc-api"]
        self.addCleanup(api.start)
        api.stop()
        admin.submit_button.click()
        expect(admin.dialog).to_contain_text("is not answering")
        expect(admin.field("name")).to_have_value("typed")
        expect(watching.page.locator(".channels-unread")).to_be_visible()
        alice.action("http-8082", "Bind").click()
        expect(alice.page.locator(".messages")).to_contain_text("not answer")
        alice.open("project", "catalogue")
        self.assertIn("is not answering", alice.messages)
        expect(alice.page.locator(".channels-unread")).to_be_visible()
        typing.submit_button.click()
        expect(typing.dialog).to_contain_text("is not answering")
        expect(typing.field("ip_address")).to_have_value("10.0.0.9")

        api.start()
        expect(alice.row("http-8082")).to_be_visible()
        expect(alice.page.locator(".channels-unread")).to_be_hidden()
        expect(watching.page.locator(".channels-unread")).to_be_hidden()
        typing.submit()
        expect(typing.shown).to_contain_text("http://10.0.0.9:8082/")

    def test_a_tab_that_horizon_failed_to_send_is_asked_for_again(self):
        alice = self.window("alice")
        alice.open("project", "catalogue")
        alice.page.route("**/?*__bindings", lambda x: x.abort(), times=1)
        alice.page.get_by_role("link", name="Bindings", exact=True).click()
        expect(alice.page.locator(".channels-unread:visible")).to_have_count(1)
        expect(alice.row("No items")).to_be_visible()

    def test_an_expired_login_leads_to_the_login_page(self):
        self.web_channel()
        network = tenants.Network(self.alice)
        self.api("GET", f"/networks/{network.id}")
        profile = browser.log_in("alice")
        windows = watching, switching, typing = [
            self.window_of(profile) for _ in range(3)
        ]
        watching.open("project", "bindings")
        switching.open("project", "catalogue")
        typing.open("project", "catalogue")
        typing.action("http-8082", "Bind").click()
        typing.fill(network_id=network.id)

        profile.clear_cookies(name="sessionid")
        switching.page.get_by_role("link", name="Bindings", exact=True).click()
        typing.submit_button.click()
        login = re.compile(r"/auth/login/\?next=/project/channels/%3Ftab")
        for window in windows:
            expect(window.page).to_have_url(login)

    def test_the_panels_are_hidden_with_no_catalogue_entry(self):
        network = tenants.Network(self.admin)
        path = f"/project/networks/{network.id}/detail"
        links = "a[href$='/channels/'], [data-target$=__channels]"
        admin = self.window("admin")
        admin.visit(path)
        expect(admin.page.locator(links)).to_have_count(3)

        keystone = self.admin.identity
        (entry,) = keystone.get("/services?type=channel")

        def enable(enabled):
            change = {"service": {"enabled": enabled}}
            keystone.call("PATCH", f"/services/{entry['id']}", change)

        self.addCleanup(enable, True)
        enable(False)
        admin = self.window("admin", fresh=True)
        admin.visit(path)
        expect(admin.page.locator(links)).to_have_count(0)
        for panel in ("/project/channels/", "/admin/channels/"):
            self.assertEqual(403, admin.page.request.get(panel).status)
