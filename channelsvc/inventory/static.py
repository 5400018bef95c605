"""The static inventory: a file that people and scripts edit in place.

The first half of such a file is often valid YAML that merely lacks some
networks, and removing a network deletes its bindings for good. So a network
is not gone until the file is closed and has stayed without it for a while.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
import fcntl
import logging
import os
import signal
import threading
import time

from channelsvc import yamlfile
from channelsvc.inventory import static_file
from channelsvc.inventory.source import Reading
from channelsvc.model.base import Model
from channelsvc.model.observed.network import Network

LOG = logging.getLogger(__name__)

#: Seconds that a file must stay unchanged before it removes networks.
SETTLE = 1.0


class _Content(Model):
    networks: dict[str, Network]


class StaticInventory:
    def __init__(
        self, path: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """:raises yamlfile.FileError: if the file is bad to begin with."""
        self._path = path
        self._clock = clock
        self._lock = threading.Lock()
        self._settles_at: float | None = None
        self._opened_at: float | None = None
        self._networks: dict[str, Network] = {}
        self._file = yamlfile.WatchedFile(path, self._load)
        self._networks = self._file.current().networks

    def current(self) -> tuple[Mapping[str, Network], bool]:
        """Return the last good networks, and whether all others are gone.

        The mapping is the same object until the file changes, and each network
        until it changes.
        """
        with self._lock:
            now = self._clock()
            if not _has_writer(self._path):
                self._opened_at = None
            elif self._opened_at is None:
                self._opened_at = now
            # A program may keep the file open for good, so do not wait long.
            if self._opened_at is None or now - self._opened_at >= SETTLE:
                self._networks = self._file.current().networks
            return self._networks, (
                self._opened_at is None
                and self._settles_at is not None
                and now >= self._settles_at
            )

    def read(
        self, network_ids: Sequence[str], previous: Mapping[str, Network]
    ) -> Reading:
        networks, settled = self.current()
        found = [networks[key] for key in network_ids if key in networks]
        lacking = [key for key in network_ids if key not in networks]
        if settled:
            return Reading(found, gone=lacking)
        return Reading(found, absent=lacking)

    def networks_of(self, server_id: str) -> set[str]:
        return {
            network.id
            for network in self.current()[0].values()
            if any(port.instance_id == server_id for port in network.ports)
        }

    def networks_of_port(self, port_id: str) -> set[str]:
        return {
            network.id
            for network in self.current()[0].values()
            if any(port.id == port_id for port in network.ports)
        }

    def servers_of(self, project_id: str) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for network in self.current()[0].values():
            for port in network.ports:
                if port.instance_id and port.project_id == project_id:
                    metadata = found.setdefault(port.instance_id, {})
                    metadata |= port.instance_metadata
        return found

    def deleted_servers(
        self, server_ids: Collection[str], once_listed: Collection[str]
    ) -> set[str]:
        # A server that never had a port cannot be told from a deleted one.
        networks, settled = self.current()
        if not settled:
            return set()
        listed = {x.instance_id for n in networks.values() for x in n.ports}
        return set(server_ids).intersection(once_listed).difference(listed)

    def _load(self, path: str) -> _Content:
        self._settles_at = None
        networks = static_file.load(path)
        for key, before in self._networks.items():
            if networks.get(key) == before:
                networks[key] = before
        LOG.info("Read %d networks from %s", len(networks), path)
        self._settles_at = self._clock() + SETTLE
        return _Content(networks=networks)


def _has_writer(path: str) -> bool:
    """Linux refuses a read lease while anyone has the file open to write.

    Only the file's owner or root may ask; others get False.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        # A writer that comes just now would send SIGIO, which is fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False
