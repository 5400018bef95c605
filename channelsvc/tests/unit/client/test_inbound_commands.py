"""The commands for inbound channels and port backends."""

import json

from channelclient import discovery, ingress
from channelsvc.model.intent import discovery as served
from channelsvc.tests import base as plain
from channelsvc.tests import manual
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import network, new_id, port


class InboundTest(base.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.vm = port(instance_id=new_id())
        self.bare = port("10.0.0.11")
        self.put(network("green", ports=[self.vm, self.bare]))

    def open_ssh(self):
        self.cli("create ssh --preset ssh --public")
        self.cli("rule create ssh --all-networks")
        return self.admin.channels.find("ssh")

    def test_bind_tells_a_script_who_may_call_and_the_rule(self):
        self.cli("create node --public --inbound --port 9100-9101")
        status, output, said = self.attempt("bind node blue -f json", "alice")
        self.assertEqual((0, "owner"), (status, json.loads(output)["callers"]))
        self.assertIn("members of project admin", said)
        self.assertIn("9100:9101 --remote-ip 169.254.169.254/32 GROUP", said)
        said = self.attempt("bind node green --no-security-group", "alice")[2]
        self.assertNotIn("security group", said)

    def test_a_group_that_cannot_be_changed_binds_nothing(self):
        self.cli("create node --public --inbound --port 9100")
        self.offer()
        self.fails("bind node blue --security-group a", "without Keystone")
        self.fails("bind web blue --security-group a", "only to an inbound")
        self.fails("target list web", "not inbound")
        self.assertEqual([], self.json("binding list"))

    def test_the_prometheus_file_is_what_the_proxy_serves(self):
        ssh = self.open_ssh()
        groups = json.loads(self.cli("target list ssh --prometheus", "alice"))
        self.assertEqual(
            {f"{self.vm.instance_id}:22", f"{self.bare.id}:22"},
            {name for group in groups for name in group["targets"]},
        )
        targets = self.alice.channels.targets(ssh.id).list()
        self.assertEqual(served.prometheus(ssh, targets), groups)

    def test_the_inventory_takes_only_plain_and_unique_names(self):
        ssh, server = self.open_ssh(), self.vm.instance_id
        printed = json.loads(self.cli("target list ssh --ansible", "alice"))
        both = {server, self.bare.id}
        self.assertEqual(both, printed["all"]["hosts"].keys())
        group = printed["all"]["children"]["project_alice"]
        self.assertEqual(both, group["hosts"].keys())
        targets = list(self.alice.channels.targets(ssh.id).list())
        for names, host in (
            ({server: "vm1"}, "vm1"),
            ({server: "vm1", self.bare.id: "vm1"}, server),
            ({server: "{{ 1 }}"}, server),
            ({server: "localhost"}, server),
            ({server: self.bare.id}, server),
        ):
            hosts = discovery.ansible(ssh, targets, names)["all"]["hosts"]
            self.assertEqual(server, hosts[host]["ansible_host"])

    def test_backend_servers(self):
        def backends():
            found = self.alice.channels.find("db").backends
            return [(x.port_id, x.port, x.weight) for x in found]

        self.cli("quota set alice --port-backends")
        vm = f"--backend-server {self.vm.instance_id}"
        self.cli(f"create db --protocol tcp --port 1 {vm}:2,weight=3", "alice")
        self.cli(f"set db --add-backend-port-id {self.bare.id}", "alice")
        self.assertEqual(
            [(self.vm.id, 2, 3), (self.bare.id, None, 1)], backends()
        )
        self.assertIn(f"port {self.vm.id}:2", self.cli("show db", "alice"))
        self.cli(f"unset db {vm}", "alice")
        self.assertEqual([(self.bare.id, None, 1)], backends())
        self.fails(f"set db {vm}", "not a server of your project", user="bob")
        second = port("10.0.1.5", instance_id=self.vm.instance_id)
        self.put(network("grey", ports=[second]))
        self.fails(f"set db {vm}", "several ports", second.id, user="alice")

    def test_the_manuals_page(self):
        self.report(full=True)
        for line in manual.channel_commands("user/inbound.rst"):
            self.assertEqual(0, self.attempt(line)[0], line)
        self.assertEqual(["ssh"], self.column("binding list", "Channel"))


class IngressTest(plain.TestCase):
    def test_only_a_rule_that_admits_the_source_will_do(self):
        wanted = ingress.rules([23, 22], [ingress.LINK_LOCAL])
        anything = {"direction": "ingress", "ethertype": "IPv4"}
        for change, enough in (
            ({}, True),
            (wanted[0], True),
            ({"protocol": "6", "remote_ip_prefix": "0.0.0.0/0"}, True),
            ({"direction": "egress"}, False),
            ({"ethertype": "IPv6"}, False),
            ({"protocol": "udp"}, False),
            ({"port_range_min": 22, "port_range_max": 22}, False),
            ({"remote_ip_prefix": "10.0.0.0/8"}, False),
            ({"remote_group_id": "default"}, False),
        ):
            lacking = ingress.missing(wanted, [anything | change])
            self.assertEqual([] if enough else wanted, lacking, change)
