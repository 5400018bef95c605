"""Plans that are kept for other hosts are those that SQL would give."""

import json

import fixtures
import sqlalchemy as sa

from channelsvc.conductor import plan_cache, plans
from channelsvc.db.observed import placements
from channelsvc.db.tables import intent, observed
from channelsvc.model.observed.metadata_port import host_anchor
from channelsvc.model.wire.plan import PlanRequest, PortPlan
from channelsvc.tests.unit.conductor import base
from channelsvc.tests.unit.conductor.base import network, new_id, port

BLUE = "namespace:blue"


class PlanCacheTest(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        self.useFixture(fixtures.MockPatchObject(plans, "CACHED_FROM", 1))
        self.cache = plan_cache.PlanCache(self.clock)
        key = new_id()
        anchors = [BLUE, host_anchor("a", key), host_anchor("b", key)]
        self.blue = self.put(network(id=key, anchors=anchors, ports=[port()]))
        self.channel = self.add_channel(signing_secret="s3cret")
        self.binding = self.bind(key, self.channel)
        self.statements = []
        sa.event.listen(
            self.database.engine,
            "before_cursor_execute",
            lambda *arguments: self.statements.append(arguments[2]),
        )

    def was_kept(self, host, **fields):
        """Check a host's plan; tell whether the cache had its network."""
        request = PlanRequest(host=host, anchors=[BLUE], **fields)
        right = json.loads(plans.build(self.database, request, []))
        self.statements.clear()
        text = plans.build(self.database, request, [], self.cache)
        self.assertEqual(right, json.loads(text))
        return not any("bindings.settings" in x for x in self.statements)

    def store(self, table, item, settings):
        with self.database.writing() as connection:
            update = table.update().filter_by(id=item.id)
            connection.execute(update.values(settings=settings))

    def test_each_host_gets_its_own_anchor_and_format(self):
        self.assertFalse(self.was_kept("a"))
        self.assertTrue(self.was_kept("b"))
        self.assertTrue(self.was_kept("c"))
        self.assertFalse(self.was_kept("a", format=1))

    def test_a_change_shows_at_once(self):
        self.was_kept("a")
        self.unbind(self.binding)
        self.bind(self.blue.id)
        self.assertFalse(self.was_kept("b"))
        self.assertTrue(self.was_kept("a"))

    def test_a_port_goes_only_to_its_gateway(self):
        binding = self.bind(self.blue.id, mode="port")
        plan = PortPlan(id=new_id(), mac_address="", addresses=[])
        with self.database.writing() as connection:
            connection.execute(
                observed.placements.insert().values(
                    binding_id=binding.id,
                    network_id=self.blue.id,
                    host="a",
                    port=plan.model_dump_json(),
                    fault="",
                    lost=False,
                )
            )
            self.assertTrue(placements.find(connection, host="a"))
        self.assertEqual([False] * 3, [self.was_kept(x) for x in "aba"])

    def test_a_channel_that_becomes_unreadable_is_left_out(self):
        self.was_kept("a")
        self.store(intent.channels, self.channel, '{"newer":1}')
        self.assertFalse(self.was_kept("b"))

    def test_a_plan_that_leaves_something_out_is_not_kept(self):
        self.store(intent.bindings, self.binding, '{"newer":1}')
        self.assertEqual([False] * 2, [self.was_kept(x) for x in "ab"])

    def test_it_is_bounded_in_time_and_size(self):
        self.was_kept("a")
        self.clock.now += plan_cache.LIFETIME
        self.useFixture(fixtures.MockPatchObject(plan_cache, "MAX_BYTES", 100))
        self.assertEqual([False] * 2, [self.was_kept(x) for x in "ab"])
