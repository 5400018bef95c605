"""An inbound channel and a port backend, from the form to the guest."""

from playwright.sync_api import expect

from channelsvc.tests.cloud.lab.workloads import tenants
from channelsvc.tests.dashboard import base


class InboundTest(base.DashboardTestCase):
    def test_it_is_offered_agreed_to_and_allowed(self):
        blue = tenants.Network(self.alice)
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
        admin.submit()
        admin.action("shell", "Edit").click()
        admin.fill(description="Into guests")
        admin.submit()
        made = self.named("shell")
        self.assertEqual(
            ("inbound", "guest_project", "Into guests"),
            (made["direction"], made["callers"], made["description"]),
        )

        alice = self.window("alice")
        alice.open("project", "catalogue")
        expect(alice.row("shell")).to_contain_text("Inbound TCP 22")
        alice.action("shell", "Bind").click()
        expect(alice.dialog).to_contain_text("each guest's own project may")
        alice.fill(network_id=blue.id)
        alice.submit()
        expect(alice.row("shell")).to_contain_text("from 169.254.169.254")
        alice.action("shell", "Allow Connections").click()
        alice.fill(group_id=group["id"])
        alice.submit()
        (rule,) = self.alice.network.get(
            "/security-group-rules?direction=ingress&security_group_id="
            + group["id"]
        )["security_group_rules"]
        self.assertEqual(
            ("169.254.169.254/32", 22, 22),
            (
                rule["remote_ip_prefix"],
                rule["port_range_min"],
                rule["port_range_max"],
            ),
        )

        alice.open("project", "catalogue")
        alice.follow(alice.action("shell", "Targets"))
        expect(alice.row("10.0.0.42")).to_contain_text("ssh -o ProxyCommand")
        self.assertEqual((0, []), (alice.overflow(), alice.faint()))

    def test_a_server_is_named_as_a_backend(self):
        name = self.boot(tenants.Network(self.admin)).name
        (server,) = self.admin.compute.get(f"/servers?name={name}")["servers"]
        admin = self.window("admin")
        admin.open("admin", "offered")
        admin.press("Create Channel")
        admin.fill(name="db", protocol="tcp", ports="1", backends="server x")
        admin.submit_button.click()
        expect(admin.error_beside("backends")).to_contain_text("no server x")
        admin.fill(backends=f"server {name}:5432")
        admin.submit()
        (port,) = self.admin.network.get(f"/ports?device_id={server['id']}")[
            "ports"
        ]
        expect(admin.row("TCP 1")).to_contain_text(f"port {port['id']}:5432")
