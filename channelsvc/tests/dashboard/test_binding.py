"""Binding and unbinding do what the tenant asked, and say what happened."""

import re

from playwright.sync_api import expect

from channelclient import client
from channelsvc.sandbox import waiting
from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base

PORT_MODE = "A port on the network"

# Loads the open tab several times at once, without waiting for the answers.
_START_LOADING = """() => {
    const headers = {"X-Requested-With": "XMLHttpRequest"};
    window.loaded = Promise.all(Array.from({length: 12}, () =>
        fetch(location.href, {headers}).then(answer => answer.text())));
}"""


class BindingTest(base.DashboardTestCase):
    def test_two_users_at_once_each_bind_their_own_network(self):
        self.web_channel()
        networks = {
            self.window("alice"): tenants.Network(self.alice, "blue"),
            self.window("bob"): tenants.Network(self.bob, "red"),
        }
        for window, network in networks.items():
            window.open_network(network)
        for window in networks:
            window.page.evaluate(_START_LOADING)
        for window, network in networks.items():
            pages = window.page.evaluate("window.loaded")
            links = [re.findall(r"networks/([^/]+)/bind/", x) for x in pages]
            self.assertEqual([[network.id]] * 12, links)
            window.press("Bind Channel")
            expect(window.title).to_contain_text(f"Network: {network.name}")

    def test_the_dialog_binds_what_was_chosen_and_nothing_else(self):
        wanted = self.line_channel(2001)
        rival = self.web_channel(2001, name="rival")
        free, bound, taken = (tenants.Network(self.bob) for _ in range(3))
        no_dhcp = tenants.Network(self.bob, dhcp=False)
        bare = self.bob.network.create("network", name="no subnet")["id"]
        foreign = tenants.Network(self.alice)
        self.bind(wanted, bound, None)
        self.bind(rival, taken, None)
        ids = {x.id for x in (free, bound, taken, no_dhcp, foreign)} | {bare}
        for each in ids:
            self.api("GET", f"/networks/{each}")

        bob = self.window("bob")
        bob.open("project", "catalogue")
        expect(bob.row("tcp-2001")).to_contain_text(bound.name)
        bob.action("tcp-2001", "Bind").click()
        expect(bob.title).to_have_text("Bind Channel: tcp-2001")
        choice = bob.field("network_id")
        expect(choice).to_have_value("")
        group = bob.dialog.locator(".form-group:has([name=network_id])")
        expect(group.locator(".hz-icon-required")).to_be_visible()

        def offered(selector):
            options = choice.locator(selector)
            return ids & set(options.evaluate_all("x => x.map(y => y.value)"))

        self.assertEqual({free.id}, offered("> option"))
        self.assertEqual({taken.id, no_dhcp.id}, offered("optgroup option"))

        warning = bob.dialog.get_by_text("network cannot be deleted")
        expect(warning).to_be_hidden()
        bob.fill(network_id=taken.id)
        bob.submit_button.click()
        expect(bob.error_beside("mode")).to_contain_text("2001 is taken")
        bob.fill(mode=PORT_MODE)
        expect(choice).to_have_value(taken.id)
        expect(warning).to_be_visible()
        self.assertEqual([], bob.faint(bob.dialog.locator("form")))

        taken.create_port("10.0.0.77")
        for address, fault in {
            "10.9.9.9": "outside",
            "10.0.0.1": "gateway",
            "10.0.0.255": "broadcast",
            "10.0.0.77": "use",
        }.items():
            bob.fill(ip_address=address)
            bob.submit_button.click()
            error = bob.error_beside("ip_address")
            expect(error).to_contain_text(re.compile(f"{address}.*{fault}"))
            expect(error).not_to_contain_text("ip_address")
        bob.fill(ip_address="10.0.0.78")
        bob.submit()
        self.assertIn("network cannot be deleted", bob.messages)
        expect(bob.shown).to_contain_text(taken.name)
        expect(bob.shown).to_contain_text("blocks deleting the network")
        path = f"/bindings?channel_id={wanted['id']}&mode=port"
        (made,) = self.api("GET", path)["bindings"]
        self.assertEqual(
            (taken.id, "10.0.0.78"), (made["network_id"], made["ip_address"])
        )

        # The network's owner can tell what holds the port.
        waiting.until(self.service_ports, "the binding's port", 120)
        page = f"/project/networks/{taken.id}/detail"
        bob.visit(f"{page}?tab=network_tabs__ports_tab")
        expect(bob.row("10.0.0.78")).to_contain_text("tcp-2001")

    def test_what_rules_bind_is_marked_and_unbinding_says_what_it_does(self):
        network = tenants.Network(self.alice, dhcp=False)
        self.api("GET", f"/networks/{network.id}")
        for port, name in enumerate(("optional", "compulsory"), 8082):
            self.admin.channel.create(
                "rule",
                channel_id=self.web_channel(port, name=name)["id"],
                network_ids=[network.id],
                mandatory=name == "compulsory",
            )
        alice = self.window("alice")
        alice.open_network(network)
        compulsory = alice.row("compulsory")
        expect(compulsory).to_contain_text("Required by a rule")
        expect(compulsory).not_to_contain_text("Unbind")
        expect(compulsory.locator("[type=checkbox]")).to_have_count(0)
        expect(alice.row("optional")).to_contain_text("Made by a rule")
        alice.action("optional", "Unbind").click()
        expect(alice.dialog).to_contain_text("lasting opt-out")
        self.assertEqual([], alice.faint(alice.submit_button))
        alice.submit()
        expect(alice.row("optional")).to_have_count(0)

        expect(compulsory).to_contain_text(f'its mode to "{PORT_MODE}"')
        alice.action("compulsory", "Switch Mode").click()
        expect(alice.title).to_contain_text(f"compulsory on {network.name}")
        alice.fill(mode=PORT_MODE, ip_address="10.0.0.50")
        alice.submit()
        self.assertIn(network.id, alice.page.url)
        expect(alice.shown).to_contain_text("http://10.0.0.50:8083/")

        # A form may also be a page of its own.
        link = alice.action("compulsory", "Switch Mode").get_attribute("href")
        alice.visit(link)
        alice.page.get_by_role("button", name="Switch", exact=True).click()
        error = alice.page.locator(".static_page .has-error")
        expect(error).to_contain_text("no DHCP")
        alice.follow(alice.page.get_by_role("link", name="Cancel"))

        alice.action("compulsory", "Unbind").click()
        expect(alice.dialog).to_contain_text("only gives up its port")
        expect(alice.dialog).not_to_contain_text("opt-out")
        alice.submit()
        self.assertIn("a mandatory rule keeps the channel", alice.messages)
        self.assertNotIn("Unbound", alice.messages)
        expect(compulsory).to_contain_text("Required by a rule")
        expect(compulsory).not_to_contain_text("10.0.0.50")

    def test_a_binding_offers_only_urls_that_can_work(self):
        channel = self.web_channel(approval="manual")
        refused = self.bind(channel, tenants.Network(self.alice, "no"), None)
        reason = "Not for <b>test</b> networks"
        owner = client.Client(self.admin.session)
        owner.bindings.reject(refused["id"], reason=reason)
        modern = tenants.Network(self.alice, "modern", cidr="fd00:1::/64")
        self.bind(channel, modern, None)

        alice = self.window("alice")
        alice.open("project", "bindings")
        row = alice.row("Rejected")
        expect(row).to_contain_text(f"Reason: {reason}")
        expect(row).to_contain_text("To ask again, unbind it and bind it")
        expect(row).not_to_contain_text("http://")
        expect(alice.row("modern")).not_to_contain_text("169.254.169.254")
