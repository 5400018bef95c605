"""Targets, the routes to them, and what plans say of port backends."""

import json
import shutil

from channelsvc.conductor import plans, routes
from channelsvc.conductor.sync.neutron_poller import (
    BACKEND_INTERVAL,
    NeutronPoller,
)
from channelsvc.db import targets, unit_of_work
from channelsvc.db.keys import KeysError
from channelsvc.db.observed import guest_ports, tunnels
from channelsvc.db.tables import observed
from channelsvc.host import ticket
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.model.wire.plan import PlanRequest
from channelsvc.model.wire.report import Report
from channelsvc.model.wire.tunnel import TunnelEndpoint
from channelsvc.tests.unit.conductor import base, cloud_base
from channelsvc.tests.unit.conductor.base import network, new_id, port

BLUE, RED = "namespace:blue", "namespace:red"
INBOUND = {
    "protocol": "tcp",
    "direction": "inbound",
    "ports": [22],
    "backends": [],
}


class TunnelsTestCase(base.DatabaseTestCase):
    def add_host(self, host, *anchors):
        self.report(host, full=True, anchors=list(anchors))
        endpoint = TunnelEndpoint(
            address=f"192.0.2.{len(self.sequences)}",
            port=9795,
            key=ticket.new_host_key().hex(),
        )
        self.hints.notify(routes.register(self.database, host, endpoint))
        return endpoint

    def targets(self, channel, **options):
        with self.database.reading() as connection:
            return targets.of_channel(connection, channel, **options)

    def routes(self, target):
        with self.database.reading() as connection:
            return targets.routes(connection, self.database.keys, target, 22)

    def change(self, work):
        self.hints.send = self.hints.events.extend
        unit_of_work.commit(self.database, self.hints, self.hints, work)


class TargetsTest(TunnelsTestCase):
    def setUp(self):
        super().setUp()
        self.ssh = self.add_channel(**INBOUND)

    def bound(self, *ports, **fields):
        made = self.put(network(ports=list(ports), **fields))
        self.bind(made.id, self.ssh)
        return made

    def test_only_listed_ports_of_admitted_bindings_are_targets(self):
        listed, other = port(), port("10.0.0.11")
        blue = self.put(network(ports=[listed, other]))
        self.bind(blue.id, self.ssh, port_ids=[listed.id])
        for fields in {"decision": "pending"}, {"withdrawn": True}:
            closed = self.put(network(new_id(), ports=[port()]))
            self.bind(closed.id, self.ssh, **fields)
        self.put(network("unbound", ports=[port()]))
        self.bound(port("169.254.169.254"), port("127.0.0.1"), name="red")

        self.assertEqual(
            [listed.id], [x.port_id for x in self.targets(self.ssh)]
        )
        served = {x.id: x for x in self.plan(BLUE, RED).networks}
        self.assertEqual(
            [listed.id], [y.port_id for x in served.values() for y in x.guests]
        )

    def test_pages_and_names_keep_to_a_project(self):
        self.patch(targets, "_PAGE", 2)
        own = [
            port(f"10.0.0.{n}", instance_id=new_id()) for n in range(10, 15)
        ]
        foreign = port(project_id="bob")
        self.bound(*own)
        self.bound(foreign, name="red")
        ids = sorted(each.id for each in own)
        found = self.targets(
            self.ssh, project_id="alice", marker=ids[0], limit=3
        )
        self.assertEqual(ids[1:4], [each.port_id for each in found])

        def named(name, project):
            with self.database.reading() as connection:
                found = targets.named(connection, name, {self.ssh.id: project})
            return {each.port_id for each in found}

        self.assertEqual({own[0].id, foreign.id}, named("10.0.0.10", None))
        self.assertEqual({foreign.id}, named("10.0.0.10", "bob"))
        self.assertEqual(
            {own[1].id}, named(own[1].instance_id.upper(), "alice")
        )
        self.assertEqual(set(), named(own[1].id, "bob"))

    def test_under_ovn_only_the_ports_own_host_is_tried(self):
        anchor = "namespace:ovnmeta-blue"
        self.add_host("node1", anchor)
        endpoint = self.add_host("node2")
        self.clock.now += 3600
        self.bound(
            port(host="node2"), anchors=[anchor], hosts=["node1", "node2"]
        )
        [route] = self.routes(*self.targets(self.ssh))
        self.assertEqual(
            ("node2", endpoint.target_key(route.target)),
            (route.host, route.key),
        )

    def test_under_ovs_routers_come_first_and_leave_room_for_dhcp(self):
        router, dhcp = "device:qr-1", "namespace:qdhcp-blue"
        self.add_host("dhcp", dhcp)
        for number in range(6):
            self.add_host(f"node{number}", router)
        self.report("no-listener", full=True, anchors=[router, dhcp])
        self.bound(port(host="node3"), anchors=[router, dhcp])
        hosts = [x.host for x in self.routes(*self.targets(self.ssh))]
        self.assertEqual(("node3", "dhcp"), (hosts[0], hosts[-1]))
        self.assertEqual(tunnels.MAX_HOSTS, len(hosts))

    def test_the_first_release_reads_the_copy_and_leaves_no_old_target(self):
        blue = self.bound(port(host="node7"))
        documents = observed.network_documents
        with self.database.writing() as connection:
            row = connection.execute(documents.select()).one()
            self.assertNotIn("node7", row.inventory + row.plan)
            # As that release's conductor stores a new copy.
            connection.execute(
                documents.delete().filter_by(network_id=blue.id)
            )
            connection.execute(documents.insert().values(row._asdict()))
        self.assertEqual([], self.targets(self.ssh))

    def test_a_hosts_key_is_encrypted_and_follows_a_rotation(self):
        endpoint, keys = self.add_host("node1", BLUE), self.database.keys
        self.bound(port())
        [target] = self.targets(self.ssh)
        before = self.routes(target)
        with self.database.reading() as connection:
            self.assertNotIn(
                endpoint.key, str(tunnels.ciphertexts(connection))
            )
        keys.rotate()
        self.database.change(lambda each: tunnels.reencrypt(each, keys))
        keys.prune()
        self.assertEqual(before, self.routes(target))

        shutil.rmtree(keys.directory)
        keys.create()
        self.assertRaises(KeysError, self.routes, target)
        self.database.change(lambda each: tunnels.reencrypt(each, keys))
        self.assertEqual([], self.routes(target))
        self.assertTrue(self.report("node1").send_full)


class PortBackendTest(TunnelsTestCase):
    def setUp(self):
        super().setUp()
        self.guest = port(host="node1")
        self.blue = self.put(network(ports=[self.guest, port("10.0.0.11")]))
        self.red = self.put(network("red", project_id="bob"))
        self.endpoint = self.add_host("node1", BLUE)
        self.allow(True)
        self.channel = self.add_channel(
            project_id="alice",
            delegated=True,
            backends=[Backend(port_id=self.guest.id, port=80)],
            signing_secret="s3cret",
        )
        self.bind(self.red.id, self.channel, project_id="bob")
        self.hints.changes.clear()

    def allow(self, allowed):
        quota = QuotaSpec(port_backends=allowed)
        self.change(lambda uow: uow.set_quota("alice", quota))

    def route(self):
        [channel] = self.plan(RED, host="node9").channels
        return channel.port_routes.get(self.guest.id)

    def published(self):
        return [y for x in self.plan(BLUE).networks for y in x.published]

    def assert_hinted(self, *networks):
        hinted = {each.network_id for each in self.hints.changes}
        self.assertEqual({each.id for each in networks}, hinted)
        self.hints.changes.clear()

    def replace_port(self, **fields):
        ports = [self.guest.model_copy(update=fields)] if fields else []
        self.put(self.blue.model_copy(update={"ports": ports}))

    def test_each_host_gets_its_own_end_and_no_hosts_key(self):
        plan = self.plan(BLUE)
        [blue] = plan.networks
        self.assertEqual([], plan.channels + blue.bindings)
        self.assertEqual([self.guest.id], [x.port_id for x in blue.guests])
        self.assertEqual({self.guest.id: [80]}, blue.published[0].ports)

        target = ticket.Target(
            self.channel.id, blue.id, self.guest.id, "10.0.0.10", 80
        )
        self.assertEqual(self.channel.project_id, self.route().project_id)
        [tunnel] = self.route().tunnels
        self.assertEqual(
            {"80": self.endpoint.target_key(target).hex()}, tunnel.keys
        )
        self.assertNotIn(self.endpoint.key, self.plan(RED).model_dump_json())

    def test_the_first_releases_agent_gets_nothing_of_format_2(self):
        request = PlanRequest(host="node1", format=1, anchors=[BLUE, RED])
        plan = json.loads(plans.build(self.database, request, []))
        self.assertEqual(1, plan["format"])
        names = {y for x in plan["networks"] + plan["channels"] for y in x}
        new = {"project_id", "guests", "published", "port_routes"}
        self.assertEqual(set(), names & new)
        self.assertEqual("bob", self.plan(RED).networks[0].project_id)

    def test_callers_are_told_when_the_port_changes_and_only_then(self):
        self.put(self.blue.model_copy(update={"ports": [self.guest]}))
        self.assert_hinted(self.blue)
        other = self.add_host("node2", BLUE)
        self.assert_hinted(self.red)
        self.replace_port(host="node2")
        self.assert_hinted(self.blue, self.red)
        self.assertEqual(other.address, self.route().tunnels[0].address)
        self.replace_port(fixed_ips=["10.0.0.20"])
        self.assert_hinted(self.blue, self.red)
        self.assertEqual("10.0.0.20", self.route().ip_address)

    def test_both_ends_close_when_the_port_or_the_right_is_lost(self):
        def delete_network():
            del self.source[self.blue.id]
            self.sync.copy([self.blue.id])

        for lose in (
            self.replace_port,
            lambda: self.replace_port(project_id="bob"),
            lambda: self.allow(False),
            delete_network,
        ):
            lose()
            self.assert_hinted(self.blue, self.red)
            self.assertEqual((None, []), (self.route(), self.published()))
            self.put(self.blue)
            self.allow(True)
            self.assert_hinted(self.blue, self.red)
            self.assertTrue(self.route() and self.published())

    def test_routes_follow_hosts_sites_and_their_deletion(self):
        self.report("node1", lost_anchors=[BLUE])
        lost = Report(
            host="node1", version="1", interval=1, lost_anchors=[BLUE]
        )
        self.hints.notify(routes.renew_after(self.database, lost))
        self.assert_hinted(self.red)
        self.assertEqual([], self.route().tunnels)

        self.report("node1", anchors=[BLUE])
        self.change(lambda uow: uow.delete_agent("node1"))
        self.assert_hinted(self.red)
        self.assertIsNone(
            routes.register(self.database, "node1", self.endpoint)
        )
        self.assertEqual([], self.route().tunnels)

    def test_deleting_the_channel_tells_the_backends_host(self):
        self.change(lambda uow: uow.delete_channel(self.channel))
        self.assert_hinted(self.blue, self.red)
        self.assertEqual([], self.published())


class NeutronTest(cloud_base.CloudTestCase):
    def ports(self, network_id):
        with self.database.reading() as connection:
            found = guest_ports.on_networks(connection, [network_id])
        return {each.port_id: each.host for each in found}

    def test_neutrons_ports_and_ours_are_never_dialled_but_bare_metal_is(self):
        blue = self.cloud.add_network()
        guest = self.cloud.add_port(blue)
        failed = {"binding:vif_type": "binding_failed"}
        node = self.cloud.add_port(
            blue, **failed | {"binding:vnic_type": "baremetal"}
        )
        self.cloud.add_port(blue, **failed)
        for owner in "dhcp", "distributed", "router_interface", "channel":
            self.cloud.add_port(blue, device_owner=f"network:{owner}")
        stored = self.read(blue)
        self.assertEqual(
            {guest["id"]: "node1", node["id"]: None}, self.ports(blue)
        )
        self.assertEqual([guest["id"]], [each.id for each in stored.ports])

    def test_a_backend_that_moves_is_noticed_between_polls(self):
        blue = self.cloud.add_network()
        guest = self.cloud.add_port(blue)
        self.add_channel(backends=[Backend(port_id=guest["id"])])
        poller = NeutronPoller(
            self.source, self.database, self.sync, 60, 600, self.clock
        )
        poller.step()
        guest["binding:host_id"] = "node2"
        self.clock.now += BACKEND_INTERVAL
        poller.step()
        self.assertEqual({guest["id"]: "node2"}, self.ports(blue))
        del self.cloud.items["ports"][guest["id"]]
        self.clock.now += BACKEND_INTERVAL
        poller.step()
        self.assertEqual({}, self.ports(blue))
