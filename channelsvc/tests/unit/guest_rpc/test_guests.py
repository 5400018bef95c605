"""The agent's side, with a real bridge on the embedded bus."""

import dataclasses
import json
import os
import pathlib
import socket
import stat
from unittest import mock
import uuid

import oslo_messaging

from channelsvc.agent.guest_rpc import desired, hypervisor
from channelsvc.agent.guest_rpc.service import GuestRpcService
from channelsvc.agent.monitoring.metrics import Exporter
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.bridge import protocol
from channelsvc.bridge.client import BridgeClient
from channelsvc.bridge.service import Bridge
from channelsvc.broker import oslo_private
from channelsvc.conf import bridge as options
from channelsvc.host import codec
from channelsvc.model.intent import rpc
from channelsvc.model.wire.plan import HostPlan
from channelsvc.sandbox import waiting
from channelsvc.tests import base

CHANNEL, BINDING, NETWORK, SERVER, OTHER, PORT = (
    str(uuid.uuid4()) for _ in range(6)
)
KEY = f"{BINDING}/unix/{SERVER}"


def plan(revision=1, bound=True, settings=None, **fields):
    binding = {"id": BINDING, "revision": revision, "channel_id": CHANNEL}
    network = {
        "id": SERVER if "link" in fields else NETWORK,
        "revision": revision,
        "bindings": [binding | fields] if bound else [],
        "callers": [
            {"prefix": "10.0.0.1/32", "instance_id": SERVER, "port_id": PORT},
            {"prefix": "10.0.0.2/32", "instance_id": OTHER},
            {"prefix": "10.0.0.3/32"},
        ],
    }
    channel = {
        "id": CHANNEL,
        "revision": revision,
        "protocol": "rpc",
        "rpc": {"bus": "main", "exchange": "x", "topic": "t"}
        | (settings or {}),
    }
    return HostPlan.model_validate_json(
        json.dumps({"networks": [network], "channels": [channel]})
    )


class Ports(base.TestCase):
    def test_a_link_in_place_of_a_ports_socket_is_not_followed(self):
        folder = pathlib.Path(self.temp_dir())
        descriptor = os.open(folder, os.O_PATH)
        self.addCleanup(os.close, descriptor)
        (folder / "planted").symlink_to("port")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"/proc/self/fd/{descriptor}/port")
            listener.listen()
            hypervisor.connect_socket(str(folder / "port")).close()
            self.assertRaises(
                OSError, hypervisor.connect_socket, str(folder / "planted")
            )


class Serving(base.TestCase):
    def setUp(self):
        super().setUp()
        self.conf = conf = self.make_conf(guests={"libvirt_uri": ""})
        conf.register_opts(options.BUS_OPTS, "bus:main")
        conf.set_override("transport_url", "kombu+memory:///", "bus:main")
        conf.set_override("exchanges", ["x"], "bus:main")
        self.folder = pathlib.Path(conf.guests.directory, SERVER)
        self.folder.mkdir(parents=True)
        self.now = 0.0
        self.start_bridge()
        self.start_agent()

    def start_bridge(self):
        self.bridge = Bridge(self.conf)
        self.addCleanup(self.bridge.stop)
        self.bridge.start()

    def start_agent(self, fresh=True):
        self.store = PlanStore(lambda *marks: self.guests.mark(*marks[:2]))
        self.guests = GuestRpcService(
            self.conf, self.store, len, len, lambda: self.now
        )
        self.addCleanup(self.guests.stop)
        self.guests.start()
        if fresh:
            self.store.mark_fresh()

    def give(self, given, state="serving"):
        """Store a plan, and return its binding's detail once in a state."""
        self.store.accept(given)
        binding, channel = given.networks[0].bindings[0], given.channels[0]

        def reached():
            self.guests.mark((), ())
            outcome = self.guests.statuses.outcome(binding, channel)
            return outcome.state == state and outcome

        return waiting.until(reached, state).detail

    def served(self):
        return {key.rpartition("/")[2] for key in self.guests.state.guests}

    def test_a_network_serves_the_instances_that_its_binding_admits(self):
        self.give(plan(1))
        self.assertEqual({SERVER, OTHER}, self.served())
        self.give(plan(2, port_ids=[PORT]))
        self.assertEqual({SERVER}, self.served())
        self.give(plan(3, server_id=OTHER))
        self.assertEqual({OTHER}, self.served())

    def test_what_cannot_be_served_is_explained(self):
        server = {"server_id": SERVER, "link": "unix"}
        for revision, (fields, text) in enumerate(
            [
                ({"settings": {"bus": "other"}}, "bus is not configured"),
                ({"settings": {"exchange": "nova"}}, "does not allow"),
                ({"settings": {"topic": "{alias}"}}, "with an alias"),
                ({"link": "virtio_serial"}, "not a libvirt domain"),
            ]
        ):
            given = plan(revision, **server | fields)
            self.assertIn(text, self.give(given, "failed"))

    def test_a_missing_bridge_is_waited_for_and_a_new_one_served(self):
        given = plan(server_id=SERVER, link="unix")
        self.give(given)
        self.assertEqual({rpc.server_anchor(SERVER)}, self.guests.anchors())
        self.bridge.stop()
        self.give(given, "waiting")
        self.now = 60.0
        self.assertIn("no bridge is running", self.give(given, "failed"))
        self.start_bridge()
        self.give(given)
        waiting.until(lambda: self.guests.state.guests[KEY].attached, "a link")

    def test_what_a_bridge_cannot_enforce_is_closed_and_reported(self):
        known = set(protocol.CAPABILITIES) - {"Guest.policy.rate"}
        real = BridgeClient.state
        self.patch(
            BridgeClient,
            "state",
            lambda client: dataclasses.replace(
                real(client), capabilities=tuple(known)
            ),
        )
        self.give(plan(1))
        limited = plan(2).model_dump(exclude_defaults=True)
        limited["channels"][0]["limits"] = {"rate_per_guest": 5}
        detail = self.give(HostPlan.model_validate(limited), "failed")
        self.assertIn("needs a newer bridge", detail)
        self.assertEqual(set(), self.served())
        self.give(plan(3))
        self.assertEqual({SERVER, OTHER}, self.served())

    def test_a_bridge_that_lists_nothing_knows_what_the_release_did(self):
        guest = protocol.Guest(
            "b", "c", "i", "pipe", "main", "x", "t", protocol.Policy(rate=1)
        )
        self.assertTrue(protocol.State(1).can_enforce(guest))
        # The project only says whose usage it is.
        owned = dataclasses.replace(guest, project_id="alice")
        self.assertTrue(protocol.State(1).can_enforce(owned))
        self.assertEqual(guest, protocol.State(1).adapt(owned))
        today = protocol.State(1, capabilities=protocol.CAPABILITIES)
        self.assertEqual(owned, today.adapt(owned))

    def test_the_released_bridge_serves_unless_calls_or_pins_are_used(self):
        casts = {"guest_casts": {"up": ["note"]}}
        for settings, served in [
            (casts, True),
            ({"guest_calls": {"up": ["note"]}}, False),
            (casts | {"pinned_arguments": {"note:host": "a"}}, False),
        ]:
            given = plan(settings=settings)
            [channel], [network] = given.channels, given.networks
            made = channel.kind.rpc
            policy = desired._policy(channel, made)
            guest = desired._guest(
                network.bindings[0], made, policy, SERVER, network
            )
            self.assertIs(served, protocol.State(1).can_enforce(guest))

    def test_a_guest_calls_a_server_on_the_embedded_bus(self):
        class Endpoint:
            def double(self, context, value):
                return 2 * value

        def transport(url):
            made = oslo_messaging.get_rpc_transport(self.conf, url)
            self.addCleanup(made.cleanup)
            return made

        oslo_private.prepare(self.conf)
        topic = f"up-{uuid.uuid4().hex}"
        server = oslo_messaging.get_rpc_server(
            transport("kombu+memory:///"),
            oslo_messaging.Target("x", topic, server="one"),
            [Endpoint()],
        )
        server.start()
        self.addCleanup(server.wait)
        self.addCleanup(server.stop)
        allowed = {"guest_calls": {topic: ["double"]}}
        self.give(plan(link="unix", server_id=SERVER, settings=allowed))
        client = oslo_messaging.get_rpc_client(
            transport(f"channel://{self.folder}/{CHANNEL}.sock"),
            oslo_messaging.Target(topic=topic),
        )
        self.assertEqual(4, client.call({}, "double", value=2))

    def test_a_bridge_closes_only_the_guest_with_an_unknown_field(self):
        self.give(plan())
        self.guests.stop()
        spec = protocol.Guest(
            BINDING,
            CHANNEL,
            SERVER,
            "network",
            "main",
            "x",
            "t",
            protocol.Policy(),
        )
        encode = codec.encode
        self.patch(
            codec,
            "encode",
            lambda message: encode(message).replace(
                b'"policy":{', b'"policy":{"novel":1,'
            ),
        )
        client = BridgeClient(self.conf.state_path)
        self.addCleanup(client.close)
        client.apply(protocol.BridgeUpdate((spec,)))
        self.assertEqual(
            {spec.key: False, f"{BINDING}/network/{OTHER}": True},
            {key: x.queued for key, x in client.state().guests.items()},
        )
        self.assertIn("Guest.policy.novel", self.log.output)

    def test_nothing_is_removed_until_the_plan_is_fresh(self):
        self.give(plan())
        self.guests.stop()
        self.start_agent(fresh=False)
        self.give(plan(port_ids=[PORT]))
        self.assertEqual({SERVER, OTHER}, self.served())
        self.store.mark_fresh()
        waiting.until(lambda: self.served() == {SERVER}, "the removal")

    def test_a_link_replaces_what_a_guest_planted_without_following_it(self):
        target = pathlib.Path(self.write_file("the host's"))
        target.chmod(0o600)
        path = self.folder / rpc.link_name(CHANNEL, "unix")
        path.symlink_to(target)
        self.give(plan(server_id=SERVER, link="unix"))
        self.assertTrue(stat.S_ISSOCK(os.lstat(path).st_mode))
        self.assertEqual(0o600, stat.S_IMODE(target.stat().st_mode))
        self.store.accept(plan(2, bound=False, link="unix"))
        waiting.until(lambda: not path.exists(), "the socket to go")

    def test_queues_are_held_for_a_server_that_is_on_no_host(self):
        given = plan(server_id=SERVER, link="unix")
        self.give(given)
        self.folder.rename(self.folder.with_name("gone"))
        waiting.until(
            lambda: not self.guests.statuses.linked(given.networks[0]),
            "the host to stop reporting it",
        )
        [state] = self.guests.state.guests.values()
        self.assertEqual((True, False), (state.queued, state.attached))

        self.guests.stop()
        self.conf.set_override("hold_queues", False, "guests")
        self.start_agent()
        self.store.accept(given)
        waiting.until(
            lambda: self.guests.state and not self.served(), "the removal"
        )

    def test_metrics(self):
        absent = mock.Mock(side_effect=OSError)
        registry = Exporter(
            self.conf, absent, absent, lambda: self.guests.state
        ).registry
        self.give(plan())
        value = registry.get_sample_value
        self.assertEqual(
            2, value("channelsvc_rpc_guests", {"state": "absent"})
        )
        self.assertEqual(
            1, value("channelsvc_rpc_bus_connected", {"bus": "main"})
        )
        self.bridge.stop()
        self.give(plan(), "waiting")
        self.assertEqual(0, value("channelsvc_bridge_up"))
