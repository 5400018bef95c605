"""A cloud too large to read at each poll is followed by what changed."""

import fixtures

from channelsvc.conductor import lease
from channelsvc.conductor.membership import Membership
from channelsvc.conductor.service import Conductor
from channelsvc.conductor.sync import change_feed, notification_probe
from channelsvc.conductor.sync.neutron_poller import NeutronPoller
from channelsvc.conductor.sync.share import Share
from channelsvc.conductor.sync.stored_networks import StoredNetworks
from channelsvc.db.observed import inventory, leases, marks, members
from channelsvc.inventory import neutron_api, notifications
from channelsvc.inventory.source import InventoryError
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests.unit.conductor import base, cloud_base
from channelsvc.tests.unit.conductor.base import new_id

POLL = 10
MARGIN = 120
ANYWHERE = [{"ip_address": "10.0.0.0/24"}]


class Case(cloud_base.CloudTestCase):
    """Bound networks of two ports each. A poll audits none, unless told to."""

    FILTER_VALIDATION = False
    NETWORKS = 3

    def setUp(self):
        super().setUp()
        self.log = self.useFixture(fixtures.FakeLogger())
        self.cloud.filter_validation = self.FILTER_VALIDATION
        self.ids = [self.cloud.add_network() for _ in range(self.NETWORKS)]
        self.blue = self.ids[0]
        self.guest, *_ = [self.cloud.add_port(x) for x in self.ids * 2]
        self.sync.copy(self.ids)
        channel = self.add_channel()
        self.bindings = [self.bind(each, channel) for each in self.ids]
        self.clock.now += 2 * MARGIN
        self.start()

    def start(self):
        self.poller = self.new_poller()
        self.poll()

    def new_poller(self, **options):
        return NeutronPoller(
            *(self.source, self.database, self.sync, POLL, 600, self.clock),
            **{"audit_rate": 0, "changed_since_margin": MARGIN} | options,
        )

    def poll(self, seconds=POLL):
        """Return the networks that the next poll reads whole."""
        self.cloud.commit()
        self.clock.now += seconds
        return self.run_poller(self.poller)

    def run_poller(self, poller):
        self.cloud.requests.clear()
        self.cloud.ports_listed = 0
        while poller.step():
            pass
        reads = str([x for x in self.cloud.requests if "/subnets" in x])
        return {key for key in self.ids if key in reads}

    def audit(self):
        """Poll until every network has had its turn."""
        self.poller.audit_rate = 2 / POLL
        turns = [self.poll() for _ in self.ids]
        self.assertEqual(set(self.ids), set().union(*turns))
        self.poller.audit_rate = 0

    def copy_of(self, port):
        ports = self.stored(port["network_id"]).ports
        return {each.id: each for each in ports}.get(port["id"])

    def backdate(self, seconds):
        """Commit what has changed, as a slow transaction or clock does."""
        self.cloud.clock = lambda: self.clock() - seconds
        self.cloud.commit()
        self.cloud.clock = self.clock


class EitherWay:
    """What holds with ``changed_since`` and without."""

    def test_each_change_of_a_port_is_stored_by_the_next_poll(self):
        self.assertEqual(set(), self.poll())
        for change in (
            {"allowed_address_pairs": ANYWHERE},
            {"port_security_enabled": False},
            {"binding:host_id": "node2"},
            {"fixed_ips": self.cloud.address(self.blue, 77)},
        ):
            self.guest |= change
            self.assertEqual({self.blue}, self.poll())
        copy = self.copy_of(self.guest)
        self.assertEqual(
            (["10.0.0.77"], 1, False),
            (copy.fixed_ips, len(copy.address_pairs), copy.filtered),
        )
        self.assertEqual(set(), self.poll())

    def test_an_address_that_changes_hands_loses_its_last_holder(self):
        del self.cloud.items["ports"][self.guest["id"]]
        heir = self.cloud.add_port(
            self.blue, fixed_ips=self.guest["fixed_ips"]
        )
        self.poll()
        self.assertIsNone(self.copy_of(self.guest))
        self.assertIsNotNone(self.copy_of(heir))

    def test_a_deleted_port_is_gone_by_the_next_poll(self):
        bare = self.cloud.add_port(self.ids[1], fixed_ips=[])
        self.poll()
        for port in self.guest, bare:
            self.assertIsNotNone(self.copy_of(port))
            del self.cloud.items["ports"][port["id"]]
            self.poll()
            self.assertIsNone(self.copy_of(port))

    def test_networks_come_and_go_by_the_next_poll(self):
        new = self.cloud.add_network()
        self.ids.append(self.cloud.add_network(project_id=""))
        del self.cloud.items["networks"][self.blue]
        self.poll()
        with self.database.reading() as connection:
            stored = inventory.network_ids(connection)
        self.assertEqual({new, *self.ids[1:-1]}, set(stored))
        self.poll()
        self.assertNotIn(self.ids[-1], str(self.cloud.requests))

    def test_a_subport_follows_its_trunk_and_its_parent(self):
        first, second = new_id(), new_id()
        self.cloud.allocations = {first: "alice", second: "alice"}
        parent = self.cloud.add_port(self.ids[1], device_id=first)
        subport = self.cloud.add_port(self.blue, device_owner="trunk:subport")
        trunk = self.cloud.add(
            "trunks",
            port_id=parent["id"],
            sub_ports=[{"port_id": subport["id"]}],
        )
        self.poll()
        self.assertEqual(first, self.copy_of(subport).instance_id)
        parent["device_id"] = second
        self.poll()
        self.assertEqual(second, self.copy_of(subport).instance_id)
        trunk["sub_ports"] = []
        self.poll()
        self.assertIsNone(self.copy_of(subport).instance_id)

    def test_a_server_that_nova_confirms_later(self):
        self.guest["device_id"] = server_id = new_id()
        self.poll()
        self.assertIsNone(self.copy_of(self.guest).instance_id)
        self.cloud.allocations[server_id] = "alice"
        self.poll(61)
        self.assertEqual(server_id, self.copy_of(self.guest).instance_id)
        self.assertEqual(set(), self.poll())

    def test_rbac_and_subnets_change_with_no_port(self):
        self.cloud.items["networks"][self.blue]["shared"] = True
        entry = self.cloud.add(
            "rbac_policies",
            object_type="network",
            object_id=self.blue,
            action="access_as_shared",
            target_tenant="*",
        )
        self.poll()
        self.assertTrue(self.stored(self.blue).trusted)
        entry["target_tenant"] = "service"
        self.poll()
        self.assertFalse(self.stored(self.blue).trusted)
        self.cloud.add_subnet(self.blue, 1)
        self.poll()
        self.assertEqual(2, len(self.stored(self.blue).subnets))

    def test_a_change_during_a_long_outage(self):
        self.guest["port_security_enabled"] = False
        self.cloud.fail("GET /v2.0/")
        for _ in range(2):
            self.assertRaises(InventoryError, self.poll, 2 * MARGIN)
        self.cloud.mend()
        self.poll()
        self.assertFalse(self.copy_of(self.guest).filtered)

    def test_a_change_while_only_listings_of_revisions_fail(self):
        self.guest["port_security_enabled"] = False
        self.cloud.tamper = lambda request, answer: (
            (500, {})
            if "/ports" in request and "status" not in request
            else answer
        )
        self.poll()
        self.assertFalse(self.copy_of(self.guest).filtered)

    def test_a_change_while_a_network_had_no_binding(self):
        self.unbind(self.bindings[0])
        self.guest["port_security_enabled"] = False
        self.poll(MARGIN + POLL)
        self.poll()
        self.assertTrue(self.copy_of(self.guest).filtered)
        self.bind(self.blue)
        self.poll(1)
        self.assertFalse(self.copy_of(self.guest).filtered)

    def test_a_copy_that_was_replaced_or_marked_stale_is_read_again(self):
        with self.database.writing() as connection:
            inventory.invalidate(connection, [self.blue])
            marks.STALE.put(connection, {self.ids[1]: "a refresh failed"})
        self.assertEqual(set(self.ids[:2]), self.poll())
        self.assertEqual(set(), self.poll())

    def test_a_neutron_without_revisions_is_read_whole(self):
        self.guest["revision_number"] = None
        self.poll(2 * MARGIN)
        self.assertEqual({self.blue}, self.poll())


class ChangedSinceTest(EitherWay, Case):
    def test_at_rest_no_port_is_listed(self):
        self.poll()
        self.assertEqual(3, len(self.cloud.requests))
        self.assertEqual(2, str(self.cloud.requests).count("changed_since"))
        self.assertEqual(0, self.cloud.ports_listed)
        self.assertEqual("changed_since", self.poller.method)

    def test_a_slow_or_unknown_clock_delays_nothing(self):
        for lag, cause in (MARGIN / 2 + 2, "behind ours"), (None, "no Date"):
            self.cloud.date_lag = lag
            self.cloud.add_port(self.blue)
            self.guest["allowed_address_pairs"] = ANYWHERE
            self.poll()
            self.assertIn(cause, self.log.output)
            # Another of Neutron's servers answers the next poll.
            self.cloud.date_lag = 0
            self.guest["allowed_address_pairs"] = []
            self.backdate(10 * MARGIN)
            self.assertEqual({self.blue}, self.poll())
            for _ in range(2):
                self.poll(change_feed.AFTER_REFUSAL)
            self.assertEqual("changed_since", self.poller.method)

    def test_hidden_counts_delay_no_deletion(self):
        self.cloud.fail("GET /v2.0/network-ip", (403, {}))
        del self.cloud.items["ports"][self.guest["id"]]
        self.assertEqual({self.blue}, self.poll())
        self.assertIn("get_network_ip_availability", self.log.output)

    def test_sql_is_asked_only_for_networks_that_changed(self):
        self.poll()
        fetched, real = [], inventory.summaries

        def summaries(connection, groups):
            fetched.extend(groups)
            return real(connection, groups)

        self.patch(inventory, "summaries", summaries)
        self.poll()
        self.assertEqual([], fetched)
        self.unbind(self.bindings[0])
        self.poll()
        self.assertEqual([inventory.group_of(self.blue)], fetched)

    def test_the_audit_takes_turns(self):
        self.poller.audit_rate = 1 / POLL
        turns = [self.poll() for _ in range(6)]
        self.assertEqual([1, 0] * 3, [len(each) for each in turns])
        self.assertEqual(set(self.ids), set().union(*turns))

    def test_a_late_commit_within_the_margin(self):
        self.guest["allowed_address_pairs"] = ANYWHERE
        self.backdate(MARGIN)
        self.assertEqual({self.blue}, self.poll())

    def test_a_change_is_not_lost_when_our_clock_is_set_back(self):
        self.clock.now -= 2 * MARGIN
        self.guest["allowed_address_pairs"] = ANYWHERE
        self.assertEqual({self.blue}, self.poll())

    def test_after_a_missed_change_no_clock_is_trusted_for_a_time(self):
        self.guest["allowed_address_pairs"] = ANYWHERE
        self.backdate(MARGIN + 1)
        self.assertEqual(set(), self.poll())
        self.audit()
        self.assertIn("Check the clocks", self.log.output)
        self.guest["allowed_address_pairs"] = []
        self.backdate(10 * MARGIN)
        self.assertEqual({self.blue}, self.poll())
        self.poll(change_feed.AFTER_MISS)
        self.assertIn("changed_since", str(self.cloud.requests))

    def test_a_change_that_was_shown_is_no_miss_however_late_it_is_read(self):
        self.guest["allowed_address_pairs"] = ANYWHERE
        self.assertEqual({self.blue}, self.poll(3 * MARGIN))
        self.audit()
        self.assertNotIn("Check the clocks", self.log.output)

    def test_a_margin_of_zero_lists_revisions(self):
        self.poller = self.new_poller(changed_since_margin=0)
        self.poll()
        self.poll()
        self.assertEqual(6, self.cloud.ports_listed)
        self.assertNotIn("changed_since", str(self.cloud.requests))


class RevisionListingTest(EitherWay, Case):
    FILTER_VALIDATION = True

    def test_a_refusal_is_explained_once_and_rarely_repeated(self):
        asked = []
        for seconds in POLL, POLL, change_feed.AFTER_REFUSAL:
            self.poll(seconds)
            asked.append(len(self.cloud.requests))
        self.assertEqual([3, 2, 3], asked)
        self.assertEqual(1, self.log.output.count("filter_validation = false"))

    def test_a_network_is_given_away_in_neutrons_database(self):
        network = self.cloud.items["networks"][self.blue]
        network["revision_number"] = 7
        self.poll()
        network["project_id"] = "bob"
        self.poll()
        self.assertEqual("bob", self.stored(self.blue).project_id)

    def test_a_failed_batch_of_the_backlog_stays_urgent(self):
        """A new leader has each bound network in both of its queues."""
        idle = [self.cloud.add_network() for _ in range(6)]
        self.sync.copy(idle)
        self.poller.share = lambda: Share("", frozenset({""}), leads=False)
        self.poll()
        self.poller.share = lambda: Share("", frozenset({""}), leads=True)
        self.patch(neutron_api, "BATCH", 1)
        self.source.survey = lambda **_: dict.fromkeys(self.ids + idle, 1)
        read, copy_each = [], self.sync.copy_each

        def fail_once(batch, fingerprints):
            read.extend(batch)
            if len(read) == 2:
                raise InventoryError("Neutron is restarting")
            return copy_each(batch, fingerprints)

        self.sync.copy_each = fail_once
        self.assertRaises(InventoryError, self.poller.step)
        for _ in range(2):
            self.poller.step()
        del read[1]
        self.assertEqual(set(), set(self.ids) - set(read))

    def test_deletions_and_wrong_clocks_delay_nothing(self):
        self.poll()
        del self.cloud.items["ports"][self.guest["id"]]
        self.cloud.add_port(self.ids[1])
        self.backdate(10 * MARGIN)
        self.assertEqual(set(self.ids[:2]), self.poll())


class NotifiedTest(Case):
    """Neutron has its default settings, and polls rely on notifications."""

    FILTER_VALIDATION = True

    def start(self):
        self.probe = notification_probe.NotificationProbe(
            self.source, self.database, self.clock
        )
        self.cloud.notify = self.deliver
        self.poller = self.new_poller(unbroken_flow=self.probe.unbroken_flow)
        for _ in range(3):
            self.poll()
        self.assertEqual("notifications", self.poller.method)

    def deliver(self, event, payload):
        self.probe.arrived(notifications.probe_token(event, payload))

    def poll(self):
        for _ in range(2):
            self.clock.now += self.probe.interval
            self.probe.step()
        return super().poll(0)

    def assert_found_with_no_notification(self, polls=1):
        self.guest["port_security_enabled"] = False
        for _ in range(polls):
            self.poll()
        self.assertFalse(self.copy_of(self.guest).filtered)

    def test_at_rest_nothing_is_listed_or_made(self):
        self.poll()
        [request] = self.cloud.requests
        self.assertIn("network-ip-availabilities", request)
        self.assertEqual(6, len(self.cloud.items["ports"]))

    def test_what_was_notified_is_read_unless_it_has_been(self):
        self.poller.notified(self.ids[:2])
        self.clock.now += 1
        self.sync.copy([self.ids[1]])
        self.assertEqual({self.blue}, self.poll())

    def test_new_and_deleted_ports_and_networks_need_no_notification(self):
        del self.cloud.items["ports"][self.guest["id"]]
        self.cloud.add_port(self.ids[1])
        self.ids.append(self.cloud.add_network())
        self.assertEqual({*self.ids[:2], self.ids[-1]}, self.poll())

    def test_a_port_that_can_borrow_is_plugged_unannounced(self):
        port = self.cloud.add_port(
            self.blue,
            allowed_address_pairs=ANYWHERE,
            **{"binding:vif_type": "unbound"},
        )
        self.poll()
        port["device_owner"] = "trunk:subport"
        self.poll()
        self.assertIsNotNone(self.copy_of(port))

    def test_notifications_stop(self):
        self.cloud.notify = lambda event, payload: None
        self.assert_found_with_no_notification(polls=2)
        self.assertIn("did not arrive", self.log.output)
        # It may be that only some of Neutron's servers are silent.
        self.cloud.notify = self.deliver
        for _ in range(3):
            self.poll()
        self.assertEqual("revisions", self.poller.method)
        self.clock.now += notification_probe.AFTER_LOSS
        for _ in range(2):
            self.poll()
        self.assertEqual("notifications", self.poller.method)

    def test_a_tenants_probe_neither_proves_nor_disproves(self):
        self.probe.arrived("0" * 32)
        self.poll()
        self.assertEqual("notifications", self.poller.method)
        self.cloud.notify = lambda *_: self.probe.arrived("0" * 32)
        self.assert_found_with_no_notification(polls=2)

    def test_probes_stop(self):
        self.probe.step = lambda: False
        self.assert_found_with_no_notification(polls=2)

    def test_a_listener_reconnects(self):
        self.probe.listener_connected()
        self.assert_found_with_no_notification()

    def test_a_conductor_leaves(self):
        self.poller.share = lambda: Share("a", frozenset("a"), True)
        self.assert_found_with_no_notification()

    def test_another_conductor_cannot_reach_neutron(self):
        member = members.Member("b", "1", "failing", self.clock() + 60)
        with self.database.writing() as connection:
            members.put(connection, member)
        self.assert_found_with_no_notification()


class SharedWorkTest(Case):
    NETWORKS = 6

    def start(self):
        # Ids are random, so find two names that each get a network.
        for number in range(1000):
            names = frozenset({"leader", f"other{number}"})
            self.shares = [
                Share(x, names, x == "leader") for x in sorted(names)
            ]
            self.owned = [
                {key for key in self.ids if key in share}
                for share in self.shares
            ]
            if all(self.owned):
                break
        self.pollers = [
            self.new_poller(share=lambda index=index: self.shares[index])
            for index in range(2)
        ]
        self.poll()

    def poll(self, seconds=POLL):
        self.cloud.commit()
        self.clock.now += seconds
        return [self.run_poller(each) for each in self.pollers]

    def test_each_change_is_read_by_one_conductor(self):
        for each in self.ids:
            self.cloud.add_port(each)
        self.assertEqual(self.owned, self.poll())
        self.assertEqual([set(), set()], self.poll())
        # Only the leader lists networks.
        self.assertNotIn("/networks?", str(self.cloud.requests))

    def test_conductors_divide_the_audit_rate(self):
        for each in self.pollers:
            each.audit_rate = 4 / POLL
        self.assertEqual([1, 1], [len(each) for each in self.poll()])

    def test_the_share_of_one_that_leaves_is_read_at_once(self):
        port = self.cloud.add_port(min(self.owned[1]))
        self.backdate(10 * MARGIN)
        self.shares[0] = Share("leader", frozenset({"leader"}), True)
        self.assertEqual(self.owned[1], self.run_poller(self.pollers[0]))
        self.assertIsNotNone(self.copy_of(port))

    def test_a_new_leader_reads_what_changed_while_none_led(self):
        other = self.shares[1]
        self.shares[1] = Share(other.member, other.members, True)
        self.assertEqual(set(self.ids), self.run_poller(self.pollers[1]))

    def test_one_with_no_share_asks_nothing(self):
        self.shares[1] = Share("other", frozenset(), False)
        self.poll()
        self.assertEqual([], self.cloud.requests)

    def test_a_poller_stands_by_until_it_has_read_its_share(self):
        poller = self.new_poller(share=lambda: self.shares[1])
        self.cloud.fail("GET /v2.0/")
        self.assertRaises(InventoryError, poller.step)
        self.assertEqual("standby", poller.method)
        self.cloud.mend()
        poller.step()
        self.assertEqual("whole", poller.method)

    def test_a_poller_knows_for_how_long_it_has_failed(self):
        self.cloud.fail("GET /v2.0/")
        for _ in range(3):
            self.clock.now += POLL
            self.assertRaises(InventoryError, self.pollers[1].step)
        self.assertEqual(2 * POLL, self.pollers[1].failing_for())
        self.cloud.mend()
        self.poll()
        self.assertEqual(0, self.pollers[1].failing_for())


class LoadTest(Case):
    """The default audit rate, scaled from 100,000 ports to these 60."""

    NETWORKS = 30

    def test_polls_at_rest_list_under_a_twentieth_of_the_ports(self):
        self.poller.audit_rate = self.conf.inventory.audit_rate * 60 / 100_000
        listed = []
        for _ in range(10):
            self.poll()
            listed.append(self.cloud.ports_listed)
        self.assertTrue(0 < sum(listed) / 10 < 60 / 20, listed)


class ServiceTest(cloud_base.CloudTestCase):
    def members(self):
        with self.database.reading() as connection:
            return leases.named(connection, "member:")

    def test_a_conductor_is_a_member_while_it_runs(self):
        bus = transport.connect(self.conf, "kombu+memory:///")
        service = Conductor(self.conf, bus)
        service.start()
        try:
            waiting.until(self.members, "it to join")
        finally:
            service.stop()
        self.assertEqual([], self.members())


class StoredNetworksTest(base.DatabaseTestCase):
    def test_it_sees_networks_come_be_bound_and_go(self):
        stored = StoredNetworks(self.database)
        self.assertEqual(set(), stored.refresh())
        key = self.put(base.network()).id
        self.assertEqual({key}, stored.refresh())
        self.assertFalse(stored.summaries[key].served)
        self.assertEqual(set(), stored.refresh())
        self.bind(key)
        self.assertEqual({key}, stored.refresh())
        self.assertTrue(stored.summaries[key].served)
        with self.database.writing() as connection:
            inventory.remove(connection, [key])
        self.assertEqual(({key}, {}), (stored.refresh(), stored.summaries))


class MembershipTest(base.DatabaseTestCase):
    IDS = [f"network{number}" for number in range(300)]

    def lease(self, host):
        path = self.useFixture(fixtures.TempDir()).path
        made = lease.Lease(self.database, host, path, self.clock)
        self.addCleanup(made.release)
        made.renew()
        return made

    def join(self, host, release="2"):
        member = Membership(
            self.database, self.lease(host), self.clock, release
        )
        member.renew()
        return member

    def shares(self, *members):
        for each in members:
            each.renew()
        return [{x for x in self.IDS if x in m.share()} for m in members]

    def test_each_network_has_one_follower_and_few_change_hands(self):
        first, second = self.join("a"), self.join("b")
        before = self.shares(first, second)
        after = self.shares(first, second, self.join("c"))
        for shares in before, after:
            self.assertEqual(
                sorted(self.IDS), sorted(x for each in shares for x in each)
            )
        self.assertGreater(min(map(len, after)), 40)
        self.assertLess(after[0], before[0])
        self.assertLess(after[1], before[1])

    def test_the_others_cover_for_one_that_stops_fails_or_dies(self):
        first, stopped, failing, _ = map(self.join, "abcd")
        stopped.leave()
        failing.renew("failing")
        first.renew()
        self.assertEqual(
            [1 / 2, 0, 1 / 3],
            [each.share().fraction for each in (first, stopped, failing)],
        )
        self.clock.now += lease.DURATION
        self.assertEqual([set(self.IDS)], self.shares(first))

    def test_a_newcomer_relieves_nobody_until_it_has_polled(self):
        first, second = self.join("a"), self.join("b")
        second.renew("standby")
        self.assertEqual([set(self.IDS)], self.shares(first))
        self.assertEqual(1 / 2, second.share().fraction)

    def test_a_failing_leaders_share_is_covered_too(self):
        leader, other = self.join("a"), self.join("b")
        leader.renew("failing")
        self.assertEqual([set(self.IDS)], self.shares(other))

    def test_only_the_leaders_release_takes_a_share(self):
        self.assertEqual(
            [set(self.IDS), set()],
            self.shares(self.join("a"), self.join("b", release="3")),
        )

    def test_a_leader_that_knows_no_shares_is_left_to_do_it_all(self):
        self.lease("old")
        self.assertEqual([set()], self.shares(self.join("new")))

    def test_the_rows_of_dead_conductors_are_deleted(self):
        first, _ = self.join("a"), self.join("b")
        self.clock.now += 2 * 3600
        first.renew()
        with self.database.reading() as connection:
            self.assertEqual(1, len(leases.named(connection, "member:")))
