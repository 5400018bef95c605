"""Sends the conductors the usage files of the relay and the bridge.

The conductors work out what is new, so the agent stores nothing: after a
restart it sends every file again.
"""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import dataclasses
import datetime
import logging
import os
import stat
import threading
import time
from typing import NamedTuple

from oslo_config import cfg

from channelsvc.background import Clock, Task, TryAgain, first_line
from channelsvc.bridge import protocol
from channelsvc.host import codec, framing, meter, pid_lock
from channelsvc.model.wire import usage
from channelsvc.relay.api import messages
from channelsvc.rpc import conductor as rpc

LOG = logging.getLogger(__name__)

#: A running process closes its file at midnight. One that is still open this
#: many seconds after its last write was left by a crash, or by a process whose
#: disk refuses writes and which may yet write it again.
ABANDONED_AFTER = 2 * 24 * 3600

_MAX_BYTES = 64 * 2**20


class _Entry(NamedTuple):
    """The fields of ``usage.UsageEntry``, at a tenth of its size."""

    channel_id: str
    project_id: str
    network_id: str
    connections: int
    bytes_from_guests: int
    bytes_to_guests: int


@dataclasses.dataclass
class _Progress:
    """How much of one file the conductors have."""

    #: The file's inode and time when they last had all of it.
    version: tuple[int, int] | None = None
    sent: set[_Entry] = dataclasses.field(default_factory=set)
    unreadable: bool = False


@dataclasses.dataclass(eq=False, repr=False)
class UsageSender:
    """Sends what has changed in each interval, and deletes closed files."""

    _conf: cfg.ConfigOpts
    _conductor: rpc.ConductorClient
    _interval: Callable[[], float] = lambda: 0
    _clock: Clock = time.time

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._files: dict[str, _Progress] = {}
        self._failing_since: float | None = None
        #: How many files were left unsent because they are damaged.
        self.unreadable = 0
        self.task = Task("Reporting usage", self._step)

    @property
    def delay(self) -> float:
        """Seconds for which usage has been waiting since a failure."""
        since = self._failing_since
        return 0 if since is None else max(0, self._clock() - since)

    def send(self) -> None:
        """Send all that is new. If nothing is, no call is made.

        :raises OSError: or ``rpc.Unavailable``. The rest is sent next time.
        """
        with self._lock:
            files, failure = {}, None
            for owner in messages.DIRECTORY, protocol.DIRECTORY:
                try:
                    for directory, name in self._list(owner):
                        progress = self._files.setdefault(name, _Progress())
                        files[name] = progress
                        try:
                            self._send_file(directory, name, progress)
                        except OSError as error:  # The next need not wait.
                            failure = error
                except OSError as error:  # The other's files need not wait.
                    failure = error
            self.unreadable = sum(each.unreadable for each in files.values())
            self._files = files
            if failure:
                raise failure

    def _step(self) -> None:
        try:
            self.send()
        except (OSError, rpc.Unavailable) as error:
            self._failing_since = self._failing_since or self._clock()
            # Nothing is lost by waiting, and a fleet must not pile in.
            raise TryAgain(error, self._interval()) from None
        self._failing_since = None
        self.task.trigger(self._interval())

    def _list(self, owner: str) -> Iterator[tuple[int, str]]:
        """Yield each file's directory and name.

        A less trusted user owns them, so no link is followed.
        """
        path = os.path.join(self._conf.state_path, owner, meter.DIRECTORY)
        try:
            directory = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            return
        try:
            for name in sorted(os.listdir(directory)):
                if name.endswith(meter.SUFFIX):
                    yield directory, name
        finally:
            os.close(directory)

    def _send_file(
        self, directory: int, name: str, progress: _Progress
    ) -> None:
        try:
            status = os.stat(name, dir_fd=directory, follow_symlinks=False)
            version = status.st_ino, status.st_mtime_ns
            abandoned = self._clock() - status.st_mtime > ABANDONED_AFTER
            if version == progress.version and (
                progress.unreadable or not abandoned
            ):
                return
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("it is not a regular file")
            file = _read(directory, name)
            finished = file.closed or abandoned
            entries = _entries(file)
            # At the end all go again, in case the database was restored.
            news = list(entries if finished else entries - progress.sent)
            # None of a damaged file is sent. Reports are too large to keep
            # meanwhile, so each is made once to check it and once to send it.
            for _ in self._reports(file, news):
                pass
        except FileNotFoundError:  # Another sender has finished with it.
            return
        except ValueError as error:
            if not progress.unreadable:
                LOG.error(
                    "Cannot read usage file %r: %s", name, first_line(error)
                )
            progress.version, progress.unreadable = version, True
            return
        for part, report in self._reports(file, news):
            self._conductor.report_usage(report)
            progress.sent.update(part)
        progress.version, progress.unreadable = version, False
        progress.sent = entries
        if finished:
            for each in name, f"{file.id}.new":
                # One that stays on a read-only disk is merely sent again.
                with contextlib.suppress(OSError):
                    os.unlink(each, dir_fd=directory)

    def _reports(
        self, file: meter.UsageFile, entries: list[_Entry]
    ) -> Iterator[tuple[Sequence[_Entry], usage.UsageReport]]:
        """Yield the entries in parts, each with its report."""
        parts = framing.chunks(entries, usage.MAX_ENTRIES)
        if file.closed and not parts:
            raise ValueError("it has no entries")
        for part in parts:
            report = usage.UsageReport(
                host=self._conf.host,
                file_id=file.id,
                date=datetime.date.fromisoformat(file.date),
                entries=[usage.UsageEntry(**each._asdict()) for each in part],
                # Only its writer can promise that it will not grow again.
                final=file.closed and part is parts[-1],
            )
            yield part, report


def running_writers(state_path: str) -> list[str]:
    """Return which of the relay and the bridge may yet add usage."""
    return [
        name
        for name, pid_file in (
            (messages.DIRECTORY, messages.PID_FILE),
            (protocol.DIRECTORY, protocol.PID_FILE),
        )
        if pid_lock.is_held(os.path.join(state_path, name, pid_file))
    ]


def _entries(file: meter.UsageFile) -> set[_Entry]:
    """Return a file's tallies, with one copy of each id among them."""
    ids: dict[str, str] = {}
    return {
        _Entry(
            ids.setdefault(each.channel_id, each.channel_id),
            ids.setdefault(each.project_id, each.project_id),
            ids.setdefault(each.network_id, each.network_id),
            each.connections,
            each.bytes_from_guests,
            each.bytes_to_guests,
        )
        for each in file.tallies
    }


def _read(directory: int, name: str) -> meter.UsageFile:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(name, flags, dir_fd=directory), "rb") as stream:
        size = min(os.fstat(stream.fileno()).st_size, _MAX_BYTES)
        return codec.decode(stream.read(size), [meter.UsageFile])
