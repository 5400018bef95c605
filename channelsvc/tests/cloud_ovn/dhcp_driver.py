"""A ``dhcp_driver`` for Neutron's agent that prints what it should serve.

It runs in a guest that has Neutron, and not this project.
"""

import importlib


class Printing:
    def __init__(self, conf, network, *_):
        self.network = network

    def enable(self, **_):
        macs = [port.mac_address for port in self.network.ports]
        print("serving", self.network.id, *macs, flush=True)

    restart = reload_allocations = enable

    def disable(self, **_):
        print("dropping", self.network.id, flush=True)

    def clean_devices(self):
        """It makes none."""

    @classmethod
    def check_version(cls):
        """Have the agent, which is root, do without a privsep helper.

        The helper would import Neutron a second time, under emulation.
        """
        importlib.import_module("neutron.privileged").default.set_client_mode(
            False
        )

    @classmethod
    def existing_dhcp_networks(cls, conf):
        return []

    @classmethod
    def should_enable_metadata(cls, conf, network):
        return False
