"""Finds the servers on this host, and creates and removes their links."""

from collections.abc import Callable
import os

from oslo_config import cfg

from channelsvc.agent.guest_rpc import hypervisor
from channelsvc.agent.guest_rpc.socket_dirs import SocketDirectories
from channelsvc.agent.status import Outcome
from channelsvc.bridge import protocol
from channelsvc.model.intent import rpc


class LocalServers:
    """``on_change`` is called, from any thread, when libvirt has changes."""

    def __init__(
        self, conf: cfg.ConfigOpts, on_change: Callable[[], None]
    ) -> None:
        self._socket_dirs = SocketDirectories(conf.guests.directory)
        self._in_directories: frozenset[str] = frozenset()
        self._in_libvirt: frozenset[str] | None = frozenset()
        self._hypervisor = hypervisor.find(conf.guests.libvirt_uri, on_change)
        if self._hypervisor is not None:
            self._hypervisor.start()

    def stop(self) -> None:
        if self._hypervisor is not None:
            self._hypervisor.stop()

    def scan(self) -> frozenset[str]:
        """Return the ids of all the servers that are on this host now."""
        self._in_directories = self._socket_dirs.servers()
        if self._hypervisor is not None:
            self._in_libvirt = self._hypervisor.servers
        return self._in_directories | (self._in_libvirt or frozenset())

    def has(self, guest: protocol.Guest) -> bool:
        """Tell whether a guest is to be served from this host."""
        if guest.link == "network":
            return True
        # A link that works must not be dropped because libvirt is down.
        if guest.link == "virtio_serial" and self._in_libvirt is None:
            return True
        return (
            guest.instance_id in self._in_directories
            or guest.instance_id in (self._in_libvirt or ())
        )

    def needs_link(self, guest: protocol.Guest, attached: bool) -> bool:
        if guest.link in ("unix", "pipe"):
            return not (attached and self._socket_dirs.has_link(guest))
        return guest.link == "virtio_serial" and not attached

    def make_link(self, guest: protocol.Guest) -> int | Outcome:
        """Return a descriptor that the caller owns, or why there is none."""
        if guest.link == "virtio_serial":
            return self._connect(guest)
        if guest.instance_id not in self._in_directories:
            return Outcome(
                "failed",
                "the server has no directory on its host for a socket or a "
                "pipe; bind a VM with the link virtio_serial",
            )
        try:
            return self._socket_dirs.make(guest)
        except OSError as error:
            return Outcome(
                "failed",
                f"cannot make the server's {guest.link} link: "
                f"{os.strerror(error.errno or 0)}",
            )

    def remove_link(self, guest: protocol.Guest) -> None:
        if guest.link in ("unix", "pipe"):
            self._socket_dirs.remove(guest)
        elif guest.link == "virtio_serial" and self._hypervisor is not None:
            self._hypervisor.release(_port(guest))

    def _connect(self, guest: protocol.Guest) -> int | Outcome:
        if self._hypervisor is None or not (
            self._in_libvirt is None or guest.instance_id in self._in_libvirt
        ):
            return Outcome(
                "failed",
                "the server is not a libvirt domain that its host's agent "
                "can see; bind it with the link unix or pipe",
            )
        result = self._hypervisor.connect(_port(guest))
        return result if isinstance(result, Outcome) else result.detach()


def _port(guest: protocol.Guest) -> hypervisor.Port:
    name = rpc.link_name(guest.channel_id, "virtio_serial")
    return hypervisor.Port(guest.instance_id, name)
