"""Plans that hold something that this release does not understand."""

import json

from channelsvc.model.observed.identity import Caller
from channelsvc.model.wire.plan import FIRST_FORMAT, FORMAT
from channelsvc.rpc import serialization
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples


class UnreadablePlanTest(base.TestCase):
    def setUp(self):
        super().setUp()
        callers = [Caller(prefix="10.0.0.1/32")]
        self.sent = samples.answer(
            samples.network("blue", 5, callers=callers), samples.network("red")
        )
        self.text = serialization.dump(self.sent)

    def read(self, *path, **fields):
        """Return the plan as read with more fields in one part."""
        part = plan = json.loads(self.text)
        for step in path:
            part = part[step]
        part.update(fields)
        return serialization.load_plan(json.dumps(plan))

    def assert_closed(self, names, plan):
        for sent, read in zip(self.sent.networks, plan.networks, strict=True):
            if sent.id not in names:
                self.assertEqual(sent, read)
                continue
            self.assertEqual((sent.anchors, []), (read.anchors, read.bindings))
            self.assertEqual(
                [f"on-{sent.id}"], [each.id for each in read.unreadable]
            )

    def test_an_unknown_field_closes_all_that_it_bears_on_and_no_more(self):
        for path, names in [
            (("networks", 0, "bindings", 0), {"blue"}),
            (("networks", 0, "callers", 0), {"blue"}),
            (("networks", 0), {"blue"}),
            (("channels", 0, "backends", 0), {"blue", "red"}),
            ((), {"blue", "red"}),
        ]:
            self.assert_closed(names, self.read(*path, novel=1))

    def test_an_unknown_kind_of_channel_is_closed(self):
        plan = self.read("channels", 0, protocol="quic")
        self.assert_closed({"blue", "red"}, plan)

    def test_a_newer_format_is_closed_though_every_field_is_known(self):
        self.assert_closed({"blue", "red"}, self.read(format=FORMAT + 1))

    def test_what_is_closed_stays_listed_when_the_plan_is_read_again(self):
        self.text = serialization.dump(self.read("networks", 0, novel=1))
        plan = self.read("networks", 1, novel=1)
        self.assert_closed({"blue", "red"}, plan)

    def test_a_conductor_closes_a_plan_that_is_too_new_for_its_reader(self):
        for newest, names in [
            (FIRST_FORMAT - 1, {"blue", "red"}),
            (FORMAT, ()),
            (FORMAT + 1, ()),
        ]:
            text = serialization.for_reader(newest, self.text)
            self.assertEqual(min(newest, FORMAT), json.loads(text)["format"])
            self.assert_closed(names, serialization.load_plan(text))
