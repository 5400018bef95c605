"""An agent on a real Open vSwitch, with the userspace datapath."""

import os
import pathlib
import socket

import fixtures

from channelsvc.agent.sites import site
from channelsvc.host import netns
from channelsvc.sandbox import topology, waiting
from channelsvc.tests import daemon, switch
from channelsvc.tests.functional.agent import harness


class SwitchTestCase(harness.AgentTestCase):
    vsctl = staticmethod(switch.vsctl)

    def setUp(self):
        super().setUp()
        directory = pathlib.Path(self.temp_dir())
        self.useFixture(
            fixtures.EnvironmentVariable("OVS_RUNDIR", str(directory))
        )
        for server in switch.servers(directory):
            self.addCleanup(server.kill)
            server.start()
        switch.add_integration_bridge()
        self.addCleanup(self.remove_leftovers)

    def remove_leftovers(self):
        for name in self.namespaces():
            topology.Namespace(name).delete()
        self.vsctl("del-br br-int")
        for name in self.veths():
            daemon.succeeds("ip", "link", "delete", name)

    def plugs(self):
        names = self.vsctl("list-ports br-int").split()
        return [name for name in names if name.startswith("chn")]

    def veths(self):
        return [n for _, n in socket.if_nameindex() if n.startswith("chn")]

    def namespaces(self):
        ours = site.OWN_PREFIX, site.METADATA_PREFIX
        return [x for x in os.listdir(netns.DIRECTORY) if x.startswith(ours)]

    def await_nothing_left(self):
        waiting.until(
            lambda: not (self.plugs() or self.veths() or self.namespaces()),
            "the clean-up",
        )
