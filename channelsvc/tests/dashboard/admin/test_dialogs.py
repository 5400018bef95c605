"""The dialogs for rules, quotas and agents, and all dialogs in an outage."""

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base, browser


class DialogTest(base.DashboardTestCase):
    def test_a_rule_takes_only_what_was_chosen(self):
        self.web_channel()
        no_dhcp = tenants.Network(self.bob, dhcp=False)
        self.api("GET", f"/networks/{no_dhcp.id}")
        admin = self.window("admin")
        admin.open("admin", "rules")
        admin.press("Create Rule")
        expect(admin.field("channel_id")).to_have_value("")
        admin.fill(channel_id="http-8082", name="fleet", mode="Automatic")
        admin.submit_button.click()
        error = admin.error_beside("all_networks")
        expect(error).to_contain_text("or choose projects, tags or networks")
        admin.tick("alice", "bob")
        admin.fill(all_networks=True)
        admin.submit_button.click()
        expect(error).to_contain_text('clear "Projects"')
        admin.fill(all_networks=False)
        admin.submit()
        expect(admin.row("fleet")).to_contain_text("Automatic")
        (rule,) = self.admin.channel.get("/rules")
        self.assertEqual("auto", rule["mode"])
        self.assertEqual(2, len(rule["project_ids"]))
        (binding,) = self.admin.channel.get("/bindings")
        self.assertEqual("port", binding["mode"])

        rule = self.admin.channel.update(
            "rule", rule["id"], description=" a ", network_tags=[" b "]
        )
        admin.action("fleet", "Edit").click()
        expect(admin.dialog).to_contain_text("Edit Rule: fleet, for http-8082")
        admin.fill(mandatory=True)
        admin.submit()
        (edited,) = self.admin.channel.get("/rules")
        moving = {x: edited[x] for x in ("revision", "updated_at")}
        self.assertEqual(rule | moving | {"mandatory": True}, edited)

        rpc = {"bus": "main", "exchange": "trove", "topic": "guest.{alias}"}
        self.admin.channel.create(
            "channel",
            name="agent",
            protocol="rpc",
            rpc=rpc,
            project_id=self.bob.project_id,
        )
        admin.press("Create Rule")
        admin.fill(channel_id="agent", name="databases", servers=True)
        admin.fill(link="Unix socket")
        admin.tick("bob")
        admin.submit_button.click()
        expect(admin.error_beside("alias_key")).to_contain_text("is required")
        admin.fill(alias_key="id")
        admin.submit()
        expect(admin.row("databases")).to_contain_text("Servers of: bob")
        (rule,) = self.admin.channel.get("/rules?name=databases")
        self.assertEqual(("unix", "id"), (rule["link"], rule["alias_key"]))

    def test_a_quota_is_listed_or_the_dialog_says_why_not(self):
        self.addCleanup(self.api, "DELETE", f"/quotas/{self.bob.project_id}")
        default = self.api("GET", "/quotas/defaults")["quota"]["bindings"]
        admin = self.window("admin")
        admin.open("admin", "quotas")
        admin.press("Set Quota")
        expect(admin.field("project_id")).to_have_value("")
        admin.fill(project_id="bob")
        admin.submit_button.click()
        expect(admin.dialog).to_contain_text("has the defaults already")
        admin.fill(bindings=str(default), port_backends=True)
        admin.submit()
        expect(admin.row("bob")).to_contain_text(f"0 of {default}")
        expect(admin.row("bob")).to_contain_text("Yes")

        admin.action("bob", "Edit").click()
        expect(admin.dialog).to_contain_text("Set Quota: bob")
        admin.fill(bindings="", port_backends=False)
        admin.submit()
        self.assertIn("bob now has the default quota", admin.messages)
        expect(admin.row("bob")).to_have_count(0)

    def test_a_dialog_leads_back_to_no_other_site(self):
        page = browser.session("admin").request.get(
            "/admin/channels/quotas/set/?back=//elsewhere.example/?tab=x"
        )
        self.assertRegex(
            page.text(),
            r'href="/admin/channels/\?tab=channels__quotas"\s+class="btn',
        )

    def test_forgetting_a_live_gateway_asks_first(self):
        def first_seen():
            return self.api("GET", "/agents/gateway")["agent"]["created_at"]

        before = first_seen()
        admin = self.window("admin")
        admin.open("admin", "agents")
        admin.action("gateway", "Forget Host").click()
        expect(admin.dialog).to_contain_text('"gateway"')
        expect(admin.dialog).to_contain_text("cuts all their open connections")
        self.assertEqual(before, first_seen())
        self.addCleanup(deployment.start)
        admin.submit()
        self.assertIn("Forgotten: gateway", admin.messages)

    def test_a_save_during_an_outage_keeps_the_typing(self):
        channel = self.web_channel(visibility="private")
        self.bind(self.web_channel(8083), tenants.Network(self.alice), None)
        self.addCleanup(self.api, "DELETE", f"/quotas/{self.bob.project_id}")
        typing = []
        for tab, row, button, values in (
            ("offered", "http-8082", "Edit", {"description": "typed"}),
            ("bindings", "http-8083", "Reject", {"reason": "typed"}),
            (
                "quotas",
                "",
                "Set Quota",
                {"project_id": "bob", "bindings": "3"},
            ),
        ):
            window = self.window("admin")
            window.open("admin", tab)
            if row:
                window.action(row, button).click()
            else:
                window.press(button)
            window.fill(**values)
            typing.append((window, *values.popitem()))

        api = deployment.services()["channelsvc-api"]
        self.addCleanup(api.start)
        api.stop()
        for window, name, value in typing:
            window.submit_button.click()
            expect(window.dialog).to_contain_text("is not answering")
            expect(window.field(name)).to_have_value(value)
        api.start()
        for window, _, _ in typing:
            window.submit()
        self.assertEqual("typed", self.named(channel["name"])["description"])
        (binding,) = self.admin.channel.get("/bindings")
        self.assertIn("typed", binding["status_detail"])
        (quota,) = self.admin.channel.get("/quotas")
        self.assertEqual(3, quota["bindings"])
