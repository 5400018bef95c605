"""Faults that the database shows, through the real API and command."""

import json
import shlex
import typing

import fixtures

from channelclient import diagnosis, errors
from channelsvc.api import metrics
from channelsvc.conductor.ports.port_reconciler import PortReconciler
from channelsvc.conductor.ports.port_scheduler import PortScheduler
from channelsvc.db.observed import members
from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.neutron_api import NeutronApi
from channelsvc.inventory.own_ports import OwnPorts
from channelsvc.model.diagnosis import HopName
from channelsvc.model.observed.metadata_port import SERVING_ANCHOR
from channelsvc.model.observed.network import AddressPair
from channelsvc.model.observed.traits import Traits
from channelsvc.tests import stand_in
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import network, new_id, port

AS_ADMIN = "web blue", "admin"


class CommandTest(base.ApiTestCase):
    def setUp(self):
        super().setUp()
        # No agent is on this bus.
        self.useFixture(
            fixtures.MonkeyPatch("channelsvc.rpc.agent.PROBE_TIMEOUT", 0.01)
        )

    def hops(self, place="web blue", user="alice"):
        status, output, said = self.attempt(f"diagnose {place} -f json", user)
        hops = {row["Hop"]: row for row in json.loads(output)}
        self.assertEqual(typing.get_args(HopName), tuple(hops))
        failed = [x for x in hops if hops[x]["Result"] == "failed"]
        self.assertEqual(1 if failed else 0, status)
        self.assertRegex(said, f"^Failed at {failed[0]}" if failed else "^$")
        return hops

    def fault(self, name, words, *arguments):
        hops = self.hops(*arguments)
        first = next(x for x in hops.values() if x["Result"] == "failed")
        self.assertEqual(name, first["Hop"], first)
        self.assertIn(words, first["Detail"])
        return first["Command"]

    def mend(self, command):
        for each in command.split(" && "):
            self.cli(each.removeprefix("openstack channel "))

    def serve(self, host="node1", **fields):
        (binding,) = self.admin.bindings.list()
        fields = {
            "revision": binding.revision,
            "channel_revision": self.admin.channels.find("web").revision,
            "addresses": ["169.254.169.254"],
        } | fields
        reports = [self.serving(binding, **fields)]
        self.report(
            host, full=True, anchors=self.blue.anchors, bindings=reports
        )

    def test_conductors_that_cannot_poll_neutron(self):
        self.offer()
        self.cli("bind web blue", "alice")
        for name, state, warns in (
            ("a", "failing", True),
            ("b", "whole", False),
        ):
            with self.database.writing() as connection:
                members.put(connection, members.Member(name, "1", state, 1e11))
            detail = self.hops()["identity"]["Detail"]
            self.assertEqual(warns, "no conductor can poll" in detail, detail)
        [counted] = (
            {x.labels["state"]: x.value for x in gauge.samples if x.value}
            for gauge in metrics.DeploymentCollector(self.database).collect()
            if gauge.name == "channelsvc_inventory_conductors"
        )
        self.assertEqual({"failing": 1, "whole": 1}, counted)

    def test_from_unshared_to_served(self):
        web = self.offer(visibility="private", approval="manual")
        self.assertEqual("", self.fault("sharing", "no channel 'web'"))
        self.mend(self.fault("sharing", "not shared", *AS_ADMIN))
        self.cli(self.fault("binding", "not bound")[18:], "alice")
        self.assertEqual("", self.fault("approval", "waiting"))
        self.mend(self.fault("approval", "waiting for approval", *AS_ADMIN))
        self.cli("binding reject web blue --reason why")
        self.fault("approval", "rejected the binding: why")
        self.mend(self.fault("approval", "rejected", *AS_ADMIN))
        self.cli("set web --disable")
        self.mend(self.fault("binding", "disabled", *AS_ADMIN))
        self.admin.channels.remove_project(web.id, "alice")
        for name in diagnosis.LATER_HOPS:
            self.assertEqual("unchecked", self.hops()[name]["Result"])
        self.mend(self.fault("sharing", "no longer shared", *AS_ADMIN))
        self.fault("site", "no host has a site")
        self.serve()
        results = {name: x["Result"] for name, x in self.hops().items()}
        self.assertEqual("passed", results["listener"])
        for name in "route", "limits", "backend_name", "backend_connection":
            self.assertEqual("unchecked", results[name], name)

    def test_opting_out_and_a_taken_port(self):
        self.open_on(self.blue, self.offer("first"))
        self.offer()
        self.cli("rule create web --network blue")
        self.assertIn("--mode port", self.fault("binding", "8082"))
        self.cli("unbind web blue", "alice")
        self.fault("binding", "opted out")

    def test_a_channel_with_names_says_to_use_them(self):
        self.open_on(self.blue, self.offer())
        self.cli("set web --hostname A.test --hostname b.test")
        detail = self.hops()["binding"]["Detail"]
        self.assertIn("as a.test, b.test", detail)
        self.assertIn("http://169.254.169.254:9797/hosts", detail)

    def test_ids_stay_words_in_a_shell(self):
        project = "a';$(true)`x`&"
        self.put(network("odd", project_id=project))
        web = self.offer(visibility="private")
        command = self.fault("sharing", "not shared", "web odd", "admin")
        self.assertEqual([web.id, project], shlex.split(command)[4:])

    def test_hosts(self):
        self.open_on(self.blue, self.offer())
        self.put(self.blue.model_copy(update={"hosts": ["node1"]}))
        self.fault("agent", "no agent has ever reported from 1 host")
        self.report(full=True)
        self.fault("site", "has not made its metadata namespace")
        self.serve(revision=0)
        self.fault("listener", "not applied yet")
        self.serve()
        self.clock.now -= 3600
        self.serve("node2")
        self.fault("agent", "reporting from node2", "web blue", "admin")
        hops = self.hops()
        self.assertNotIn("node", json.dumps(hops))
        self.assertEqual("unchecked", hops["listener"]["Result"])

    def test_port_mode_is_no_remedy_for_novas_metadata(self):
        self.cli(
            "create web --preset nova-metadata --public --backend a "
            "--signing-secret secret"
        )
        self.cli("bind web blue")
        self.put(self.blue.model_copy(update={"hosts": ["node1"]}))

        def assert_fault(hop, detail, remedy):
            self.assertNotIn("port", self.fault(hop, detail, *AS_ADMIN))
            self.assertIn(remedy, self.hops(*AS_ADMIN)[hop]["Remedy"])

        self.report(full=True)
        assert_fault("site", "Neutron has not made", "serve_metadata")
        self.report(full=True, anchors=[SERVING_ANCHOR])
        assert_fault("site", "agent has not plugged", "network:distributed")
        (binding,) = self.admin.bindings.list()
        self.assertIn("agent has not plugged", binding.status_detail)
        for cause, remedy in {
            "metadata_not_moved": "stop Neutron's metadata agent",
            "metadata_in_dhcp": "to a router",
            "needs_port_mode": "config drive",
        }.items():
            self.serve(state="failed", detail="why", cause=cause)
            assert_fault("listener", "why", remedy)

    def test_a_holder_is_not_said_to_be_proved_nor_its_neighbour_blamed(self):
        self.open_on(self.blue, self.offer(require="port", identity="holder"))
        self.serve()
        guest, rival = port(), port("10.0.0.11", filtered=False)
        for others, result, words in (
            ([], "passed", "proves its port"),
            ([rival], "passed", "named as its address's holder"),
            ([rival, port()], "failed", "not the only holder"),
        ):
            self.put(self.blue.model_copy(update={"ports": [guest, *others]}))
            hop = self.hops(f"web blue --port {guest.id}")["identity"]
            self.assertEqual(result, hop["Result"])
            self.assertIn(words, hop["Detail"])

    def test_a_network_fault_is_mended_by_port_mode(self):
        self.open_on(self.blue, self.offer())
        detail = "no subnet has DHCP; bind in port mode"
        self.put(self.blue.model_copy(update={"obstacle": detail}))
        self.mend(self.fault("site", detail))
        self.fault("site", "port is being set up")

    def test_what_a_conductor_finds_in_neutron(self):
        """Neutron is a stand-in, and no agent runs."""
        cloud = self.useFixture(stand_in.Cloud())
        cloud.configure(self.conf)
        neutron = NeutronApi(self.conf)
        self.use(NeutronInventory(neutron, None, [], self.clock))
        reconciler = PortReconciler(
            OwnPorts(neutron), self.database, self.sync
        )
        scheduler = PortScheduler(
            reconciler, self.database, self.hints, 10, self.clock
        )
        green = cloud.add_network(name="green", dhcp=False)
        on_ovn = {"binding:vif_details": {"bound_drivers": {"0": "ovn"}}}
        guest = cloud.add_port(green, **on_ovn)
        self.sync.copy([green])
        self.offer()
        self.cli("bind web green")

        def placing(words):
            while scheduler.step():
                pass
            return self.fault("site", words, "web green", "admin")

        self.fault("agent", "ever reported from node1", "web green", "admin")
        del cloud.items["ports"][guest["id"]]
        self.sync.copy([green])
        self.mend(placing("no subnet of the network has DHCP"))
        self.assertIn("--gateway", placing("no gateway agent is running"))
        cloud.reachable = set()
        self.report("gateway1", gateway=True)
        self.assertIn("--gateway", placing("cannot bind its port"))

    def test_a_hidden_subnet_is_not_called_a_wrong_one(self):
        hidden = Traits(subnets_hidden=True).as_anchors(self.blue.id)
        self.put(self.blue.model_copy(update={"subnets": []}))
        self.offer()
        command = "bind web blue --ip-address 10.0.0.7"
        self.fails(command, "it has none")
        self.put(
            self.blue.model_copy(update={"subnets": [], "anchors": hidden})
        )
        self.assertEqual("BUILD", self.json(command)["status"])

    def test_identity(self):
        self.open_on(self.blue, self.offer(require="instance"))
        self.serve()
        guest = port(instance_id=new_id())
        asking = f"web blue --port {guest.id}"

        def with_ports(*ports):
            self.put(self.blue.model_copy(update={"ports": list(ports)}))

        self.fault("identity", "no such port", asking)
        rival = port("10.0.0.11", filtered=False)
        with_ports(guest, rival)
        self.assertEqual(
            f"openstack port set --enable-port-security {rival.id}",
            self.fault("identity", "any address", asking),
        )
        pairs = [AddressPair(cidr="10.0.0.0/24")]
        with_ports(guest, port("10.0.0.11", address_pairs=pairs))
        self.assertIn(
            "--allowed-address ip-address=10.0.0.0/24 ",
            self.fault("identity", "allowed address pair", asking),
        )
        with_ports(port(id=guest.id, project_id="bob"))
        self.fault("identity", "another project's", asking)
        with_ports(port(id=guest.id, instance_pending=True))
        self.fault("identity", "yet to confirm", asking)

        bare = port("10.0.0.11")
        with_ports(guest, bare)
        self.assertEqual("warning", self.hops()["identity"]["Result"])
        by_server = self.hops(f"web blue --server {guest.instance_id}")
        self.assertEqual("passed", by_server["identity"]["Result"])
        of_bare = f"web blue --port {bare.id}"
        self.mend(self.fault("identity", "no server", of_bare, "admin"))
        self.cli(f"binding set web blue --port {bare.id}")
        self.serve()
        with_ports(guest)
        self.fault("identity", "none of the ports")
        self.mend(self.fault("identity", "not one that the binding", asking))
        self.serve()
        self.assertEqual("passed", self.hops(asking)["identity"]["Result"])

    def test_a_channels_owner_learns_nothing_of_the_guests(self):
        self.cli("quota set bob --backend-cidr 192.0.2.0/24")
        self.cli(f"create web {base.WEB}", "bob")
        self.cli("add project web alice", "bob")
        green = self.put(network("green", ports=[port(filtered=False)]))
        binding = self.json("bind web green", "alice")["id"]
        hops = self.hops(f"web {green.id}", "bob")
        self.assertEqual("unchecked", hops["identity"]["Result"])
        self.assertRaises(
            errors.Forbidden,
            self.clients["bob"].bindings.diagnose,
            binding,
            port_id=green.ports[0].id,
        )

    def test_a_server_with_no_network(self):
        server = new_id()
        self.put(network("green", ports=[port(instance_id=server)]))
        rpc = "--rpc-bus b --rpc-exchange e --rpc-topic t"
        self.cli(f"create guest --protocol rpc --public {rpc}")
        place = f"guest --server {server}"
        self.fails(f"diagnose {place}", "not bound", user="alice")
        self.cli(f"bind {place}", "alice")
        self.fault("site", "found the server", place)
        self.assertEqual("not_applicable", self.hops(place)["route"]["Result"])

    def test_a_network_that_does_not_exist_is_an_error(self):
        self.offer()
        self.fails("diagnose web nowhere", "No network", "'nowhere'")
        self.fails("diagnose web", "Give a network")
