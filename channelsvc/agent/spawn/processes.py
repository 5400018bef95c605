"""Starts, finds and stops the processes that outlive the agent."""

from collections.abc import Iterator, Sequence
import contextlib
import errno
import logging
import os
import pathlib
import re
import select
import signal
import subprocess
import sys
from typing import BinaryIO

from channelsvc.agent import state_dir
from channelsvc.relay.api import messages
from channelsvc.relay.api.client import RelayClient

LOG = logging.getLogger(__name__)

_RECORD = ".process"
#: Matches the relay's command line.
RELAY_COMMAND = rb"channelsvc(-|\.cmd\.)relay"


def python(module: str, *arguments: str) -> list[str]:
    """Return the command line that runs one of our modules."""
    # -P: the working directory may be writable by an unprivileged process.
    return [sys.executable, "-P", "-m", module, *arguments]


class Process:
    """One named process of a ``state_path``, whoever started it.

    It is recorded in the agent's own directory, with its start time: neither
    a recycled pid nor a file that the process can write directs a signal.
    """

    def __init__(self, state_path: str, name: str) -> None:
        self.name = name
        self.directory = pathlib.Path(state_path, name)
        #: The process can replace it, so open it with ``state_dir.private``.
        self.log = self.directory / f"{name}.log"
        self._record = state_dir.directory(state_path) / f"{name}{_RECORD}"
        self._children: list[subprocess.Popen[bytes]] = []
        # What the record should hold, while the disk will not take it.
        self._unsaved = ""

    @property
    def pid(self) -> int | None:
        """Its process id, or None when it is not running."""
        for child in self._children:
            child.poll()  # Leaves no zombie.
        try:
            pid, started = (self._unsaved or self._record.read_text()).split()
            return int(pid) if _start_time(int(pid)) == started else None
        except (FileNotFoundError, ValueError):
            return None

    def spawn(self, command: Sequence[str], user: str | None = None) -> None:
        """Start it in its directory and in a session of its own.

        With ``user`` it starts as that user, with no capabilities. Programs
        in Python drop privileges themselves, once they have imported.
        """
        if user is not None:
            command = python("channelsvc.agent.confine", user, *command)
        self.directory.mkdir(parents=True, exist_ok=True)
        # The notification socket is the agent's, and OS_* may hold passwords.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("NOTIFY_SOCKET", "WATCHDOG_", "OS_"))
        }
        with self._open_log() as log:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=environment,
                start_new_session=True,
            )
        self._children = [x for x in self._children if x.poll() is None]
        self._children.append(child)
        self.adopt(child.pid)

    def adopt(self, pid: int) -> None:
        """Record ``pid`` as this process."""
        if not (started := _start_time(pid)):
            return
        # Of one length, so that it can overwrite the last on a full disk.
        record = f"{pid} {started}".ljust(79) + "\n"
        try:
            try:
                state_dir.replace(self._record, record.encode())
            except OSError:
                with open(self._record, "r+b") as file:
                    file.write(record.encode())
        except OSError as error:
            LOG.warning("Cannot record the %s process: %s", self.name, error)
            self._unsaved = record
        else:
            self._unsaved = ""

    def wait(
        self, timeout: float | None, interrupt: int | None = None
    ) -> bool:
        """Wait for its end, or for a descriptor; say whether it has ended."""
        with contextlib.suppress(ProcessLookupError), self._pidfd() as handle:
            poller = select.poll()
            poller.register(handle, select.POLLIN)
            if interrupt is not None:
                poller.register(interrupt, select.POLLIN)
            poller.poll(None if timeout is None else timeout * 1000)
        return self.pid is None

    def signal(self, number: int) -> None:
        """Send it a signal, if it is running."""
        with contextlib.suppress(ProcessLookupError), self._pidfd() as handle:
            signal.pidfd_send_signal(handle, number)

    def stop(self, grace: float = 10) -> bool:
        """End it and its workers; say whether it was running."""
        pid = self.pid
        if pid is not None:
            self.signal(signal.SIGTERM)
            if not self.wait(grace):
                self.signal(signal.SIGKILL)
                self.wait(grace)
            # A pid is not recycled while a group still bears its number.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        self._record.unlink(missing_ok=True)
        return pid is not None

    def last_log_line(self) -> str:
        """Return the last line of its log."""
        try:
            with open(self.log, "rb", opener=state_dir.private) as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - 500))
                tail = log.read().decode(errors="replace")
        except OSError:
            return ""
        return tail.strip().rpartition("\n")[2]

    def _open_log(self) -> BinaryIO:
        try:
            return open(self.log, "ab", opener=state_dir.private)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.ENOSPC, errno.EDQUOT):
                raise
            LOG.warning("The %s process gets no log: %s", self.name, error)
            return open(os.devnull, "ab")

    @contextlib.contextmanager
    def _pidfd(self) -> Iterator[int]:
        """Open a pidfd, which a recycled pid cannot redirect."""
        if (pid := self.pid) is None:
            raise ProcessLookupError
        with open(os.pidfd_open(pid), "rb", buffering=0) as handle:
            if self.pid != pid:
                raise ProcessLookupError
            yield handle.fileno()


def runs(pid: int, command: bytes) -> bool:
    """Tell whether a process's command line matches a pattern."""
    try:
        line = pathlib.Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False
    return bool(re.search(command, line))


def adopt_relay(state_path: str) -> bool:
    """Record the relay that answers, since an upgrade changes its pid."""
    try:
        with contextlib.closing(RelayClient(state_path, 10)) as client:
            pid = client.state().pid
    except OSError:
        return False
    # It may have named a pid of another PID namespace, or have lied.
    if not runs(pid, RELAY_COMMAND):
        return False
    Process(state_path, messages.DIRECTORY).adopt(pid)
    return True


def stop_spawned(state_path: str) -> list[str]:
    """End every process spawned for ``state_path``, and return their names.

    :raises OSError: while an agent runs there, since it would respawn them.
    """
    if not pathlib.Path(state_path, state_dir.DIRECTORY).is_dir():
        return []
    with state_dir.lock(state_path):
        return [x for x in recorded(state_path) if stop(state_path, x)]


def recorded(state_path: str) -> list[str]:
    """Return the names of the processes that were spawned or adopted."""
    directory = pathlib.Path(state_path, state_dir.DIRECTORY)
    return sorted(record.stem for record in directory.glob(f"*{_RECORD}"))


def stop(state_path: str, name: str) -> bool:
    """End a recorded process; say whether it was running."""
    process = Process(state_path, name)
    stopped = process.stop()
    if name == messages.DIRECTORY and adopt_relay(state_path):
        stopped |= process.stop()
    return stopped


def _start_time(pid: int) -> str | None:
    """Return the boot id and start time of a process, or None if it ended."""
    try:
        status = pathlib.Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = status.rpartition(b")")[2].decode().split()
    if fields[0] in "ZX":
        return None
    boot = pathlib.Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{boot.strip()}/{fields[19]}"
