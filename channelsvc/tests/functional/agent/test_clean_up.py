"""``channelsvc-agent --clean-up``, in a router and under ``state_path``."""

import os
import pathlib
import socket

import psutil

from channelsvc.agent.sites import namespaces
from channelsvc.model.intent import rpc
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.observed.network import device_anchor
from channelsvc.sandbox import topology
from channelsvc.tests import clean_up
from channelsvc.tests.functional.agent import harness


class CleanUpTest(harness.AgentTestCase):
    def clean_up(self, *options, **expected):
        return clean_up.run(self, self.conf, *options, **expected)

    def test_our_routes_and_processes_go_and_neutrons_routes_stay(self):
        router = topology.Namespace(f"qrouter-{harness.new_id()}")
        router.create()
        self.addCleanup(router.delete)
        network = self.make_network(with_site=False)
        guest = network.add_guest("10.0.0.10")
        network.plug(router, "fa:16:3e:00:00:01", "qr-blue")
        router.ip(
            "address add 10.0.0.2/24 dev qr-blue",
            "address add 2001:db8::1/64 dev qr-blue nodad",
            f"route add local {LINK_LOCAL_IPV4} dev lo table local",
        )
        # What a crash of Neutron's agent can leave: a name with no namespace.
        stale = pathlib.Path(namespaces.path("qrouter-0"))
        stale.touch()
        self.addCleanup(stale.unlink)

        def routes():
            lines = router.ip("route show table all").splitlines()
            # The kernel's own come a while after a device does.
            return [line for line in lines if "proto kernel" not in line]

        neutrons = routes()
        self.describe(network, [device_anchor("qr-blue")])
        self.start_agent()
        binding = self.bind(self.channel(), network)
        self.await_saved(binding.id)

        self.assertIn("agent is running", self.clean_up(status=1))
        planned = self.clean_up("--dry-run")
        self.agent.stop()
        self.assertEqual(planned, self.clean_up("--dry-run"))
        self.assert_served(guest)
        for address in (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6):
            self.assertIn(f"{address} on qr-blue in {router.name}", planned)
        relay = psutil.Process(self.process("relay").pid)

        self.assertEqual(
            planned.replace("Would remove", "Removed"), self.clean_up()
        )
        self.assertEqual(neutrons, routes())
        self.assertEqual([], psutil.wait_procs([relay], 0)[1])
        self.assertFalse(os.path.exists(self.saved_plan()))
        self.assertEqual("", self.clean_up())

    def test_only_our_links_go_from_a_servers_directory(self):
        directory = pathlib.Path(self.conf.guests.directory, harness.new_id())
        directory.mkdir(parents=True)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(directory)  # Its path is too long for a socket's address.
        for name in (rpc.link_name(harness.new_id(), "unix"), "other.sock"):
            with socket.socket(socket.AF_UNIX) as sock:
                sock.bind(name)
        os.mkfifo(rpc.link_name(harness.new_id(), "pipe"))

        self.clean_up()

        self.assertEqual(["other.sock"], os.listdir(directory))
        self.assertEqual(["guests"], os.listdir(self.conf.state_path))

    def test_a_failure_is_named_and_the_rest_still_goes(self):
        self.conf.set_override("gateway", True, "agent")
        absent = f"unix:{self.temp_dir()}/db.sock"
        self.conf.set_override("ovsdb_connection", absent, "agent")
        plan = pathlib.Path(self.saved_plan())
        plan.parent.mkdir()
        plan.touch()

        self.assertIn("cannot list gateway ports", self.clean_up(status=1))
        self.assertFalse(plan.exists())

    def test_a_dry_run_alone_starts_no_agent(self):
        output = clean_up.agent(self, self.conf, "--dry-run", status=1)
        self.assertIn("needs --clean-up", output)
