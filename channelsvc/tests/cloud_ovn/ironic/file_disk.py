"""A hardware manager for ironic-python-agent, whose one disk is a file."""

import os

from ironic_python_agent import hardware

DISK = "/dev/sda"


class FileDiskManager(hardware.GenericHardwareManager):
    HARDWARE_MANAGER_NAME = "file_disk"

    def evaluate_hardware_support(self):
        return hardware.HardwareSupport.SERVICE_PROVIDER

    def list_block_devices(self, *arguments, **options):
        return [
            hardware.BlockDevice(DISK, "file", os.stat(DISK).st_size, False)
        ]

    def list_network_interfaces(self):
        # The agent would pass over a veth, which is on no bus.
        return [self.get_interface_info("eth0")]
