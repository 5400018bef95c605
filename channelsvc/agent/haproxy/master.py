"""A client of HAProxy's master socket, which also reaches every worker."""

from collections.abc import Iterator
import contextlib
import dataclasses
import re
import socket
from typing import TextIO

from channelsvc.agent.spawn.watchdog import Question
from channelsvc.host import unix_socket
from channelsvc.host.paths import Directory

SOCKET = "master.sock"

_TIMEOUT = 10
# A question that reaches a worker as it starts or ends may get no answer.
_WORKER_TIMEOUT = 2
_PROCESS = re.compile(
    r"^(\d+)\s+(master|worker)\s+(\d+)(?: \[failed: (\d+)\])?", re.MULTILINE
)


class Unavailable(ConnectionError):
    """HAProxy is absent, or did not do as asked in time."""


@dataclasses.dataclass(frozen=True)
class Processes:
    """The master's children."""

    #: How often the master has reloaded, and whether the last try failed.
    reloads: int
    failed: bool
    #: None for a moment during a start.
    worker: int | None
    #: The workers that are finishing their connections, oldest first.
    old_workers: tuple[int, ...]
    #: Whether these ids mean the same processes here: not so from another
    #: PID namespace.
    local: bool


def worker_questions(answer: bytes) -> dict[int, Question]:
    """Return a question for each worker that ``show proc`` lists."""
    current, _, old = answer.decode(errors="replace").partition(
        "# old workers"
    )
    return {
        int(pid): Question(f"@!{pid} show version\n".encode(), serving)
        for listed, serving in ((current, True), (old, False))
        for pid, kind, _, _ in _PROCESS.findall(listed)
        if kind == "worker"
    }


class Master:
    """Runs each command on a connection of its own."""

    def __init__(self, directory: str) -> None:
        self._directory = directory

    def processes(self) -> Processes:
        answer, peer = self._exchange("show proc")
        current, _, old = answer.partition("# old workers")
        found = _PROCESS.findall(current)
        if not found:
            raise Unavailable("HAProxy's master did not list its workers")
        (pid, _, reloads, failures), *workers = found
        by_age = sorted(_PROCESS.findall(old), key=lambda row: -int(row[2]))
        return Processes(
            reloads=int(reloads),
            failed=bool(int(failures or 0)),
            worker=int(workers[0][0]) if workers else None,
            old_workers=tuple(int(row[0]) for row in by_age),
            local=peer == int(pid),
        )

    def ask(self, worker: int, command: str) -> str:
        """Return a worker's answer; an error or nothing if it has gone."""
        try:
            return self._exchange(f"@!{worker} {command}", _WORKER_TIMEOUT)[0]
        except Unavailable as error:
            if isinstance(error.__cause__, TimeoutError):
                return ""
            raise

    def lines(self, worker: int, command: str) -> Iterator[str]:
        """Yield the lines of an answer that may be too large to hold."""
        with self._send(f"@!{worker} {command}", _WORKER_TIMEOUT) as sent:
            yield from sent[0]

    def info(self, worker: int) -> dict[str, str]:
        """Return a worker's ``show info``; nothing if it has gone."""
        lines = self.ask(worker, "show info").splitlines()
        return dict(line.split(": ", 1) for line in lines if ": " in line)

    def reload(self) -> None:
        """Ask for a reload. Only ``processes`` tells how it went."""
        # Before 2.7 the master drops the connection instead of answering.
        with contextlib.suppress(Unavailable):
            self._exchange("reload")

    def _exchange(
        self, command: str, timeout: float = _TIMEOUT
    ) -> tuple[str, int]:
        """Return the answer, and the id of the process that listens."""
        with self._send(command, timeout) as (answer, peer):
            return answer.read(), peer

    @contextlib.contextmanager
    def _send(
        self, command: str, timeout: float
    ) -> Iterator[tuple[TextIO, int]]:
        try:
            with (
                contextlib.closing(Directory(self._directory)) as directory,
                directory.connect(SOCKET, timeout) as sock,
            ):
                peer, _, _ = unix_socket.peer_credentials(sock)
                sock.sendall(f"{command}\n".encode())
                sock.shutdown(socket.SHUT_WR)
                with sock.makefile(
                    encoding="utf-8", errors="replace", newline="\n"
                ) as answer:
                    yield answer, peer
        except OSError as error:
            raise Unavailable(
                f"no HAProxy answers in {self._directory}: {error}"
            ) from error
