"""An inbound channel and a port backend, from the form to the guest."""

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base

LINK_LOCAL = "169.254.169.254"


def _admitted(user, group):
    """Return the source and the ports of each of a group's ingress rules."""
    query = f"direction=ingress&security_group_id={group['id']}"
    rules = user.network.get(f"/security-group-rules?{query}")
    return {
        (x["remote_ip_prefix"], x["port_range_min"], x["port_range_max"])
        for x in rules
    }


class InboundTest(base.DashboardTestCase):
    def test_it_is_offered_agreed_to_and_allowed(self):
        self.web_channel()
        blue = tenants.Network(self.alice, "blue")
        self.plug(blue, "10.0.0.42")
        group = self.alice.network.create("security_group", name="admitting")
        admin = self.window("admin")
        admin.open("admin", "offered")
        admin.press("Create Channel")
        admin.fill(
            name="shell",
            protocol="inbound",
            ports="22",
            callers="guest_project",
        )
        admin.fill("access", visibility="public")
        admin.fill("traffic", balance="source")
        admin.submit_button.click()
        expect(admin.error_beside("balance")).to_contain_text("no backends")
        admin.fill(balance="round_robin")
        admin.submit()
        admin.action("shell", "Edit").click()
        admin.fill(description="SSH to your own instances")
        admin.submit()
        made = self.named("shell")
        self.assertEqual(
            ("inbound", "guest_project", "SSH to your own instances"),
            (made["direction"], made["callers"], made["description"]),
        )

        # The dialog speaks of the chosen channel, and of no other.
        alice = self.window("alice")
        alice.open_network(blue)
        alice.press("Bind Channel")
        consent = alice.dialog.get_by_text("each guest's own project may")
        alice.fill(channel_id="http-8082")
        expect(consent).to_be_hidden()
        expect(alice.field("group_id")).to_be_hidden()
        alice.fill(channel_id="shell")
        expect(consent).to_be_visible()
        expect(alice.field("group_id")).to_be_visible()

        alice.open("project", "catalogue")
        expect(alice.row("shell")).to_contain_text("Inbound TCP 22")
        alice.action("shell", "Bind").click()
        expect(consent).to_be_visible()
        expect(alice.field("group_id")).to_have_value("")
        alice.fill(network_id=blue.id, group_id=group["id"])
        alice.screenshot("inbound", 520)
        alice.submit()
        expect(alice.shown).to_contain_text(f"TCP 22, from {LINK_LOCAL}")
        everywhere = f"{LINK_LOCAL}/32", 22, 22
        self.assertEqual({everywhere}, _admitted(self.alice, group))

        alice.open("project", "catalogue")
        alice.follow(alice.action("shell", "Targets"))
        target = alice.row("10.0.0.42")
        expect(target).to_contain_text("ssh -o ProxyCommand")
        expect(target).to_contain_text("blue")
        self.assertEqual((0, []), (alice.overflow(), alice.faint()))
        alice.screenshot("targets", 560)

        # In port mode the connections come from another address.
        alice.open("project", "bindings")
        alice.action("shell", "Switch Mode").click()
        alice.fill(ip_address="10.0.0.50")
        alice.submit()
        self.assertIn("choose Allow Connections", alice.messages)
        expect(alice.shown).to_contain_text("from 10.0.0.50")
        alice.action("shell", "Allow Connections").click()
        expect(alice.dialog).to_contain_text("may be anyone's")
        alice.fill(group_id=group["id"])
        alice.submit()
        self.assertEqual(
            {everywhere, ("10.0.0.50/32", 22, 22)},
            _admitted(self.alice, group),
        )

    def test_a_server_on_a_shared_network_is_a_target_and_a_backend(self):
        network = tenants.Network(self.alice, "commons")
        network.share_with(self.bob)
        guest = self.boot(network, user=self.bob)
        group = self.bob.network.create("security_group", name="admitting")
        hers = self.alice.network.create("security_group", name="hers")
        policy = {
            "object_type": "security_group",
            "object_id": hers["id"],
            "action": "access_as_shared",
            "target_tenant": self.bob.project_id,
        }
        self.alice.network.call(
            "POST", "/rbac-policies", {"rbac_policy": policy}
        )
        # Bob sees the binding, but is not offered its channel.
        node = self.admin.channel.create(
            "channel",
            name="node",
            protocol="tcp",
            direction="inbound",
            ports=[9100],
        )
        self.api(
            "PUT", f"/channels/{node['id']}/projects/{self.alice.project_id}"
        )
        self.bind(node, network, None)
        bob = self.window("bob")
        bob.open("project", "bindings")
        bob.action("node", "Allow Connections").click()
        offered = bob.field("group_id").locator("option")
        expect(offered).to_have_text(["Choose one", "admitting", "default"])
        bob.fill(group_id=group["id"])
        bob.submit()
        self.assertEqual(
            {(f"{LINK_LOCAL}/32", 9100, 9100)}, _admitted(self.bob, group)
        )

        # An admin who edits Bob's channel names one of Bob's servers.
        quota = f"/quotas/{self.bob.project_id}"
        self.addCleanup(self.api, "DELETE", quota)
        self.api("PATCH", quota, {"quota": {"port_backends": True}})
        self.bob.channel.create(
            "channel",
            name="db",
            protocol="tcp",
            ports=[1],
            backends=[{"port_id": guest.port_id}],
        )
        admin = self.window("admin")
        admin.open("admin", "offered")
        admin.action("TCP 1", "Edit").click()
        expect(admin.field("backends")).to_have_value(f"port {guest.port_id}")
        admin.fill(backends="server x")
        admin.submit_button.click()
        expect(admin.error_beside("backends")).to_contain_text("no server x")
        admin.fill(backends=f"server {guest.name}:5432")
        admin.submit()
        expect(admin.shown).to_contain_text(f"port {guest.port_id}:5432")
