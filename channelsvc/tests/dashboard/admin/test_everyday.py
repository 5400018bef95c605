"""An admin's usual jobs, each from start to finish."""

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base


class AdminTest(base.DashboardTestCase):
    def test_a_preset_is_created_and_edited(self):
        preset = self.api("GET", "/presets/ironic-inspection")["preset"]
        admin = self.window("admin")
        admin.open("admin", "presets")
        admin.action("ironic-inspection", "Create Channel").click()
        admin.fill(backends="backend:6385, weight=2\n[2001:db8::1], backup")
        admin.fill("http", http__headers="Connection: x", signing_secret="s")
        admin.fill("general")
        admin.submit_button.click()
        error = admin.error_beside("http__headers")
        expect(error).to_be_visible()
        expect(error).to_contain_text("belongs to HTTP itself")
        admin.fill(http__headers="X-Old: 1\nX-Kept: {project_id}")
        admin.submit()

        made = self.named("ironic-inspection")
        self.assertTrue(made["signed"])
        self.assertEqual(
            [("backend", 6385, 2, False), ("2001:db8::1", None, 1, True)],
            [
                (x["host"], x["port"], x["weight"], x["backup"])
                for x in made["backends"]
            ],
        )
        self.assertEqual(
            [{"exact": False} | x for x in preset["channel"]["http"]["allow"]],
            made["http"]["allow"],
        )

        admin.action("ironic-inspection", "Edit").click()
        admin.fill("http", http__headers="X-Kept: {project_id}")
        admin.fill("limits", limits__rate_per_guest="5")
        admin.submit()
        edited = self.named("ironic-inspection")
        made["http"]["headers"] = {"X-Kept": "{project_id}"}
        made["limits"]["rate_per_guest"] = 5
        moving = {x: edited[x] for x in ("revision", "updated_at")}
        self.assertEqual(made | moving, edited)

        admin.action("ironic-inspection", "Edit").click()
        admin.fill(description="mine")
        self.edit(made, description="theirs")
        admin.submit_button.click()
        expect(admin.dialog).to_contain_text("Someone else changed this")
        self.assertEqual(
            "theirs", self.named("ironic-inspection")["description"]
        )

    def test_rules_bind_and_keep_a_channel_from_being_deleted(self):
        network = tenants.Network(self.bob)
        self.api("GET", f"/networks/{network.id}")
        self.web_channel()
        admin = self.window("admin")
        admin.open("admin", "rules")
        admin.press("Create Rule")
        admin.fill(channel_id="http-8082", name="everyone", network_ids="blue")
        admin.submit_button.click()
        expect(admin.error_beside("network_ids")).to_contain_text("blue")
        admin.fill(network_ids=network.id)
        admin.submit()
        admin.action("everyone", "Edit").click()
        admin.fill(mandatory=True)
        admin.submit()
        (binding,) = self.api("GET", "/bindings")["bindings"]
        self.assertEqual(network.id, binding["network_id"])
        self.assertTrue(binding["mandatory"])

        admin.open("admin", "offered")
        admin.action("http-8082", "Delete").click()
        admin.submit()
        self.assertIn("1 binding(s) and 1 rule(s)", admin.messages)
        self.assertIn('use "Delete with Bindings and Rules"', admin.messages)
        admin.action("http-8082", "Delete with Bindings and Rules").click()
        admin.submit()
        self.assertEqual([], self.api("GET", "/channels")["channels"])

    def test_quotas_and_agents(self):
        path = f"/quotas/{self.bob.project_id}"
        self.addCleanup(self.api, "DELETE", path)
        before = self.api("GET", path)["quota"]
        admin = self.window("admin")
        admin.open("admin", "quotas")
        admin.press("Set Quota")
        admin.fill(project_id="bob", bindings="7", backend_cidrs="nonsense")
        admin.submit_button.click()
        expect(admin.error_beside("backend_cidrs")).to_contain_text("nonsense")
        admin.fill(backend_cidrs="192.0.2.0/24")
        admin.submit()
        expect(admin.row("bob")).to_contain_text("0 of 7")
        admin.action("bob", "Edit").click()
        admin.fill(bindings="")
        admin.submit()
        self.assertEqual(
            before | {"backend_cidrs": ["192.0.2.0/24"]},
            self.api("GET", path)["quota"],
        )

        admin.page.get_by_role("link", name="Agents", exact=True).click()
        for host in ("controller", "gateway"):
            expect(admin.row(host)).to_contain_text("Up")
