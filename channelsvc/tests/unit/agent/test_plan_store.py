import os
import pathlib

import fixtures

from channelsvc.agent.backends.resolver import Resolver
from channelsvc.agent.sync import plan_file
from channelsvc.agent.sync.plan_store import LINGER, PlanStore
from channelsvc.agent.sync.stored_network import StoredNetwork
from channelsvc.background import TryAgain
from channelsvc.model.observed.identity import Caller
from channelsvc.model.wire.plan import Listing
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples
from channelsvc.tests.unit.agent.samples import CHANNEL, answer, network


class StoreTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.clock = samples.Clock()
        self.changes = []
        self.store = PlanStore(
            lambda *each: self.changes.append(each), self.clock
        )
        self.store.accept(
            answer(network(revision=5), network("red"), revision=5)
        )

    def test_only_what_changed_is_announced(self):
        self.changes.clear()
        self.store.accept(answer(network(revision=5), revision=5))
        self.store.accept(
            answer(network(revision=6), network("red"), revision=5)
        )
        self.assertEqual([({"blue"}, set(), {"namespace:blue"})], self.changes)

    def test_holders_are_counted_for_the_channels_that_use_them(self):
        self.assertEqual({}, self.store.holder_counts())
        callers = [
            Caller(prefix="10.0.0.1/32"),
            Caller(prefix="10.0.0.2/32", holder=True),
        ]
        networks = (network(x, 6, callers=callers) for x in ("blue", "red"))
        self.store.accept(answer(*networks, revision=6, identity="holder"))
        self.assertEqual({CHANNEL: 2}, self.store.holder_counts())

    def test_lower_revisions_are_ignored(self):
        self.store.mark_fresh()
        self.store.accept(answer(network(revision=4, bound=False)))
        self.store.accept(answer(network("red", 2), revision=4))
        self.assertEqual(
            {"blue": 5, "red": 2}, self.store.revisions(["blue", "red"])
        )
        self.assertEqual(5, self.store.channels[CHANNEL].revision)

    def test_the_first_answer_replaces_a_saved_plan_that_is_ahead(self):
        self.assertEqual({"blue": 0}, self.store.revisions(["blue"]))
        self.store.accept(answer(network(revision=2)))
        self.assertEqual(2, self.store.networks["blue"].plan.revision)
        self.assertEqual(1, self.store.channels[CHANNEL].revision)

    def test_a_restored_database_takes_a_channel_back(self):
        self.store.mark_fresh()
        self.store.accept(answer(network(revision=6)), self.clock.now + 1)
        self.assertEqual(1, self.store.channels[CHANNEL].revision)

    def test_an_overtaken_answer_does_not_undo_an_unbind(self):
        self.store.mark_fresh()
        self.store.accept(answer(network(revision=7, bound=False)))
        self.store.accept(answer(network(revision=6)), self.clock.now - 1)
        self.assertNotIn("blue", self.store.networks)
        self.store.accept(answer(network(revision=1)), self.clock.now + 1)
        self.assertIn("blue", self.store.networks)

    def test_a_channel_goes_with_its_last_binding(self):
        for name, left in ("blue", [CHANNEL]), ("red", []):
            self.store.accept(answer(network(name, 9, bound=False)))
            self.assertEqual(left, list(self.store.channels))

    def test_a_network_outlives_its_site_for_a_while(self):
        for left in ({"blue", "red"}, {"red"}):
            self.store.forget_siteless({"namespace:red"})
            self.assertEqual(left, set(self.store.networks))
            self.clock.now += LINGER


class PlanFileTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.state_path = self.temp_dir()
        self.path = pathlib.Path(self.state_path, "agent", plan_file.FILE)
        self.plan, self.store, resolver = self.start()
        callers = [Caller(prefix="10.0.0.10/32", project_id="a\u2028\x85b")]
        self.store.accept(answer(network(callers=callers), network("red")))
        self.store.mark_fresh()
        resolver.remember({"db": ("192.0.2.1", "2001:db8::1")})
        resolver.want(CHANNEL, ["db"])
        self.plan.save()

    def start(self):
        store = PlanStore(lambda *_: None)
        resolver = Resolver(30, lambda _: None)
        return (
            plan_file.PlanFile(self.state_path, store, resolver),
            store,
            resolver,
        )

    def test_it_comes_back_whole_and_not_fresh(self):
        plan, store, resolver = self.start()
        self.assertTrue(plan.load())
        self.assertEqual(self.store.networks, store.networks)
        self.assertEqual(self.store.channels, store.channels)
        self.assertEqual(("192.0.2.1", "2001:db8::1"), resolver.answer("db"))
        self.assertFalse(store.fresh)

    def test_a_networks_owner_is_kept_where_the_first_release_ignores_it(self):
        self.store.accept(answer(network(revision=2, project_id="alice")))
        self.plan.save()
        self.assertNotIn('"project_id":"alice"', self.path.read_text())
        plan, store, _ = self.start()
        plan.load()
        self.assertEqual(self.store.networks, store.networks)

    def test_listings_are_kept_where_older_releases_ignore_them(self):
        listing = Listing(name="a\u2028b", description="c\nd")
        self.store.accept(answer(network(revision=2), listing=listing))
        self.plan.save()
        self.assertNotIn("listing", self.path.read_text().partition("\n")[2])
        plan, store, _ = self.start()
        plan.load()
        self.assertEqual(listing, store.channels[CHANNEL].listing)

    def test_an_agent_with_no_fresh_plan_does_not_overwrite_it(self):
        before = self.path.read_bytes()
        self.start()[0].save()
        self.assertEqual(before, self.path.read_bytes())

    def test_any_damage_is_set_aside(self):
        good = self.path.read_bytes()
        for content in (
            *(good[:length] for length in range(0, len(good) - 1, 23)),
            b"\xff\xfe\n\x00\n",
            good.replace(b"10.0.0.10", b"10.0.0.11"),
        ):
            self.path.write_bytes(content)
            plan, store, _ = self.start()
            self.assertFalse(plan.load(), content)
            self.assertEqual({}, store.networks)
            aside = pathlib.Path(f"{self.path}.corrupt")
            self.assertEqual(content, aside.read_bytes())

    def test_another_format_is_named_and_not_served(self):
        self.path.write_bytes(b'{"format": 2, "novel": 1}\nanything')
        self.assertFalse(self.start()[0].load())
        self.assertIn("its format is 2, and not 1", self.log.output)

    def test_callers_that_a_newer_release_saved_close_only_their_network(self):
        blue = self.store.networks["blue"]
        newer = blue.callers.replace(b'"prefix"', b'"novel":1,"prefix"')
        self.store.networks["blue"] = StoredNetwork.of(blue.plan, newer)
        self.plan.save()
        plan, store, _ = self.start()
        self.assertTrue(plan.load())
        closed = store.networks["blue"].plan
        self.assertEqual([], closed.bindings)
        self.assertEqual(["on-blue"], [each.id for each in closed.unreadable])
        self.assertEqual(self.store.networks["red"], store.networks["red"])

    def test_a_failed_write_leaves_no_outdated_plan(self):
        self.useFixture(
            fixtures.MockPatchObject(os, "fsync", side_effect=OSError)
        )
        self.assertRaises(TryAgain, self.plan.save)
        self.assertEqual([], list(self.path.parent.iterdir()))
