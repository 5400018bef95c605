"""Usage files: where the relay and the bridge record the traffic they carry.

A file holds what one process has carried on one day in UTC, and has a random
id that is never used again. Its counts only grow, so a reader may pass them on
any number of times, in any order. A process that takes over from another, or
follows a crash, starts a file of its own.
"""

from collections.abc import Callable, Iterable
import contextlib
import dataclasses
import logging
import os
import threading
import time

from channelsvc.host import codec, privileges
from channelsvc.host.paths import Directory

LOG = logging.getLogger(__name__)

#: Under the directory of the relay, and that of the bridge.
DIRECTORY = "usage"
SUFFIX = ".json"
#: Seconds between writes, and so the most traffic that a crash loses.
INTERVAL = 2.0

# A process cannot exit while a thread waits for the disk, so little is gained
# by giving up sooner.
_CLOSE_SECONDS = 60.0


@dataclasses.dataclass(slots=True)
class Tally:
    """One project's traffic on one channel."""

    channel_id: str
    #: Empty if the plan names no project. The network's owner then pays.
    project_id: str
    #: The network, or the server that has none. Empty if there is a project.
    network_id: str = ""
    connections: int = 0
    bytes_from_guests: int = 0
    bytes_to_guests: int = 0

    @classmethod
    def of(
        cls, channel_id: str, project_id: str | None, network_id: str
    ) -> "Tally":
        if project_id:
            return cls(channel_id, project_id)
        return cls(channel_id, "", network_id)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.channel_id, self.project_id, self.network_id


def take(tallies: Iterable[Tally]) -> tuple[Tally, ...]:
    """Return the sums, by key, of those that counted anything; zero them."""
    taken: dict[tuple[str, str, str], Tally] = {}
    for each in tallies:
        if each.connections or each.bytes_from_guests or each.bytes_to_guests:
            key = each.key
            total = taken.get(key) or taken.setdefault(key, Tally(*key))
            total.connections += each.connections
            total.bytes_from_guests += each.bytes_from_guests
            total.bytes_to_guests += each.bytes_to_guests
            each.connections = 0
            each.bytes_from_guests = each.bytes_to_guests = 0
    return tuple(taken.values())


@codec.message("UsageFile")
class UsageFile:
    """A file's content. The reader may be of another release."""

    id: str
    #: As YYYY-MM-DD.
    date: str
    tallies: tuple[Tally, ...]
    #: It will not be written again.
    closed: bool = False


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


class Meter:
    """Adds traffic up, and writes it from a thread, since a disk can stall.

    What cannot be written stays in memory, and is tried again.
    """

    def __init__(
        self,
        home: Directory,
        user: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """:param user: whom this process is about to become."""
        self._path = home / DIRECTORY
        self._name = os.path.join(home.path, DIRECTORY)
        self._clock = clock
        self._id = self._date = ""
        self._totals: dict[tuple[str, str, str], Tally] = {}
        self._lock = threading.Lock()
        self._unwritten: dict[str, UsageFile] = {}
        self._writer: threading.Thread | None = None
        self._failing = False
        owner = privileges.account(user) if user else None
        # The first write reports a failure, which must not stop the traffic.
        with contextlib.suppress(OSError):
            directory = self._open_directory()
            try:
                if owner:
                    os.fchown(directory, *owner)
            finally:
                os.close(directory)

    def add(self, tallies: Iterable[Tally]) -> None:
        """Count new traffic. Call it every ``INTERVAL``, even with none."""
        if (today := day_of(self._clock())) != self._date:
            self._close_file()
            self._date = today
        changed = False
        for each in tallies:
            changed = True
            before = self._totals.get(each.key) or Tally(*each.key)
            # A new object, since the writer may be reading the old one.
            self._totals[each.key] = Tally(
                *before.key,
                before.connections + each.connections,
                before.bytes_from_guests + each.bytes_from_guests,
                before.bytes_to_guests + each.bytes_to_guests,
            )
        if changed:
            self._queue(closed=False)
        self._start_writer()

    def close(self) -> None:
        """Write everything, unless the disk refuses or stalls for long."""
        self._close_file()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for _ in range(2):  # A writer that is just ending misses the last.
            self._start_writer()
            if self._writer:
                self._writer.join(deadline - time.monotonic())
        if self._unwritten:
            LOG.error("Stopping with usage unwritten in %s", self._name)

    def _close_file(self) -> None:
        if self._totals:
            self._queue(closed=True)
        self._id, self._totals = "", {}

    def _queue(self, closed: bool) -> None:
        self._id = self._id or os.urandom(16).hex()
        tallies = tuple(self._totals.values())
        with self._lock:
            self._unwritten[self._id] = UsageFile(
                self._id, self._date, tallies, closed
            )

    def _start_writer(self) -> None:
        if self._unwritten and not (self._writer and self._writer.is_alive()):
            writer = threading.Thread(target=self._write_all, daemon=True)
            with contextlib.suppress(RuntimeError):  # No thread can start.
                writer.start()
                self._writer = writer

    def _write_all(self) -> None:
        with self._lock:
            files = list(self._unwritten.values())
        try:
            for file in files:
                self._write(file)
                with self._lock:
                    if self._unwritten[file.id] is file:
                        del self._unwritten[file.id]
        except OSError as error:
            if not self._failing:
                LOG.error(
                    "Keeping usage in memory, as %s cannot be written: %s",
                    self._name,
                    error.strerror,
                )
            self._failing = True
        else:
            if self._failing:
                LOG.info("Usage is written to %s again", self._name)
            self._failing = False

    def _write(self, file: UsageFile) -> None:
        """Replace a file, so that even a power cut leaves a whole one."""
        draft = f"{file.id}.new"
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        directory = self._open_directory()
        try:
            descriptor = os.open(draft, flags, 0o600, dir_fd=directory)
            with open(descriptor, "wb") as stream:
                stream.write(codec.encode(file))
                stream.flush()
                os.fsync(descriptor)
            os.rename(
                draft,
                file.id + SUFFIX,
                src_dir_fd=directory,
                dst_dir_fd=directory,
            )
            os.fsync(directory)
        finally:
            os.close(directory)

    def _open_directory(self) -> int:
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._path, 0o700)
        return os.open(self._path, os.O_DIRECTORY | os.O_NOFOLLOW)
