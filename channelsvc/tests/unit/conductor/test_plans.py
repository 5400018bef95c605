"""The copy of the inventory in SQL, and the plans built from it."""

import json

import sqlalchemy as sa

from channelsvc.conductor import plans
from channelsvc.db.intent import bindings, rules
from channelsvc.db.observed import networks, placements
from channelsvc.db.tables import intent, observed
from channelsvc.model.intent import history
from channelsvc.model.intent.binding import BindingSettings
from channelsvc.model.intent.http import HttpSettings
from channelsvc.model.intent.rule import Rule
from channelsvc.model.observed.network import Subnet
from channelsvc.model.wire.plan import HostPlan, PlanRequest, PortPlan
from channelsvc.rpc import serialization
from channelsvc.tests.unit.conductor import base
from channelsvc.tests.unit.conductor.base import network, new_id, port

BLUE = "namespace:blue"


class PlanTest(base.DatabaseTestCase):
    def test_one_unreadable_binding_is_found_among_those_like_it(self):
        def found(settings, binding):
            table = intent.bindings
            update = table.update().filter_by(id=binding.id)
            with self.database.writing() as connection:
                connection.execute(update.values(settings=settings))
                return bindings.any_unreadable(connection)

        channel = self.add_channel()
        some = [self.bind(self.put(network(x)).id, channel) for x in "ab"]
        first, last = sorted(some, key=lambda each: each.id)
        for start in "{", "{" + " " * 5000:
            found(start + "}", first)
            self.assertFalse(found(start + "}", last))
            self.assertTrue(found(start + '"newer":1}', last))

    def test_a_host_gets_only_what_is_behind_its_anchors(self):
        guest = port()
        subnet = Subnet(id=new_id(), cidr="10.0.0.0/24")
        blue = self.put(network(ports=[guest], subnets=[subnet]))
        channel = self.add_channel(
            signing_secret="s3cret", http=HttpSettings(headers={"X-A": "b"})
        )
        binding = self.bind(blue.id, channel, port_ids=[guest.id])
        self.bind(self.put(network("red")).id)
        self.put(network("unbound"))

        plan = self.plan(BLUE, "namespace:unbound", "namespace:unheard-of")

        [served] = plan.networks
        self.assertEqual(
            (blue.id, [BLUE], ["10.0.0.0/24"]),
            (served.id, served.anchors, served.cidrs),
        )
        self.assertEqual(
            [("10.0.0.10/32", guest.id)],
            [(each.prefix, each.port_id) for each in served.callers],
        )
        self.assertEqual(
            [(binding.id, [guest.id])],
            [(each.id, each.port_ids) for each in served.bindings],
        )
        [sent] = plan.channels
        self.assertEqual(
            ("s3cret", {"X-A": "b"}, None),
            (
                sent.kind.signing_secret,
                sent.kind.http.headers,
                sent.allowed_cidrs,
            ),
        )

    def test_holders_go_only_where_they_are_used_and_can_be_read(self):
        guest = port()
        neighbour = guest.model_copy(
            update={"id": new_id(), "fixed_ips": [], "filtered": False}
        )
        blue = self.put(network(ports=[guest, neighbour]))

        def holders(**fields):
            request = PlanRequest(host="host", anchors=[BLUE], **fields)
            text = plans.build(self.database, request, [])
            [served] = serialization.load_plan(text).networks
            return [each.port_id for each in served.callers if each.holder]

        self.bind(blue.id)
        self.assertEqual([], holders())
        self.bind(blue.id, self.add_channel(identity="holder", ports=[81]))
        self.assertEqual([guest.id], holders())
        self.assertEqual([], holders(format=2))

    def test_only_admitted_bindings_of_enabled_channels_are_served(self):
        blue = self.put(network(ports=[port()]))
        self.bind(blue.id, decision="pending")
        self.bind(blue.id, decision="rejected")
        self.bind(blue.id, withdrawn=True)
        self.bind(blue.id, conflict="another has the port")
        self.bind(blue.id, mode="port")
        self.bind(blue.id, self.add_channel(enabled=False))
        plan = self.plan(BLUE)
        [served] = plan.networks
        self.assertEqual(
            ([], [], []), (served.bindings, served.callers, plan.channels)
        )

    def test_bindings_of_one_channel_keep_what_sets_them_apart(self):
        channel = self.add_channel()
        admitted = [
            {},
            {"revision": 7},
            {"mandatory": True, "rule_id": new_id(), "project_id": "bob"},
            {"port_ids": [new_id()]},
            {"port_ids": [new_id()]},
            {"server_id": new_id()},
            {"alias": "db"},
            {"link": "virtio_serial"},
        ]
        refused = [
            {"decision": "pending"},
            {"withdrawn": True},
            {"conflict": "another has the port"},
            {"mode": "port"},
        ]
        compared = {"id", "revision", *BindingSettings.model_fields}
        expected = {}
        for fields in admitted + refused + [{}]:
            blue = self.put(network())
            binding = self.bind(blue.id, channel, **fields)
            wanted = binding.model_dump(include=compared)
            expected[blue.id] = [] if fields in refused else [wanted]
        self.assertEqual(
            expected,
            {
                each.id: [
                    x.model_dump(include=compared) for x in each.bindings
                ]
                for each in self.plan(BLUE).networks
            },
        )

    def test_a_plan_is_sent_as_its_model_would_be(self):
        odd = 'namespace:"revision":0},\\ blå 🌊 \u2028'
        subnet = Subnet(id=new_id(), cidr="10.0.0.0/24")
        guest = port(mac_address="fa:16:3e:00:00:01", instance_id=new_id())
        full = network(odd, anchors=[odd], subnets=[subnet], ports=[guest])
        bare, unbound = network(anchors=[]), network()
        self.put(full, bare, unbound)
        channel = self.add_channel(http=HttpSettings(headers={"X-A": '"\\'}))
        self.bind(full.id, port_ids=[guest.id])
        ports = {}
        for each in full, bare:
            binding = self.bind(each.id, channel, mode="port")
            ports[binding.id] = PortPlan(
                id=new_id(), mac_address=odd, addresses=["10.0.0.5/24"]
            )
            with self.database.writing() as connection:
                placements.save(
                    connection,
                    placements.Placement(
                        binding.id, each.id, "node1", ports[binding.id]
                    ),
                )
        known = dict.fromkeys([bare.id, unbound.id, new_id()], 1)
        for fields, count in [
            ({}, 0),
            ({"anchors": [odd], "known": known}, 4),
        ]:
            request = PlanRequest(host="node1", **fields)
            text = plans.build(self.database, request, [full.id])
            plan = HostPlan.model_validate_json(text)
            self.assertEqual(
                json.loads(serialization.dump(plan)), json.loads(text)
            )
            self.assertEqual(count, len(plan.networks))
        served = [x for each in plan.networks for x in each.bindings]
        self.assertEqual(ports, {x.id: x.port for x in served if x.port})

    def test_a_stored_plan_may_be_laid_out_in_any_way(self):
        blue = self.put(network(ports=[port()]))
        self.bind(blue.id)
        before = self.plan(BLUE)
        column = observed.network_documents.c.plan
        with self.database.writing() as connection:
            stored = json.loads(connection.scalar(sa.select(column)))
            connection.execute(
                column.table.update().values(
                    plan=json.dumps(stored, sort_keys=True)
                )
            )
        self.assertEqual(before, self.plan(BLUE))

    def test_a_delegated_channel_with_no_cidrs_may_lead_nowhere(self):
        self.bind(self.put(network()).id, self.add_channel(delegated=True))
        self.assertEqual([], self.plan(BLUE).channels[0].allowed_cidrs)

    def test_a_known_network_is_answered_only_once_it_changes(self):
        blue = self.put(network())
        binding = self.bind(blue.id)
        known = {blue.id: self.plan(BLUE).networks[0].revision}
        self.put(blue)
        self.assertEqual([], self.plan(BLUE, known=known).networks)
        self.unbind(binding)
        [changed] = self.plan(known=known).networks
        self.assertEqual([], changed.bindings)
        self.assertGreater(changed.revision, known[blue.id])

    def test_revisions_grow_across_removal_and_return(self):
        blue = self.put(network())
        self.bind(blue.id)
        [first] = self.plan(BLUE).networks
        del self.source[blue.id]
        self.sync.copy([blue.id])
        self.assertEqual([], self.bindings_of(blue.id))
        self.assertEqual(["channel.binding.delete"], self.hints.events)
        self.assertGreater(self.hints.changes[-1].revision, first.revision)
        [gone] = self.plan(BLUE, known={blue.id: first.revision}).networks
        self.assertEqual([], gone.bindings)
        self.bind(self.put(blue).id)
        [back] = self.plan(BLUE).networks
        self.assertTrue(first.revision < gone.revision < back.revision)

    def test_the_database_moves_past_a_host_that_is_ahead(self):
        blue = self.put(network())
        self.bind(blue.id)
        ahead = self.plan(BLUE).networks[0].revision + 10**12
        [moved] = self.plan(BLUE, known={blue.id: ahead}).networks
        self.assertGreater(moved.revision, ahead)
        self.assertEqual(1, len(moved.bindings))
        self.bind(blue.id)
        self.assertGreater(
            self.plan(BLUE).networks[0].revision, moved.revision
        )

    def test_the_number_of_statements_is_constant(self):
        many = [network(f"n{index}", ports=[port()]) for index in range(12)]
        self.put(*many)
        for each in many:
            self.bind(each.id)
        anchors = [each.anchors[0] for each in many]
        self.assertEqual(12, len(self.plan(*anchors).networks))
        self.assertEqual(
            len(self.statements(lambda: self.plan(anchors[0]))),
            len(self.statements(lambda: self.plan(*anchors))),
        )

    def test_a_server_stands_in_for_a_network_while_it_is_bound(self):
        server_id = new_id()
        self.put(network(ports=[port(instance_id=server_id)]))
        with self.database.writing() as connection:
            project_id = networks.server_project(connection, server_id)
            networks.add_server(connection, server_id, project_id)
            self.assertIsNone(networks.summary(connection, server_id))
        self.assertEqual("alice", project_id)
        binding = self.bind(None, server_id=server_id)
        self.sync.copy([server_id])
        self.sync.forget_unbound_servers()
        [served] = self.plan(f"server:{server_id}").networks
        self.assertEqual(server_id, served.bindings[0].server_id)
        self.unbind(binding)
        self.sync.forget_unbound_servers()
        with self.database.writing() as connection:
            self.assertEqual([], networks.lock(connection, [server_id]))


class InventorySyncTest(base.DatabaseTestCase):
    def test_hints_are_cast_only_for_changes_to_bound_networks(self):
        blue = self.put(network())
        blue = self.put(blue.model_copy(update={"ports": [port()]}))
        self.bind(blue.id)
        self.put(blue)
        self.assertEqual([], self.hints.changes)
        self.put(blue.model_copy(update={"anchors": ["device:qr-1"]}))
        [change] = self.hints.changes
        self.assertEqual(
            (blue.id, ["device:qr-1", "namespace:blue"]),
            (change.network_id, change.anchors),
        )

    def test_a_slow_read_does_not_undo_a_later_one(self):
        old = self.put(network())
        new = old.model_copy(update={"ports": [port()]})
        for stale in base.Networks({old.id: old}), base.Networks():

            def overtaken(network_ids, previous, stale=stale):
                del self.source.read
                self.clock.now += 1
                self.put(new)
                return stale.read(network_ids, previous)

            self.source.read = overtaken
            self.sync.copy([old.id])
            self.assertEqual(new, self.stored(old.id))

    def test_a_copy_made_under_a_wrong_clock_is_replaced(self):
        self.clock.now += 3600
        blue = self.put(network())
        self.clock.now -= 3600
        self.put(blue.model_copy(update={"name": "renamed"}))
        self.assertEqual("renamed", self.stored(blue.id).name)

    def test_rules_follow_a_network_as_it_appears_and_changes(self):
        rule = Rule(
            **history.new(),
            channel_id=self.add_channel().id,
            network_tags=["watched"],
        )
        with self.database.writing() as connection:
            rules.insert(connection, [rule])
        blue = self.put(network(tags=["watched"]))
        self.assertEqual(
            [rule.id], [each.rule_id for each in self.bindings_of(blue.id)]
        )
        self.put(blue.model_copy(update={"tags": ["Watched"]}))
        self.assertEqual([], self.bindings_of(blue.id))
        self.assertEqual(2, len(self.hints.changes))
        self.assertEqual(
            ["channel.binding.create", "channel.binding.delete"],
            self.hints.events,
        )

    def test_a_rule_is_found_whatever_the_characters_of_its_tag(self):
        channel = self.add_channel()
        for tag in 'a"b', "a\\b", "100%_/", "blå 🌊":
            rule = Rule(
                **history.new(), channel_id=channel.id, network_tags=[tag]
            )
            with self.database.writing() as connection:
                rules.insert(connection, [rule])
            (bound,) = self.bindings_of(self.put(network(tags=[tag])).id)
            self.assertEqual(rule.id, bound.rule_id)

    def test_a_large_network_with_odd_text_is_stored_whole(self):
        ports = [port(f"10.0.{n // 250}.{n % 250}") for n in range(1000)]
        blue = self.put(
            network("blå 🌊 '%s", tags=["a", "A", "a "], ports=ports)
        )
        self.assertEqual(blue, self.stored(blue.id))
        with self.database.reading() as connection:
            summary = networks.summary(connection, blue.id)
        self.assertEqual((blue.name, blue.tags), (summary.name, summary.tags))
