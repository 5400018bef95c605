"""Commands that warn, decide, or only look."""

import fixtures

from channelclient import errors
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import network, new_id, port


class ConsentTest(base.ApiTestCase):
    def test_port_mode_warns_of_its_port_and_of_what_stays_open(self):
        self.offer()
        self.cli("rule create web --network blue --mandatory")
        for verb in "bind", "binding set":
            status, _, said = self.attempt(
                f"{verb} web blue --mode port", "alice"
            )
            self.assertEqual(0, status, said)
            self.assertIn("before you delete the network", said)
            status, _, said = self.attempt("unbind web blue", "alice")
            self.assertEqual(0, status, said)
            self.assertIn("is still open", said)
        self.assertEqual(["link_local"], self.column("binding list", "Mode"))

    def test_a_decision_is_guarded_at_either_microversion(self):
        self.offer(approval="manual")
        asked = self.json("bind web blue", "alice")["id"]
        self.cli("binding reject web blue --reason 'No, sorry' --revision 1")
        shown = self.json("binding show web blue", "alice")
        self.assertIn("No, sorry", shown["status_detail"])
        self.fails("binding approve web blue --revision 1", "has changed")
        old = self.connect("admin", api_version="1.0").bindings
        self.assertRaises(
            errors.PreconditionFailed, old.approve, asked, revision=1
        )
        self.assertRaisesRegex(
            errors.ChannelError, "1.1", old.reject, asked, reason="lost"
        )
        self.assertEqual("approved", old.approve(asked, revision=2).decision)

    def test_opt_outs_are_listed_and_undone(self):
        self.offer()
        self.cli("rule create web --all-networks")
        self.cli("unbind web blue", "alice")
        self.assertEqual(["blue"], self.column("optout list", "Network"))
        self.fails("optout delete web red", "has not opted out")
        self.cli("optout delete web blue")
        found = self.column("binding list --search BLU", "Network")
        self.assertEqual(["blue"], found)

    def test_a_project_with_a_server_there_looks_and_diagnoses(self):
        # No agent is on this bus.
        self.useFixture(
            fixtures.MonkeyPatch("channelsvc.rpc.agent.PROBE_TIMEOUT", 0.01)
        )
        his = port(project_id="bob", instance_id=new_id())
        green = self.put(network("green", ports=[his], trusted=True))
        binding = self.open_on(green, self.offer())
        self.offer("other")
        serving = self.serving(binding, addresses=["169.254.169.254"])
        self.report(full=True, anchors=green.anchors, bindings=[serving])
        listed = self.column(
            "binding list --network green", "Read Only", "bob"
        )
        self.assertEqual([True], listed)
        self.assertTrue(self.json("network show green", "bob")["read_only"])
        server = f"--server {his.instance_id}"
        self.assertRegex(
            self.cli(f"diagnose web green {server}", "bob"),
            r"No hop failed\. Passed: 7\. Warnings: 0\. Unchecked: 5\.\n$",
        )
        self.fails("diagnose web green", "your own servers", user="bob")
        status, _, said = self.attempt(f"diagnose other green {server}", "bob")
        self.assertEqual(1, status)
        self.assertIn("the network's owner can bind it", said)
        self.assertNotIn("openstack", said)
