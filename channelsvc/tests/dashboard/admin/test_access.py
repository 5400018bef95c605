"""Sharing a channel, and deciding about its bindings."""

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base


class SharingTest(base.DashboardTestCase):
    def _shared_with(self):
        return set(self.named("http-8082")["shared_with"])

    def test_only_the_projects_on_the_screen_have_access(self):
        channel = self.web_channel(visibility="private")
        alice, bob = self.alice.project_id, self.bob.project_id
        self.api("PUT", f"/channels/{channel['id']}/projects/{alice}")
        admin = self.window("admin")
        admin.open("admin", "offered")

        admin.action("http-8082", "Share").click()
        expect(admin.dialog).to_contain_text("Share Channel: http-8082")
        admin.dialog.get_by_role("searchbox").fill("BO")
        expect(admin.dialog.get_by_role("checkbox")).to_have_count(1)
        admin.dialog.get_by_text("bob", exact=True).click()
        admin.submit()
        self.assertIn("shared with alice, bob", admin.messages)
        self.assertEqual({alice, bob}, self._shared_with())

        for visibility, shown in ("Private", "alice, bob"), ("Shared", "none"):
            admin.action("http-8082", "Edit").click()
            admin.fill("access", visibility=visibility)
            named = admin.dialog.get_by_text("When shared, it is open to")
            expect(named).to_contain_text([] if shown == "none" else [shown])
            admin.submit()
        self.assertEqual(set(), self._shared_with())

        # A dialog that was left open does not undo a change to Private.
        admin.action("http-8082", "Share").click()
        admin.tick("bob")
        self.edit(channel, visibility="private")
        admin.submit_button.click()
        expect(admin.dialog).to_contain_text("Someone else changed this")
        self.assertEqual("private", self.named("http-8082")["visibility"])


class ApprovalsTest(base.DashboardTestCase):
    def _ask(self, *names):
        channel = self.web_channel(approval="manual")
        return [
            self.bind(channel, tenants.Network(self.alice, name), None)
            for name in names
        ]

    def test_a_stale_page_overrides_no_decision(self):
        (binding,) = self._ask("red")
        path = f"/bindings/{binding['id']}"
        late, first = self.window("admin"), self.window("admin")
        late.open("admin", "approvals")
        first.open("admin", "approvals")
        first.action("red", "Reject").click()
        expect(first.dialog).to_contain_text("Reject: http-8082 on red")
        first.fill(reason="Not for <b>tests</b>")
        first.submit()

        late.follow(late.action("red", "Approve"))
        self.assertIn("http-8082 on red: Not approved", late.messages)
        self.assertIn("Not for <b>tests</b>", late.messages)
        seen = self.api("GET", path, user="alice")["binding"]
        self.assertEqual("REJECTED", seen["status"])
        self.assertIn("Not for <b>tests</b>", seen["status_detail"])

        # To take a rejection back, one must have read it.
        late.open("admin", "bindings")
        late.action("red", "Approve").click()
        expect(late.dialog).to_contain_text("Rejected: Not for <b>tests</b>")
        self.api("POST", f"{path}/approve")
        self.api("POST", f"{path}/reject")
        late.submit_button.click()
        expect(late.dialog).to_contain_text("someone else has changed")
        self.assertEqual("rejected", self.reread(binding)["decision"])
        late.submit()
        self.assertEqual("approved", self.reread(binding)["decision"])

    def test_ticked_bindings_are_rejected_with_one_reason(self):
        asked = self._ask("red", "green", "blue")
        admin = self.window("admin")
        admin.open("admin", "approvals")
        admin.press("Reject")
        expect(admin.page.locator(".messages")).to_contain_text("Tick the")
        for name in "red", "blue":
            admin.row(name).locator(".themable-checkbox label").click()
        admin.press("Reject")
        expect(admin.dialog.locator("tbody tr")).to_contain_text(
            ["http-8082 on red", "http-8082 on blue"]
        )
        admin.fill(reason="Use the shared network")
        admin.screenshot("reject", 520)

        # A long reason is refused or kept whole, and never cut short.
        reason = "Use the shared network".ljust(1024, "!")
        admin.fill(reason=f"{reason}!")
        admin.submit_button.click()
        expect(admin.error_beside("reason")).to_contain_text("1024")
        admin.fill(reason=reason)
        admin.submit()
        expect(admin.row("http-8082")).to_contain_text(["green"])
        self.assertEqual(
            [True, False, True],
            [reason in self.reread(x)["status_detail"] for x in asked],
        )
