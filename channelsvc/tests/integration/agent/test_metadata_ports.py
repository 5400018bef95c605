"""``serve_metadata``, beside what Neutron's agent makes and leaves behind."""

from channelsvc.agent.gateway.port_namespace import PortNamespace
from channelsvc.model.observed import metadata_port
from channelsvc.sandbox import topology, waiting
from channelsvc.tests import clean_up, daemon
from channelsvc.tests.functional.agent import harness
from channelsvc.tests.integration.agent import on_a_switch


class MetadataPortsTest(on_a_switch.SwitchTestCase):
    OPTIONS = {"serve_metadata": True}

    def setUp(self):
        super().setUp()
        self.offer = self.channel()

    def add_network(self):
        network = self.make_network(with_site=False)
        network.port = metadata_port.MetadataPort(
            id=harness.new_id(),
            mac_address="fa:16:3e:00:00:02",
            addresses=["10.0.0.2/24"],
        )
        network.neutrons = topology.Namespace(f"ovnmeta-{network.id}")
        self.addCleanup(network.neutrons.delete)
        anchors = [
            f"namespace:{network.neutrons.name}",
            metadata_port.host_anchor("node1", network.id),
            *network.port.as_anchors(network.id),
        ]
        self.describe(network, anchors)
        network.binding = self.bind(self.offer, network, None)
        return network

    def await_counts(self, **wanted):
        def counts():
            return {
                state: self.agent._exporter.registry.get_sample_value(
                    "channelsvc_metadata_networks", {"state": state}
                )
                for state in wanted
            }

        waiting.until(lambda: counts() == wanted, str(wanted), 60)

    def test_a_port_that_neutron_left_on_the_switch_is_not_plugged_twice(self):
        held, free = self.add_network(), self.add_network()
        daemon.run("ip", "link", "add", "tap0", "type", "veth")
        self.addCleanup(daemon.run, "ip", "link", "delete", "tap0")
        # The second is as after a reboot: a record whose device is gone.
        for name, network in ("tap0", held), ("gone0", free):
            self.vsctl(
                f"add-port br-int {name} -- set Interface {name} "
                f"external_ids:iface-id={network.port.id}"
            )
        self.start_agent()
        self.await_counts(left_to_neutron=1, plugged=1, unplugged=0)
        self.await_state(free.binding)
        self.assertIn(f"{held.id} is left to Neutron", self.log.output)
        self.assertIn(metadata_port.SERVING_ANCHOR, self.conductor.anchors)

        self.agent.stop()
        (namespace,), (plug,) = self.namespaces(), self.plugs()
        removed = clean_up.run(self, self.conf)
        self.assertIn(f"Removed namespace {namespace}", removed)
        self.assertIn(f"Removed OVS port {plug}", removed)
        self.assertEqual([], self.plugs() + self.veths() + self.namespaces())

    def test_a_network_that_neutron_comes_for_mid_pass_is_never_plugged(self):
        network = self.add_network()
        create = PortNamespace.create

        def overtaken(own):
            create(own)
            network.neutrons.create()
            waiting.until(
                lambda: (
                    network.binding.id in self.conductor.reports
                    and self.agent._watcher.namespace(network.neutrons.name)
                ),
                "the agent to see it",
            )

        self.patch(PortNamespace, "create", overtaken)
        self.start_agent()
        self.await_counts(left_to_neutron=1)
        self.await_nothing_left()
        self.assertNotIn("Plugged port", self.log.output)
