"""A microversion gates fields, values and routes, by their marks alone.

These tests serve one more microversion, and mark some of today's fields as if
it had added them. Requests ask for today's, unless they pass ``NEW``.
"""

import dataclasses
from typing import Annotated, Literal

import pydantic
import testtools

from channelsvc.api import routes
from channelsvc.api.controllers.channels import ChannelQuery
from channelsvc.api.middleware import microversion
from channelsvc.api.schema import microversions, openapi, views
from channelsvc.model.base import Model, Since
from channelsvc.model.intent import channel, http, kinds
from channelsvc.tests import api

TODAY = microversions.VERSIONS[-1]
NEXT = f"1.{len(microversions.VERSIONS)}"
NEW = {"headers": {"OpenStack-API-Version": "channel latest"}}
CHANNELS = (
    views.ChannelCreate,
    views.ChannelUpdate,
    views.OwnedChannel,
)


class MarkTest(testtools.TestCase):
    def test_a_mark_is_found_wherever_a_type_can_hold_it(self):
        field, value = Since("1.0"), Since("1.0", "b", shown_as="a")

        class Inner(Model):
            new: Annotated[int, field] = 0

        class Outer(Model):
            choice: Annotated[Literal["a", "b"], value] | None = None
            one: Inner | None = None
            many: list[Inner] = pydantic.Field([], alias="a-list")
            named: dict[str, Inner] = {}

        self.assertEqual(
            [
                (("choice",), value),
                (("one", "new"), field),
                (("a-list", "*", "new"), field),
                (("named", "*", "new"), field),
            ],
            microversions.marks(Outer),
        )

    def test_every_mark_names_a_microversion_that_is_served(self):
        for version in microversions.VERSIONS:
            described = openapi.document(routes.ROUTES, version)
            self.assertEqual(version, described["info"]["version"])


class MicroversionTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.session.headers[microversion.HEADER] = f"channel {TODAY}"
        for module in microversions, microversion:
            self.patch(module, "VERSIONS", [*module.VERSIONS, NEXT])
        self.mark("idle_timeout", *CHANNELS)
        self.mark("backup", kinds.Backend)
        self.mark("rate_per_guest", channel.Limits)
        self.mark("websocket", http.HttpSettings, views.HttpView)
        self.mark("enabled", ChannelQuery)
        self.mark("usage", views.BindingView)
        self.mark(
            "protocol",
            *CHANNELS,
            views.OfferedChannel,
            value="tcp_udp",
            shown_as="tcp",
        )
        self.patch(
            routes,
            "ROUTES",
            tuple(
                dataclasses.replace(route, since=NEXT)
                if route.path == "/v1/presets"
                else route
                for route in routes.ROUTES
            ),
        )
        for cache in microversions.marks, openapi.document:
            cache.cache_clear()
            self.addCleanup(cache.cache_clear)

    def mark(self, name, *models, **value):
        for model in models:
            field = model.model_fields[name]
            since = Since(NEXT, **value)
            self.patch(field, "metadata", [*field.metadata, since])

    def newer_channel(self, **fields):
        """Return the path of a channel that uses what is newer."""
        body = api.channel_body(visibility="public", idle_timeout=7, **fields)
        made = self.call("POST", "/channels", body, **NEW)
        self.channel_id = made["id"]
        return f"/channels/{self.channel_id}"

    def test_responses_leave_out_what_is_newer(self):
        backends = [{"host": "192.0.2.1", "backup": True}]
        path = self.newer_channel(protocol="tcp_udp", backends=backends)
        new = self.call("GET", path, **NEW)
        self.assertEqual(7, new.pop("idle_timeout"))
        self.assertTrue(new["backends"][0].pop("backup"))
        del new["limits"]["rate_per_guest"]
        self.assertEqual("tcp_udp", new["protocol"])
        self.assertEqual(new | {"protocol": "tcp"}, self.call("GET", path))
        self.assertEqual(
            [self.call("GET", path)], self.call("GET", "/channels")
        )
        self.assertEqual("tcp", self.call("GET", path, user="bob")["protocol"])
        self.assertNotIn("usage", self.bind(self.channel_id, self.blue))
        self.assertIn("usage", self.call("GET", "/bindings", **NEW)[0])

    def test_requests_cannot_use_what_is_newer(self):
        backends = [{"host": "a"}, {"host": "b", "backup": False}]
        for field, fields in {
            "idle_timeout": {"idle_timeout": None},
            "backends[1].backup": {"backends": backends},
            "protocol": {"protocol": "tcp_udp"},
        }.items():
            request = "POST", "/channels", api.channel_body(**fields)
            error = self.refused(400, f"needs microversion {NEXT}", *request)
            self.assertEqual(field, error["field"])
            self.call(*request, **NEW)
        self.refused(
            400, f"microversion {NEXT}", "GET", "/channels?enabled=true"
        )
        self.assertEqual(
            3, len(self.call("GET", "/channels?enabled=true", **NEW))
        )
        error = self.refused(400, "there are", "GET", "/channels?typo=1")
        self.assertNotIn("enabled", error["detail"])

    def test_a_newer_route_does_not_exist(self):
        self.refused(404, "there is nothing at", "GET", "/presets")
        self.assertTrue(self.call("GET", "/presets", **NEW))

    def test_an_old_client_that_writes_back_all_it_read_changes_nothing_else(
        self,
    ):
        path = self.newer_channel(
            protocol="tcp_udp",
            backends=[{"host": "192.0.2.1", "backup": True}],
            limits={"rate_per_guest": 3},
        )
        before, shown = self.call("GET", path, **NEW), self.call("GET", path)
        fields = {
            x: shown[x] for x in views.ChannelUpdate.model_fields if x in shown
        }
        fields["limits"]["connections_per_guest"] = 9
        self.edit(self.channel_id, **fields)
        self.call("PUT", f"{path}/tags/a")
        after = self.call("GET", path, **NEW)
        before["limits"]["connections_per_guest"] = 9
        for name in "tags", "revision", "updated_at":
            self.assertNotEqual(before.pop(name), after.pop(name))
        self.assertEqual(before, after)

    def test_an_old_client_cannot_drop_what_it_cannot_see(self):
        path = self.newer_channel(
            protocol="http",
            backends=[{"host": "192.0.2.1", "backup": True}],
            http={"websocket": True},
        )
        for field, patch in {
            "backends[0].backup": {"backends": [{"host": "192.0.2.2"}]},
            "http.websocket": {"http": None},
        }.items():
            request = "PATCH", path, {"channel": patch}
            error = self.refused(409, f"with microversion {NEXT}", *request)
            self.assertEqual(field, error["field"])
            self.call(*request, **NEW)
        # With nothing newer in them, the old client may replace both.
        self.edit(self.channel_id, backends=[{"host": "192.0.2.3"}], http=None)

    def test_each_microversion_has_its_own_description(self):
        old, new = (
            self.request("GET", "/openapi.json", **headers).json()
            for headers in ({}, NEW)
        )
        self.assertEqual(
            {"/v1/presets"}, new["paths"].keys() - old["paths"].keys()
        )
        for document, expected in (old, False), (new, True):
            schemas = document["components"]["schemas"]
            create = schemas["ChannelCreate"]["properties"]
            patch = document["paths"]["/v1/channels/{channel_id}"]["patch"]
            listing = document["paths"]["/v1/channels"]["get"]["parameters"]
            self.assertEqual(
                [expected] * 7,
                [
                    "idle_timeout" in create,
                    "idle_timeout" in str(patch),
                    "tcp_udp" in create["protocol"]["enum"],
                    "rate_per_guest" in create["limits"]["default"],
                    "backup" in schemas["Backend"]["properties"],
                    "usage" in schemas["BindingView"]["required"],
                    "enabled" in [each["name"] for each in listing],
                ],
            )
        self.assertIn(
            f"microversion {NEXT}", create["idle_timeout"]["description"]
        )
