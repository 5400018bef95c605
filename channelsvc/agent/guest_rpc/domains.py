"""Plugs virtio-serial ports into domains. It needs the libvirt extra."""

import contextlib
from typing import Any
from xml.etree import ElementTree

import libvirt


class NoController(Exception):
    """A port can be hot-plugged, but its controller cannot."""


class Domains:
    """A connection to libvirt, made when needed. Errors are ``OSError``."""

    def __init__(self, uri: str) -> None:
        # Or the library prints each error as well as raising it.
        libvirt.registerErrorHandler(lambda *_: None, None)
        self._uri = uri
        self._connection: Any = None

    def list(self) -> frozenset[str]:
        """Return the id of each domain, running or not.

        Nova gives a domain the id of its instance.
        """
        try:
            if self._connection is None:
                self._connection = libvirt.open(self._uri)
            domains = self._connection.listAllDomains()
            return frozenset(each.UUIDString() for each in domains)
        except libvirt.libvirtError as error:
            self.close()
            raise OSError(str(error)) from None

    def plug(self, server_id: str, name: str) -> str | None:
        """Return the path of a port's socket, or None if the domain is off.

        Only the running domain is changed. Nova defines it anew at a hard
        reboot, and the port is then plugged again.
        """
        try:
            domain = self._connection.lookupByUUIDString(server_id)
            if not domain.isActive():
                return None
            devices = _devices(domain)
            # A second attempt would fail, and break the working socket.
            if _channel(devices, name) is None:
                if devices.find("controller[@type='virtio-serial']") is None:
                    raise NoController
                domain.attachDeviceFlags(
                    _new_channel(name), libvirt.VIR_DOMAIN_AFFECT_LIVE
                )
                devices = _devices(domain)
        except libvirt.libvirtError as error:
            raise OSError(str(error)) from None
        channel = _channel(devices, name)
        source = None if channel is None else channel.find("source[@path]")
        if source is None:
            raise OSError(f"port {name} has no socket")
        return source.attrib["path"]

    def port_names(self, server_id: str) -> set[str]:
        """Return the names of a domain's ports, whoever plugged them."""
        try:
            domain = self._connection.lookupByUUIDString(server_id)
            return {
                target.get("name", "")
                for devices in _versions(domain).values()
                for target in devices.iterfind("channel/target")
            }
        except libvirt.libvirtError as error:
            raise OSError(str(error)) from None

    def unplug(self, server_id: str, name: str) -> None:
        """Remove a port from a domain's definition, and from the running one.

        Nova's live migration defines the domain from its running XML, and the
        port would come back at the next start.
        """
        try:
            domain = self._connection.lookupByUUIDString(server_id)
            for affect, devices in _versions(domain).items():
                if (channel := _channel(devices, name)) is not None:
                    xml = ElementTree.tostring(channel, encoding="unicode")
                    domain.detachDeviceFlags(xml, affect)
        except libvirt.libvirtError as error:
            raise OSError(str(error)) from None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with contextlib.suppress(libvirt.libvirtError):
                connection.close()


def _versions(domain: Any) -> dict[int, ElementTree.Element]:
    """Return the defined and the running devices, by libvirt's flag."""
    versions = {}
    if domain.isPersistent():
        defined = _devices(domain, libvirt.VIR_DOMAIN_XML_INACTIVE)
        versions[libvirt.VIR_DOMAIN_AFFECT_CONFIG] = defined
    if domain.isActive():
        versions[libvirt.VIR_DOMAIN_AFFECT_LIVE] = _devices(domain)
    return versions


def _devices(domain: Any, flags: int = 0) -> ElementTree.Element:
    devices = ElementTree.fromstring(domain.XMLDesc(flags)).find("devices")
    return ElementTree.Element("devices") if devices is None else devices


def _channel(
    devices: ElementTree.Element, name: str
) -> ElementTree.Element | None:
    for channel in devices.iterfind("channel"):
        if any(each.get("name") == name for each in channel.iter("target")):
            return channel
    return None


def _new_channel(name: str) -> str:
    # With no path, libvirt picks one that QEMU may use on every host.
    channel = ElementTree.Element("channel", type="unix")
    ElementTree.SubElement(channel, "source", mode="bind")
    ElementTree.SubElement(channel, "target", type="virtio", name=name)
    return ElementTree.tostring(channel, encoding="unicode")
