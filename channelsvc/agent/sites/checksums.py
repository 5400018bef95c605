"""Turns off checksum offload, which OVS's userspace datapath does not do.

A veth leaves checksums to the hardware. That datapath passes its packets on
as they are, and guests drop them.
"""

import ctypes
import fcntl
import os
import socket
import struct

from channelsvc.agent.sites import namespaces

_SIOCETHTOOL, _ETHTOOL_STXCSUM = 0x8946, 0x17


def host_is_userspace() -> bool:
    """Tell whether OVS uses the userspace datapath, by that one's device."""
    return namespaces.host_has("ovs-netdev")


def offload(namespace: str, device: str, on: bool) -> None:
    """Do as ``ethtool -K DEVICE tx on|off`` does."""
    with namespaces.entered(namespace):
        sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    request = (ctypes.c_uint32 * 2)(_ETHTOOL_STXCSUM, on)
    address = ctypes.addressof(request)
    ifreq = struct.pack("16sP16x", os.fsencode(device), address)
    with sock:
        fcntl.ioctl(sock, _SIOCETHTOOL, ifreq)
