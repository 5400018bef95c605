"""``bind`` adds the security group rule, with the user's own token."""

import os
import pty
import subprocess

from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.workloads import tenants


class IngressRuleTest(base.CloudTestCase):
    def on_a_terminal(self, typed, *words):
        """Run ``openstack`` as alice; return what her terminal shows."""
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        os.write(ours, typed.encode())
        subprocess.run(
            ["openstack", *words, "-c", "id"],
            env=os.environ | self.alice.environment,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            timeout=120,
        )
        return os.read(ours, 4096).decode()

    def admitted(self, group):
        rules = self.alice.network.get(
            f"/security-group-rules?security_group_id={group['id']}"
        )
        return {
            (rule["remote_ip_prefix"], rule["port_range_min"])
            for rule in rules
            if rule["direction"] == "ingress"
        }

    def test_a_terminal_is_asked_and_a_flag_needs_no_answer(self):
        inbound = {"protocol": "tcp", "direction": "inbound"}
        for name, port in ("ssh", 22), ("node", 9100):
            self.admin.channel.create(
                "channel",
                name=name,
                ports=[port],
                visibility="public",
                **inbound,
            )
        blue = tenants.Network(self.alice)
        group = self.alice.network.create("security_group", name="servers")
        self.alice.network.create(
            "port", network_id=blue.id, security_groups=[group["id"]]
        )
        shown = self.on_a_terminal("y\n", "channel", "bind", "ssh", blue.id)
        self.assertIn("'servers' does not admit", shown)
        self.assertEqual({("169.254.169.254/32", 22)}, self.admitted(group))

        self.cli(
            self.alice,
            f"channel bind node {blue.id} --ip-address 10.0.0.77 "
            "--security-group servers",
        )
        self.assertIn(("10.0.0.77/32", 9100), self.admitted(group))
