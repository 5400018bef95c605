"""Diagnose follows a real guest, for the network's owner and for others."""

import re

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base


class DiagnosisTest(base.DashboardTestCase):
    def test_a_guest_on_a_shared_network_with_its_egress_blocked(self):
        network = tenants.Network(self.alice, "commons")
        network.share_with(self.bob)
        guest = self.boot(network, user=self.bob)
        group = self.bob.network.create("security_group", name="closed")
        for rule in group["security_group_rules"]:
            self.bob.network.delete(f"/security-group-rules/{rule['id']}")
        self.bob.network.update(
            "port", guest.port_id, security_groups=[group["id"]]
        )
        binding = self.bind(self.web_channel(name="c" * 100), network)

        bob = self.window("bob")
        bob.open_network(network)
        expect(bob.page.locator(".channels-note")).to_contain_text(
            "Another project owns this network"
        )
        self.assertEqual([], bob.faint())
        buttons = bob.page.locator(".data-table-action:visible")
        expect(buttons).to_have_text(["Diagnose"])
        bob.open("project", "bindings")
        expect(bob.row("commons")).to_contain_text("Read-only")
        expect(buttons).to_have_text(["Diagnose"])

        bob.follow(bob.action("commons", "Diagnose"))
        chosen = bob.page.get_by_label("Guest").locator(":checked")
        expect(chosen).to_contain_text(f"{guest.name} (10.0.0.")
        expect(bob.page.locator(".channels-summary")).to_contain_text(
            "The first hop that fails: Security group"
        )
        expect(bob.page.locator(".channels-hops code")).to_have_text(
            [re.compile("^openstack security group rule create")]
        )
        self.assertEqual([], bob.faint())
        bob.page.set_viewport_size({"width": 390, "height": 800})
        self.assertEqual(0, bob.overflow(bob.page.locator("#content_body")))
        detail = bob.page.locator(".channels-fault > div").bounding_box()
        self.assertGreater(detail["width"], 250)

        # With no guest to follow, there is no all-clear.
        alice = self.window("alice")
        page = f"/project/channels/bindings/{binding['id']}/diagnose/"
        alice.visit(f"{page}?port_id=")
        unchecked = alice.page.locator(".channels-hops").get_by_text(
            "Not checked", exact=True
        )
        expect(alice.page.locator(".channels-summary")).to_contain_text(
            re.compile(f"{unchecked.count()} hops? w.* not checked")
        )

        # The group is none of Alice's, so she has no command to mend it.
        alice.visit(page)
        expect(alice.page.get_by_label("Guest")).to_have_value(guest.port_id)
        expect(alice.page.locator(".channels-hops code")).to_have_count(0)
