"""The Neutron inventory when Neutron or Nova misbehaves, and its polling."""

import threading

import oslo_messaging

from channelsvc.conductor.service import Conductor
from channelsvc.conductor.sync.neutron_poller import NeutronPoller
from channelsvc.inventory import neutron_api, notifications, nova
from channelsvc.inventory.source import InventoryError
from channelsvc.rpc import transport
from channelsvc.sandbox import waiting
from channelsvc.tests import stand_in
from channelsvc.tests.unit.conductor import cloud_base
from channelsvc.tests.unit.conductor.base import new_id


class FaultTest(cloud_base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.blue = self.cloud.add_network()
        self.guest = self.cloud.add_port(self.blue)
        self.before = self.read(self.blue)
        self.bind(self.blue)

    def assert_nothing_changes(self, cause=""):
        error = self.assertRaises(InventoryError, self.read, self.blue)
        self.assertIn(cause, str(error))
        self.assertEqual(self.before, self.stored(self.blue))
        self.assertEqual(1, len(self.bindings_of(self.blue)))
        # A network that has failed is not read again for up to a minute.
        self.clock.now += 60

    def test_an_error_or_nonsense_changes_nothing(self):
        for collection in "networks", "subnets", "ports":
            for answer in [
                (500, b"oops"),
                (403, stand_in.error("PolicyNotAuthorized", "no")),
                (404, b"<html>Not Found</html>"),
                (200, b"<html>Welcome to nginx</html>"),
                (200, b'{"ports": [{"id"'),
                (200, {}),
                (200, None),
            ]:
                self.cloud.fail(f"GET /v2.0/{collection}", answer)
                self.assert_nothing_changes()

    def test_a_network_is_gone_only_on_neutrons_own_404(self):
        self.cloud.fail("GET /v2.0/networks?", (200, {"networks": []}))
        self.assertEqual(self.before, self.read(self.blue))
        del self.cloud.items["networks"][self.blue]
        for answer in (404, b"Not Found"), (200, {"network": None}):
            self.cloud.fail("GET /v2.0/networks/", answer)
            self.assert_nothing_changes()
        self.cloud.mend()
        self.assertIsNone(self.read(self.blue))
        self.assertEqual([], self.bindings_of(self.blue))

    def test_a_short_listing_removes_no_port_and_no_subnet(self):
        for name in "subnets", "ports":
            self.cloud.fail(f"GET /v2.0/{name}?", (200, {name: []}))
            self.assert_nothing_changes(f"listing lacks {name[:-1]}")
        self.cloud.mend()
        for name in "subnets", "ports":
            self.cloud.items[name].clear()
        emptied = self.read(self.blue)
        self.assertEqual(([], []), (emptied.subnets, emptied.ports))

    def test_a_proxys_404_does_not_end_the_trust_in_a_network(self):
        self.cloud.items["networks"][self.blue]["shared"] = True
        self.cloud.add(
            "rbac_policies",
            object_type="network",
            object_id=self.blue,
            action="access_as_shared",
            target_tenant="*",
        )
        self.before = self.read(self.blue)
        self.assertTrue(self.before.trusted)
        self.cloud.fail("GET /v2.0/rbac-policies", (404, b"Not Found"))
        self.assert_nothing_changes("rbac_policies")

    def test_an_account_that_lost_its_role_is_not_believed(self):
        self.cloud.roles = ["member"]
        self.cloud.items["networks"].clear()
        self.restart()
        self.assert_nothing_changes("lacks the role 'service'")

    def test_a_field_hidden_by_policy_does_not_make_ports_unbound(self):
        del self.guest["binding:vif_type"]
        self.assert_nothing_changes("binding:vif_type")

    def test_tags_hidden_by_policy_are_not_removed(self):
        entry = self.cloud.items["networks"][self.blue]
        entry["tags"] = ["watched"]
        self.read(self.blue)
        del entry["tags"]
        self.assertEqual(["watched"], self.read(self.blue).tags)
        self.assertEqual(1, self.log.output.count("get_network:tags"))

    def test_all_pages_are_read_or_none_counts(self):
        self.patch(neutron_api, "PAGE", 2)
        for _ in range(4):
            self.cloud.add_port(self.blue)
        self.cloud.tamper = lambda request, answer: (
            (500, {}) if "marker" in request else answer
        )
        self.assert_nothing_changes()
        hiccups = [(503, {}), (404, stand_in.error("PortNotFound", "marker"))]
        self.cloud.tamper = lambda request, answer: (
            hiccups.pop() if hiccups and "marker" in request else answer
        )
        self.assertEqual(5, len(self.read(self.blue).ports))

    def test_what_a_tenant_writes_cannot_freeze_a_network(self):
        self.cloud.items["networks"][self.blue]["name"] = "a\x00\ud800"
        self.guest["allowed_address_pairs"] = [{"ip_address": "10.1"}]
        self.guest["device_id"] = "../flavors"
        network = self.read(self.blue)
        self.assertEqual("a\ufffd\ufffd", network.name)
        [port] = network.ports
        self.assertEqual((False, None), (port.filtered, port.instance_id))


class NovaTest(cloud_base.CloudTestCase):
    def boot(self, network_id, owner):
        server_id = new_id()
        self.cloud.servers[server_id] = owner
        self.cloud.add_port(network_id, device_id=server_id)
        return server_id

    def instances(self, network_id):
        ports = self.read(network_id).ports
        return [
            (port.instance_id, port.instance_pending)
            for port in sorted(ports, key=lambda port: port.fixed_ips)
        ]

    def test_only_a_server_in_the_ports_project_is_named(self):
        blue = self.cloud.add_network()
        own, *_ = (self.boot(blue, each) for each in ("alice", "bob", None))
        for _ in range(2):
            self.assertEqual(
                [(own, False), (None, False), (None, False)],
                self.instances(blue),
            )
        self.assertEqual(3, str(self.cloud.requests).count("/servers/"))

    def test_an_outage_spares_known_guests_even_across_a_restart(self):
        blue = self.cloud.add_network()
        old = self.boot(blue, "alice")
        self.read(blue)
        new = self.boot(blue, "alice")
        unfiltered = {"servers": [{"id": old, "tenant_id": "alice"}]}
        for answer in (500, {}), (404, b""), (403, {}), (200, unfiltered):
            self.cloud.fail("GET /servers/", answer)
            self.restart()
            self.assertEqual(
                [(old, False), (None, True)], self.instances(blue)
            )
        self.assertIn("servers:allow_all_filters", self.log.output)
        self.cloud.mend()
        self.clock.now += nova.REST
        self.assertEqual([(old, False), (new, False)], self.instances(blue))

    def test_a_hung_cell_keeps_no_scheduled_server_waiting(self):
        mended = threading.Event()
        self.addCleanup(mended.set)
        self.cloud.stall = lambda request: (
            "/servers/" in request and mended.wait(60)
        )
        self.patch(nova, "WAIT_SECONDS", 0.05)
        blue = self.cloud.add_network()
        # Forged ids take up every thread that asks Nova.
        for _ in range(8):
            self.boot(blue, None)
        self.read(blue)
        new = self.boot(blue, "alice")
        self.cloud.allocations[new] = "alice"
        waiting.until(
            lambda: (
                self.instances(blue) == [(None, True)] * 8 + [(new, False)]
            ),
            "the new server to be named",
        )

    def test_a_server_in_a_skipped_cell_is_not_taken_for_none(self):
        blue = self.cloud.add_network()
        unlisted = self.boot(blue, None)
        self.cloud.allocations[unlisted] = "alice"
        self.cloud.fail("GET /placement/allocations", (403, {}))
        self.assertEqual([(None, True)], self.instances(blue))
        self.assertIn("placement:allocations:list", self.log.output)
        self.cloud.mend()
        self.clock.now += nova.REST
        self.assertEqual([(unlisted, False)], self.instances(blue))

    def test_nova_is_asked_only_what_placement_does_not_know(self):
        blue = self.cloud.add_network()
        own, foreign, old = (self.boot(blue, "alice") for _ in range(3))
        unowned = "00000000-0000-0000-0000-000000000000"
        self.cloud.allocations = {own: "alice", foreign: "bob", old: unowned}
        self.assertEqual(
            [(own, False), (None, False), (old, False)], self.instances(blue)
        )
        self.assertEqual(1, str(self.cloud.requests).count("/servers/"))

    def test_nova_alone_confirms_a_server_while_placement_is_down(self):
        blue = self.cloud.add_network()
        for answer in (500, {}), (200, b"<html>"), (200, {}):
            self.cloud.fail("GET /placement", answer)
            self.restart()
            new = self.boot(blue, "alice")
            self.assertEqual((new, False), self.instances(blue)[-1])


class TrustTest(cloud_base.CloudTestCase):
    def shared_with(self, target, action="access_as_shared"):
        network_id = self.cloud.add_network(shared=True)
        self.cloud.add(
            "rbac_policies",
            object_type="network",
            object_id=network_id,
            action=action,
            target_tenant=target,
        )
        return self.read(network_id).trusted

    def test_only_the_operators_networks_are_trusted(self):
        self.assertTrue(self.shared_with("*"))
        self.assertFalse(self.shared_with("service"))
        self.assertFalse(self.shared_with("*", "access_as_external"))
        self.cloud.fail("GET /v2.0/rbac-policies", (403, {}))
        self.assertFalse(self.shared_with("*"))
        own = self.cloud.add_network(project_id="operator")
        self.assertTrue(self.read(own).trusted)


class PollTest(cloud_base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.follower = NeutronPoller(
            self.source, self.database, self.sync, 10, 600, self.clock
        )

    def after(self, seconds):
        """Return how many requests the follower then makes."""
        self.clock.now += seconds
        self.cloud.requests.clear()
        while self.follower.step():
            pass
        return len(self.cloud.requests)

    def test_bound_networks_are_polled_often_and_others_rarely(self):
        bound, idle, late = (self.cloud.add_network() for _ in range(3))
        self.after(0)
        self.bind(bound)
        for network_id in bound, idle, late:
            self.cloud.add_port(network_id)
        self.assertEqual(0, self.after(9))
        self.after(21)
        self.assertEqual(1, len(self.stored(bound).ports))
        self.assertEqual([], self.stored(late).ports)
        self.bind(late)
        self.after(1)
        self.assertEqual(1, len(self.stored(late).ports))
        self.assertEqual([], self.stored(idle).ports)
        self.after(600)
        self.assertEqual(1, len(self.stored(idle).ports))

    def test_the_list_shows_new_changed_and_deleted_networks(self):
        renamed, deleted = self.cloud.add_network(), self.cloud.add_network()
        self.after(0)
        new, unowned = (
            self.cloud.add_network(project_id=each) for each in ("bob", "")
        )
        listed = self.cloud.items["networks"]
        listed[renamed] |= {"name": "red"}
        del listed[deleted]
        self.after(10)
        self.assertEqual("bob", self.stored(new).project_id)
        self.assertEqual("red", self.stored(renamed).name)
        self.assertIsNone(self.stored(deleted))
        self.assertIsNone(self.stored(unowned))

    def test_a_poll_costs_one_listing_and_three_for_each_batch(self):
        ids = [self.cloud.add_network() for _ in range(60)]
        self.after(0)
        self.assertEqual(1, self.after(10))
        channel = self.add_channel()
        for network_id in ids:
            self.bind(network_id, channel)
        self.assertEqual(1 + 2 * 3, self.after(10))

    def test_a_change_seen_during_an_outage_is_not_forgotten(self):
        blue = self.cloud.add_network()
        self.after(0)
        self.cloud.items["networks"][blue].update(name="x")
        self.cloud.fail("GET /v2.0/ports")
        self.assertRaises(InventoryError, self.after, 10)
        self.cloud.mend()
        self.after(1)
        self.assertEqual("x", self.stored(blue).name)


class NotificationTest(cloud_base.CloudTestCase):
    def test_a_notification_gets_a_network_read_between_polls(self):
        for name, value in {
            "poll_interval": 3600,
            "notification_topic": "ours",
            "notification_transport_url": "kombu+memory:///",
        }.items():
            self.conf.set_override(name, value, "inventory")
        blue = self.cloud.add_network()
        bus = transport.connect(self.conf, "kombu+memory:///")
        service = Conductor(self.conf, bus)
        service.start()
        self.addCleanup(service.stop)
        waiting.until(lambda: self.stored(blue), "the first poll")

        as_neutron = self.make_conf()
        transport.connect(as_neutron, "kombu+memory:///")  # Adds the option.
        as_neutron.set_override("control_exchange", "neutron")
        theirs = oslo_messaging.get_notification_transport(
            as_neutron, "kombu+memory:///"
        )
        notifier = oslo_messaging.Notifier(
            theirs, "network.controller", "messagingv2", topics=["ours"]
        )
        port = self.cloud.add_port(blue)
        notifier.info({}, "port.create.end", {"port": port})
        waiting.until(lambda: self.stored(blue).ports, "the new port")

    def test_the_networks_that_a_payload_names(self):
        blue, other = new_id(), new_id()
        on_blue = {"id": other, "network_id": blue}
        for payload, expected in [
            ({"network": {"id": blue}}, {blue}),
            ({"networks": [{"id": blue}, {"id": other}]}, {blue, other}),
            ({"network_id": blue}, {blue}),
            ({"port_id": other, "port": on_blue}, {blue}),
            ({"subnets": [on_blue]}, {blue}),
            ({"router_interface": on_blue}, {blue}),
            (
                {"rbac_policy": {"object_type": "network", "object_id": blue}},
                {blue},
            ),
            ({"parent_resource": "ports", "parent_resource_id": other}, set()),
            ({"port": {"network_id": "../x"}}, set()),
            ("text", set()),
        ]:
            self.assertEqual(expected, set(notifications.network_ids(payload)))
