"""A background process that one program may start and another may stop."""

from collections.abc import Callable, Mapping, Sequence
import contextlib
import dataclasses
import os
import pathlib
import signal
import socket
import subprocess

from channelsvc.sandbox import waiting

PATIENCE = 300
"""Seconds that a server may take to start on a busy machine."""


class DaemonError(Exception):
    """A command failed, or a server ended while it was awaited."""


def listening(host: str, port: int) -> bool:
    """Tell whether a TCP connection to this address is accepted."""
    try:
        socket.create_connection((host, port), timeout=2).close()
    except OSError:
        return False
    return True


def start_time(pid: int) -> str | None:
    """Return when a live process began, which tells a recycled pid apart."""
    try:
        stat = pathlib.Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return None
    fields = stat.rpartition(")")[2].split()
    return None if fields[0] == "Z" else fields[19]


@dataclasses.dataclass
class Daemon:
    """A command in a session of its own, with a log and a pid file."""

    name: str
    command: Sequence[str | pathlib.Path]
    directory: pathlib.Path
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    ready: Callable[[], bool] = lambda: True

    @property
    def log(self) -> pathlib.Path:
        return self.directory / f"{self.name}.log"

    @property
    def _pid_file(self) -> pathlib.Path:
        return self.directory / f"{self.name}.pid"

    @property
    def pid(self) -> int | None:
        """The process id, or None when it is not running."""
        try:
            pid, began = self._pid_file.read_text().split()
        except FileNotFoundError:
            return None
        return int(pid) if start_time(int(pid)) == began else None

    def launch(self) -> None:
        """Start the process, unless it runs, without waiting for it."""
        if self.pid:
            return
        self.directory.mkdir(parents=True, exist_ok=True)
        command = [str(word) for word in self.command]
        appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        pid = os.posix_spawnp(
            command[0],
            command,
            {**os.environ, **self.environment},
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, self.log, appending, 0o644),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsid=True,
        )
        self._follow(pid)

    def _follow(self, pid: int) -> None:
        self._pid_file.write_text(f"{pid} {start_time(pid)}\n")

    def wait(self) -> None:
        """Wait until it is ready; fail at once, with its log, if it ends."""

        def alive_and_ready() -> bool:
            if not self.pid:
                raise DaemonError(f"{self.name} ended:\n{self.log_tail()}")
            return self.ready()

        waiting.until(alive_and_ready, f"{self.name} to start", PATIENCE)

    def start(self) -> None:
        self.launch()
        self.wait()

    def stop(self, grace: float = 20) -> None:
        """Ask it to end, and kill its process group if it lingers."""
        pid = self.pid
        if not pid:
            return
        os.kill(pid, signal.SIGTERM)
        with contextlib.suppress(TimeoutError):
            waiting.until(lambda: not self.pid, f"{self.name} to end", grace)
        self._end_group(pid)

    def kill(self) -> None:
        """End it as a crash would."""
        if pid := self.pid:
            self._end_group(pid)

    def log_tail(self, lines: int = 40) -> str:
        text = self.log.read_text(errors="replace")
        return "\n".join(text.splitlines()[-lines:])

    def _end_group(self, pid: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        waiting.until(lambda: not self.pid, f"{self.name} to die", 60)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)


def run(*command: str | pathlib.Path, stdin: str = "") -> str:
    """Run a command to its end and return its output; errors carry it too."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, check=False
    )
    if done.returncode:
        words = " ".join(map(str, command))
        raise DaemonError(
            f"{words} exited with {done.returncode}:\n"
            f"{done.stdout[-2000:]}{done.stderr[-4000:]}"
        )
    return done.stdout


def succeeds(*command: str | pathlib.Path) -> bool:
    done = subprocess.run(command, capture_output=True, check=False)
    return done.returncode == 0
