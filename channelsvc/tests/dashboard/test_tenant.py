"""What a tenant sees and does."""

import re

from playwright.sync_api import expect

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import servers
from channelsvc.tests.cloud.lab.openstack import infrastructure
from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base

MARKUP = "<img src=x onerror=window.hacked=1><b>bold</b>"


class TenantTest(base.DashboardTestCase):
    def test_from_offer_to_unbinding(self):
        backend = self.backend(backends.http_backend)
        network = tenants.Network(self.alice, "isolated")
        guest = self.boot(network, "10.0.0.10")
        admin, alice = self.window("admin"), self.window("alice")

        admin.open("admin", "offered")
        admin.press("Create Channel")
        admin.fill(
            name="monitoring",
            description="Push metrics to the cloud's monitoring",
            ports="8082",
            backends=f"backend:{backend.port}",
        )
        admin.screenshot("create", 720)
        admin.fill("access", approval="Manual")
        admin.submit()
        admin.action("monitoring", "Share").click()
        admin.tick("alice")
        admin.submit()
        expect(admin.row("monitoring")).to_contain_text("Shared")

        alice.open("project", "catalogue")
        expect(alice.row("monitoring")).to_contain_text("Push metrics")
        alice.action("monitoring", "Bind").click()
        alice.fill(network_id=network.id)
        alice.screenshot("bind", 460)
        alice.submit()
        row = alice.row("monitoring")
        expect(row).to_contain_text("Pending approval")
        self.await_refused(guest, 8082)

        admin.page.get_by_role("link", name="Approvals").click()
        expect(admin.row("isolated")).to_contain_text("alice")
        admin.screenshot("approvals", 460)
        admin.follow(admin.action("isolated", "Approve"))

        # Alice's page is not loaded again: it has to notice by itself.
        expect(row.locator(".label")).to_have_text("Active")
        seen = self.seen_as(guest, 8082)
        self.assertEqual(self.alice.project_id, seen["x-channel-project-id"])
        expect(row).to_contain_text(re.compile(r"[1-9]\d* in all"))
        expect(row.locator(".channels-operating")).to_have_text("Online")
        expect(row).not_to_contain_text("Backends")
        alice.screenshot("bindings", 460)
        self.assertEqual("http://169.254.169.254:8082/", self._copy(alice))

        backend.stop()
        self.assertEqual(503, self.get(guest, 8082)[0])
        admin.open("admin", "bindings")
        health = admin.row("monitoring").locator(".channels-backends")
        expect(health).to_contain_text("0 of 1 up")
        expect(health).to_contain_text(f"backend:{backend.port} Down")
        self.assertEqual([], admin.faint())

        alice.follow(alice.action("monitoring", "Diagnose"))
        expect(alice.page.get_by_label("Guest")).to_have_value(guest.port_id)
        fault = alice.page.locator(".channels-fault")
        expect(fault).to_contain_text("Backend connection")
        alice.screenshot("diagnosis")

        alice.visit(f"/project/networks/{network.id}/detail")
        alice.page.locator("[data-target$=network_tabs__channels]").click()
        alice.action("monitoring", "Unbind").click()
        alice.submit()
        expect(alice.row("No items")).to_be_visible()
        self.await_refused(guest, 8082)

        path = f"/usage?channel_id={self.named('monitoring')['id']}"
        waiting.until(lambda: self.admin.channel.get(path), "its usage", 60)
        for window, panel in (alice, "project"), (admin, "admin"):
            window.open(panel, "usage")
            window.filter("monitoring")
            used = window.row("monitoring").first
            expect(used).to_contain_text(re.compile(r"[1-9]\S*\s(bytes|KB)"))
        expect(used).to_contain_text("alice")

    def _copy(self, window):
        """Press the copy button, and return what is then pasted."""
        window.page.get_by_role("button", name="Copy").first.click()
        window.page.evaluate("$('<input id=pad>').prependTo('#content_body')")
        pad = window.page.locator("#pad")
        pad.press("Control+V")
        return pad.input_value()

    def test_a_reader_sees_no_button_that_changes_things(self):
        network = tenants.Network(self.alice)
        channel = self.web_channel()
        self.bind(channel, network, None)
        member, reader = self.window("alice"), self.window(self._reader())
        for path, changes in {
            "/project/channels/": {"Bind"},
            "/project/channels/?tab=channels__bindings": {
                "Switch Mode",
                "Unbind",
            },
            f"/project/networks/{network.id}/detail"
            "?tab=network_tabs__channels": {
                "Bind Channel",
                "Switch Mode",
                "Unbind",
            },
        }.items():
            self.assertEqual(changes, self._buttons(member, path), path)
            self.assertEqual(set(), self._buttons(reader, path), path)
        for path in (
            f"/project/channels/{channel['id']}/bind/",
            "/admin/channels/",
        ):
            self.assertEqual(403, reader.page.request.get(path).status, path)

    def _buttons(self, window, path):
        window.visit(path)
        expect(window.row("http-8082")).to_be_visible()
        found = window.page.locator(".channels-table .data-table-action")
        return {x.strip() for x in found.all_text_contents()} - {"Diagnose"}

    def _reader(self):
        keystone, name = self.admin.identity, tenants.unique("reader")
        user = keystone.create(
            "user", name=name, password=servers.PASSWORD, domain_id="default"
        )
        (role,) = keystone.get("/roles?name=reader")
        keystone.call(
            "PUT",
            f"/projects/{self.alice.project_id}/users/{user['id']}"
            f"/roles/{role['id']}",
        )
        return name

    def test_markup_is_shown_as_text(self):
        network = tenants.Network(self.alice, f"net {MARKUP}")
        tenants.Network(self.alice)  # Or the dialog has nothing to bind.
        channel = self.web_channel(
            name=f"name {MARKUP}", description=f"about {MARKUP} {{$ 6*7 $}}"
        )
        binding = self.bind(channel, network, None)
        alice, admin = self.window("alice"), self.window("admin")

        def check(window, part, *prefixes):
            for prefix in prefixes:
                expect(part).to_contain_text(f"{prefix} {MARKUP}")
            expect(window.page.locator("img[src=x]")).to_have_count(0)
            self.assertIsNone(window.page.evaluate("window.hacked"))

        alice.open("project", "catalogue")
        check(alice, alice.row("bold"), "name", "about", "net")
        expect(alice.row("bold")).to_contain_text("6*7")
        alice.action("bold", "Bind").click()
        check(alice, alice.dialog, "name", "about")
        check(alice, alice.title, "name")
        expect(alice.dialog).to_contain_text("6*7")

        def status_has_markup():
            # No input puts markup in a status today, so this plants some. The
            # conductor removes it whenever it looks at the network.
            infrastructure.DATABASE.execute(
                "UPDATE channelsvc.bindings SET settings = "
                f"JSON_SET(settings, '$.conflict', 'why {MARKUP}') "
                f"WHERE id = '{binding['id']}'"
            )
            alice.open("project", "bindings")
            return f"why {MARKUP}" in alice.row("bold").inner_text()

        waiting.until(status_has_markup, "the status", 120)
        check(alice, alice.row("bold"), "name", "net")
        alice.follow(alice.action("bold", "Diagnose"))
        check(alice, alice.page.locator("#content_body"), "name", "net")

        admin.open("admin", "bindings")
        admin.action("bold", "Unbind").click()
        check(admin, admin.dialog, "name", "net")
        admin.submit()
        self.assertIn(f"name {MARKUP} on net {MARKUP}", admin.messages)
