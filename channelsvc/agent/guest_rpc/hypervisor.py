"""Follows libvirt's domains, and connects to their virtio-serial ports."""

from collections.abc import Callable
import importlib.util
import logging
import os
import socket
import threading
from typing import NamedTuple

from channelsvc.agent.guest_rpc import outcomes
from channelsvc.agent.status import SERVING, Outcome
from channelsvc.background import Task, TryAgain

LOG = logging.getLogger(__name__)

_PERIOD = 1.0
_CONNECT_TIMEOUT = 2.0

_NO_CONTROLLER = Outcome(
    "failed",
    "the server has no virtio-serial controller, and one cannot be added "
    "while it runs; set hw_qemu_guest_agent=yes on its image and rebuild it",
)
_REFUSED = Outcome(
    "waiting",
    "the hypervisor has not added the server's virtio-serial port; the "
    "operator should read the agent's log",
)


class Port(NamedTuple):
    server_id: str
    name: str


def find(uri: str, on_change: Callable[[], None]) -> "Hypervisor | None":
    """Return this host's hypervisor, not yet started, if it can have one."""
    if not uri:
        return None
    if importlib.util.find_spec("libvirt") is None:
        LOG.warning(
            "No virtio-serial links on this host: install channelsvc[libvirt]"
            ", or set [guests] libvirt_uri empty"
        )
        return None
    return Hypervisor(uri, on_change)


def connect_socket(path: str) -> socket.socket:
    """Connect to a port's socket, and never through a symbolic link.

    QEMU can write in that directory, and must not be able to point the agent
    at a socket that only root may open.
    """
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(_CONNECT_TIMEOUT)
            sock.connect(f"/proc/self/fd/{descriptor}")
            return sock.dup()
    finally:
        os.close(descriptor)


class Hypervisor:
    """Talks to libvirt in a thread, since one stuck domain can stall it."""

    def __init__(self, uri: str, on_change: Callable[[], None]) -> None:
        from channelsvc.agent.guest_rpc import domains

        self._domains = domains.Domains(uri)
        self._no_controller = domains.NoController
        self._on_change = on_change
        #: The domains as last seen; None until libvirt has answered.
        self.servers: frozenset[str] | None = None
        self._lock = threading.Lock()
        #: The ports that need a connection, and why each has none yet.
        self._wanted: dict[Port, Outcome] = {}
        self._connected: dict[Port, socket.socket] = {}
        #: The ports to unplug, and whether a failure to has been logged.
        self._released: dict[Port, bool] = {}
        self._task = Task("Following libvirt", self._sync, _PERIOD)

    def start(self) -> None:
        self._task.start()

    def stop(self) -> None:
        """Leave every port plugged."""
        self._task.stop()
        self._domains.close()
        with self._lock:
            while self._connected:
                self._connected.popitem()[1].close()

    def connect(self, port: Port) -> socket.socket | Outcome:
        """Return a connection to a port, or why to ask again later."""
        with self._lock:
            if port in self._connected:
                return self._connected.pop(port)
            if port not in self._wanted:
                self._released.pop(port, None)
                self._wanted[port] = outcomes.STARTING
                self._task.trigger()
            return self._wanted[port]

    def release(self, port: Port) -> None:
        """Unplug a port, trying until it is wanted or its domain is gone."""
        with self._lock:
            self._wanted.pop(port, None)
            if port in self._connected:
                self._connected.pop(port).close()
            self._released.setdefault(port, False)
        self._task.trigger()

    def _sync(self) -> None:
        try:
            servers = self._domains.list()
        except OSError as error:
            for port in list(self._wanted):
                self._record(port, _REFUSED)
            raise TryAgain(error) from None
        if servers != self.servers:
            self.servers = servers
            self._on_change()
        for port, logged in self._released.copy().items():
            try:
                if port.server_id in servers:
                    self._domains.unplug(*port)
                self._released.pop(port, None)
            except OSError as error:
                if not logged:
                    LOG.warning("Cannot unplug %s yet: %s", port, error)
                with self._lock:
                    if port in self._released:
                        self._released[port] = True
        for port, before in list(self._wanted.items()):
            self._record(port, self._plug(port, quietly=before == _REFUSED))

    def _plug(self, port: Port, quietly: bool) -> socket.socket | Outcome:
        try:
            path = self._domains.plug(*port)
            if path is None:
                return SERVING  # Its casts wait until it is started.
            return connect_socket(path)
        except self._no_controller:
            return _NO_CONTROLLER
        except OSError as error:
            if not quietly:
                LOG.warning("Cannot plug %s: %s", port, error)
            return _REFUSED

    def _record(self, port: Port, result: socket.socket | Outcome) -> None:
        with self._lock:
            if self._wanted.get(port, result) == result:
                if isinstance(result, socket.socket):
                    result.close()  # It was released meanwhile.
                return
            if isinstance(result, socket.socket):
                del self._wanted[port]
                self._connected[port] = result
            else:
                self._wanted[port] = result
        self._on_change()
