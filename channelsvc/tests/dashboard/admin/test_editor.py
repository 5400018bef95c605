"""The channel form saves what it shows, or says why it cannot."""

from playwright.sync_api import expect

from channelsvc.tests import certificates
from channelsvc.tests.dashboard import base

RPC = {"bus": "main", "exchange": "trove", "topic": "guest.{instance_id}"}


class EditorTest(base.DashboardTestCase):
    def setUp(self):
        super().setUp()
        self.browser = self.window("admin")
        self.tabs = self.browser.dialog.get_by_role("tablist").locator("li")

    def _create(self, **fields):
        return self.admin.channel.create("channel", name="made", **fields)

    def _stored(self):
        (channel,) = self.admin.channel.get("/channels")
        return channel

    def _edit(self):
        if not self.browser.row("made").count():
            self.browser.open("admin", "offered")
        self.browser.action("made", "Edit").click()
        expect(self.browser.dialog).to_contain_text("Edit Channel: made")

    def _marked(self):
        """Return the labels of the fields in sight that have an asterisk."""
        groups = ".form-group:has(.hz-icon-required:visible) .field-label"
        return self.browser.dialog.locator(groups)

    def test_nothing_that_was_typed_is_dropped(self):
        admin = self.browser
        admin.open("admin", "offered")
        admin.press("Create Channel")
        expect(self._marked()).to_have_text(["Name", "Ports", "Backends"])
        expect(admin.field("callers")).to_be_hidden()
        admin.fill(protocol="inbound")
        expect(admin.field("callers")).to_be_visible()
        admin.fill(protocol="tls")
        expect(self._marked()).to_have_text(
            ["Name", "Ports", "Host Names", "Backends"]
        )
        admin.fill(protocol="rpc")
        expect(self._marked()).to_have_text(["Name"])
        admin.fill("rpc", rpc__guest_context_keys="request_id")
        expect(self._marked()).to_have_text(["Bus", "Exchange", "Topic"])
        admin.fill("general", protocol="http", ports="8082")
        admin.fill(
            "traffic",
            proxy_protocol=True,
            health_check__path="/up",
            health_check__interval="5",
        )
        admin.fill("tls", http__tls__server_name="example.org")
        admin.submit_button.click()
        for name, advice in {
            "name": "required",
            "backends": "required",
            "proxy_protocol": "TCP and UDP channels only",
            "health_check__path": 'Choose HTTP under "Health Check"',
            "health_check__interval": 'Choose a "Health Check"',
            "http__tls__server_name": 'Tick "Speak TLS to the Backends"',
            "rpc__guest_context_keys": "guest RPC only",
        }.items():
            expect(admin.error_beside(name)).to_contain_text(advice)
        mark = admin.page.get_by_role("img", name="has errors")
        expect(self.tabs.filter(has=mark)).to_have_text(
            ["Channel", "Traffic", "TLS", "RPC"]
        )
        self.assertEqual([], admin.faint(admin.dialog.locator(".modal-body")))
        self.assertEqual([], admin.faint(admin.submit_button))
        self.assertEqual([], self.api("GET", "/channels")["channels"])

        admin.fill("general", name="made", backends="backend")
        admin.fill("traffic", proxy_protocol=False, health_check__type="http")
        admin.fill("tls", http__tls=True)
        admin.fill("rpc", rpc__guest_context_keys="")
        admin.submit()
        made = self._stored()
        self.assertEqual("example.org", made["http"]["tls"]["server_name"])
        self.assertEqual(
            {"type": "http", "path": "/up", "interval": 5},
            made["health_check"],
        )

        # What is stored need not be cleared in order to switch it off.
        self._edit()
        admin.fill("traffic", health_check__type="None")
        admin.fill("tls", http__tls=False)
        admin.submit()
        made = self._stored()
        self.assertIsNone(made["http"]["tls"])
        self.assertIsNone(made["health_check"])
        self._edit()
        expect(admin.field("http__tls")).not_to_be_checked()
        admin.fill("tls", http__tls=True)
        admin.submit()
        self.assertIsNotNone(self._stored()["http"]["tls"])
        self.check_names_and_guests_tls()

    def check_names_and_guests_tls(self):
        admin, identity = (
            self.browser,
            certificates.Authority().issue("a.test"),
        )
        self._edit()
        admin.fill("general", hostnames="A.test, b.test")
        admin.fill("traffic", identity="holder")
        admin.fill("http", http__backend_protocol="h2")
        admin.fill(
            "tls",
            http__certificate=identity.certificate,
            http__private_key=identity.key,
        )
        admin.submit()
        made = self._stored()
        self.assertEqual(
            (["a.test", "b.test"], "holder", "h2"),
            (
                made["hostnames"],
                made["identity"],
                made["http"]["backend_protocol"],
            ),
        )
        self.assertEqual(
            identity.certificate.split(), made["http"]["certificate"].split()
        )
        expect(admin.row("made")).to_contain_text("a.test")

        self._edit()
        expect(admin.field("http__private_key")).to_have_value("")
        admin.fill("general", hostnames="")
        admin.fill("traffic", identity="strict")
        admin.fill("http", http__backend_protocol="HTTP/1.1")
        admin.fill("tls", http__certificate="")
        admin.submit()
        made = self._stored()
        self.assertEqual(
            ([], "strict", "http/1.1", None),
            (
                made["hostnames"],
                made["identity"],
                made["http"]["backend_protocol"],
                made["http"]["certificate"],
            ),
        )

    def test_an_edit_changes_only_what_was_edited(self):
        authority = certificates.Authority().certificate
        made = self._create(
            protocol="http",
            description="  padded, with {$ braces $} ",
            ports=[9000, 8001, 8002, 8003],
            backends=[{"host": "backend"}, {"host": "backup"}],
            health_check={"type": "http", "path": "/up "},
            http={
                "headers": {"X-Padded": " a ", "X-Old": "1"},
                "allow": [{"methods": ["get"], "path_prefix": "/a "}],
                "tls": {"ca_certificate": authority.replace("\n", "\r\n")},
            },
        )
        admin = self.browser
        self._edit()
        expect(admin.field("ports")).to_have_value("9000, 8001-8003")
        typed = admin.field("http__headers").input_value()
        admin.fill("http", http__headers=typed.replace("Old: 1", "Old: 2"))
        admin.submit()
        edited = self._stored()
        made["http"]["headers"]["X-Old"] = "2"
        moving = {x: edited[x] for x in ("revision", "updated_at")}
        self.assertEqual(made | moving, edited)

    def test_empty_lists_of_casts_and_guests_keys_allow_none(self):
        self._create(protocol="rpc", rpc=RPC | {"context_keys": ["user"]})
        admin = self.browser

        def saved():
            admin.submit()
            rpc = self._stored()["rpc"]
            return rpc["casts"], rpc["guest_context_keys"]

        self._edit()
        expect(admin.field("rpc__casts")).to_have_value("*")
        admin.fill("rpc", rpc__casts="", rpc__guest_context_keys="request_id")
        admin.submit_button.click()
        error = admin.error_beside("rpc__guest_context_keys")
        expect(error).to_contain_text("Guests May Send Only")
        admin.fill(own_guest_keys=True)
        self.assertEqual(([], ["request_id"]), saved())
        self._edit()
        admin.fill(
            "rpc",
            rpc__guest_context_keys="",
            rpc__guest_calls="up=report,fetch",
            rpc__pinned_arguments="report:state.host={instance_id}",
        )
        self.assertEqual(([], []), saved())
        self._edit()
        admin.fill("rpc", own_guest_keys=False, rpc__casts="ping")
        self.assertEqual((["ping"], None), saved())
        rpc = self._stored()["rpc"]
        self.assertEqual(
            (
                {"up": ["report", "fetch"]},
                {"report:state.host": "{instance_id}"},
            ),
            (rpc["guest_calls"], rpc["pinned_arguments"]),
        )

    def test_the_ids_in_the_proxy_header_can_be_turned_off(self):
        self._create(
            protocol="tcp",
            ports=[1688],
            backends=[{"host": "backend"}],
            proxy_protocol=True,
        )
        for wanted in False, True:
            self._edit()
            box = self.browser.field("proxy_tlvs")
            expect(box).to_be_checked(checked=not wanted)
            self.browser.fill("traffic", proxy_tlvs=wanted)
            self.browser.submit()
            self.assertIs(wanted, self._stored()["proxy_tlvs"])

    def test_the_help_of_a_preset_fits_the_form(self):
        for preset in self.api("GET", "/presets")["presets"]:
            self.assertNotIn("--", preset["notes"])
        admin, example = self.browser, "mirror.example.org:80"
        admin.open("admin", "presets")
        admin.action("package-mirror", "Create Channel").click()
        expect(admin.dialog).to_contain_text("package-mirror preset")
        expect(admin.dialog).to_contain_text(f"as in {example}.")
        admin.fill(backends=example)
        admin.submit()
        (backend,) = self.named("package-mirror")["backends"]
        self.assertEqual(example, f"{backend['host']}:{backend['port']}")
