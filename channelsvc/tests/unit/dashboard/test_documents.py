"""The parts of the panels that need no Horizon."""

from importlib import resources
import re

import yaml

from channeldashboard.admin.editor import documents
from channelsvc import policies
from channelsvc.tests import base

PANELS = resources.files("channeldashboard")


class PolicyTest(base.TestCase):
    def test_the_panels_have_the_defaults_of_the_service(self):
        keys = ("name", "check_str", "description", "scope_types")
        self.assertEqual(
            [{x: getattr(r, x) for x in keys} for r in policies.list_rules()],
            yaml.safe_load((PANELS / "conf/channel.yaml").read_text()),
        )

    def test_every_rule_that_they_name_exists(self):
        # Horizon allows what it has no rule for.
        named = {
            name
            for path in PANELS.rglob("*.py")
            for name in re.findall(
                r'"([a-z]+:(?!desc")[a-z_]+)"', path.read_text()
            )
        }
        self.assertIn("binding:create", named)
        self.assertEqual(
            set(), named - {x.name for x in policies.list_rules()}
        )


class TemplateTest(base.TestCase):
    def test_no_filter_gets_around_the_escaping_of_horizon(self):
        # Horizon disarms Angular's "{$ $}" by replacing Django's escape(),
        # but filters such as linebreaksbr keep the original.
        # Those below are applied only to numbers, or give one.
        used = {
            name
            for path in PANELS.rglob("*.html")
            for name in re.findall(r"\|\s*(\w+)", path.read_text())
        }
        self.assertEqual({"filesizeformat", "length", "stringformat"}, used)


class DocumentTest(base.TestCase):
    def test_zero_and_disabled_are_values(self):
        self.assertEqual(
            {"enabled": False, "idle_timeout": 0, "http": {"max_body": 0}},
            documents.nest(
                {
                    "enabled": False,
                    "idle_timeout": 0,
                    "proxy_protocol": False,
                    "tags": [],
                    "http__host": "",
                    "http__max_body": 0,
                }
            ),
        )

    def test_proxy_tlvs_is_sent_only_when_it_is_off(self):
        on, off = (
            documents.nest({"enabled": True, "proxy_tlvs": value})
            for value in (True, False)
        )
        self.assertEqual({"proxy_tlvs": False}, documents.difference(on, off))
        self.assertEqual({"proxy_tlvs": None}, documents.difference(off, on))

    def test_identity_is_sent_only_when_it_is_holder(self):
        strict, holder = (
            documents.nest({"enabled": True, "identity": value})
            for value in ("strict", "holder")
        )
        self.assertEqual({"enabled": True}, strict)
        self.assertEqual("holder", holder["identity"])

    def test_tls_with_default_settings_survives_the_form(self):
        flat = documents.flatten({"enabled": True, "http": {"tls": {}}})
        del flat["http"]
        self.assertEqual({"tls": {}}, documents.nest(flat)["http"])

    def test_http_settings_without_tls_leave_its_box_unticked(self):
        flat = documents.flatten({"http": {"host": "a", "tls": None}})
        self.assertIs(False, flat["http__tls"])

    def test_no_guest_context_keys_differs_from_the_default(self):
        for keys in None, [], ["request_id"]:
            rpc = {"bus": "b", "guest_context_keys": keys}
            flat = documents.flatten({"enabled": True, "rpc": rpc})
            del flat["rpc"]
            if keys is None:
                del rpc["guest_context_keys"]
            self.assertEqual(
                {"enabled": True, "rpc": rpc}, documents.nest(flat)
            )

    def test_what_is_switched_off_takes_its_settings_along(self):
        values = {
            "enabled": True,
            "health_check__type": "",
            "health_check__path": "/",
            "own_guest_keys": False,
            "rpc__guest_context_keys": ["request_id"],
            "http__tls": False,
            "http__tls__server_name": "example.org",
        }
        self.assertEqual({"enabled": True}, documents.nest(values))

    def test_no_casts_differs_from_the_default(self):
        values = {"enabled": True, "protocol": "rpc", "rpc__casts": []}
        self.assertEqual({"casts": []}, documents.nest(values)["rpc"])
        other = values | {"protocol": "tcp", "rpc__casts": ["*"]}
        self.assertNotIn("rpc", documents.nest(other))

    def test_a_patch_spares_the_settings_that_the_form_lacks(self):
        self.assertEqual(
            {"http": {"host": None}},
            documents.difference({"http": {"host": "a"}}, {}),
        )

    def test_a_patch_holds_only_what_changed(self):
        self.assertEqual(
            {"tags": None, "http": {"headers": {"A": None}, "tls": {}}},
            documents.difference(
                {"name": "a", "tags": ["x"], "http": {"headers": {"A": "1"}}},
                {"name": "a", "http": {"headers": {}, "tls": {}}},
            ),
        )
