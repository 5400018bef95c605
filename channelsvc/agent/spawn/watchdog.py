"""Notices a process of the data plane that hangs, and kills it.

Whoever started it then starts another: the agent's supervisor, or systemd.
"""

import collections
from collections.abc import Callable, Iterable
import contextlib
import dataclasses
import itertools
import logging
import os
import pathlib
import select
import signal
import socket
from typing import NamedTuple

from channelsvc.agent.spawn.processes import Process, runs
from channelsvc.background import Task
from channelsvc.host import stall, unix_socket
from channelsvc.host.paths import Directory

LOG = logging.getLogger(__name__)

#: How often this agent has killed each program, or one of its workers.
KILLS = collections.Counter(relay=0, haproxy=0, bridge=0)

# A time-out is this many ticks. Silence is reported a little before it ends.
_TICKS = 15
_SILENT_TICKS = 12
# A question can be lost, as when HAProxy reloads, so it is asked again.
_REPEAT_TICKS = 5
# One that answers is questioned only this often.
_ROUND_TICKS = 3
# Nearly every answer comes this soon, so its socket is not left open.
_PROMPT_MILLISECONDS = 20
# The key of the process that listens. Its workers go by their pids.
_FIRST = 0


class Question(NamedTuple):
    """What to send so that one process shows that it is alive."""

    data: bytes
    #: False for a worker that takes no new connection.
    serving: bool = True


class Target(NamedTuple):
    """A program, and how to question it."""

    #: Its control socket, in its directory.
    socket: str
    question: Question
    #: Matches its command line, in case its pid has been given to another.
    command: bytes
    #: Reads its answer, and returns the questions for its workers, by pid.
    workers: Callable[[bytes], dict[int, Question]] = lambda _: {}


@dataclasses.dataclass
class _Wait:
    question: Question
    sockets: list[socket.socket] = dataclasses.field(default_factory=list)
    ticks: int = 0
    progress: stall.Stall | None = None


class Watchdog:
    """Questions a program over its control socket, from a thread of its own.

    ``on_change`` is called when ``silent`` has changed.
    """

    def __init__(
        self,
        process: Process,
        target: Target,
        timeout: float,
        on_change: Callable[[], None],
    ) -> None:
        #: It is there, and has long not answered. An absent one is not silent.
        self.silent = False
        self._process = process
        self._target = target
        self._timeout = timeout
        self._on_change = on_change
        self._waits: dict[int, _Wait] = {}
        self._listener = 0
        self._round = itertools.cycle(range(_ROUND_TICKS))
        self._task = Task(
            f"Watching {process.name}", self._tick, timeout / _TICKS
        )

    def start(self) -> None:
        self._task.start()

    def stop(self) -> None:
        if self._task.stop():
            self._forget(list(self._waits))

    def listener(self) -> int | None:
        """Return the pid of the program, if it holds its control socket."""
        with contextlib.suppress(OSError), self._connect() as sock:
            pid = unix_socket.peer_credentials(sock)[0]
            return pid if self._is_program(pid) else None
        return None

    def _tick(self) -> None:
        if next(self._round) == 0 and _FIRST not in self._waits:
            self._waits[_FIRST] = _Wait(self._target.question)
        for key in list(self._waits):
            if key in self._waits:
                self._follow(key, self._waits[key])
        silent = any(
            each.question.serving and each.ticks >= _SILENT_TICKS
            for each in self._waits.values()
        )
        if silent != self.silent:
            self.silent = silent
            if silent:
                LOG.warning("The %s process is silent", self._process.name)
            self._on_change()

    def _follow(self, key: int, wait: _Wait) -> None:
        answer = _answer(wait.sockets)
        again = wait.ticks % _REPEAT_TICKS == 0 or not wait.sockets
        if answer is None and again:
            self._ask(wait)
            answer = _answer(wait.sockets)
        if answer is not None:
            self._forget([key])
            if key == _FIRST:
                workers = self._target.workers(answer)
                self._forget(self._waits.keys() - workers.keys())
                for pid, question in workers.items():
                    self._waits.setdefault(pid, _Wait(question))
                    self._waits[pid].question = question
            return
        pid = key or self._listener or self._process.pid or 0
        if not (wait.sockets or (key == _FIRST and pid)):
            self._forget([key])  # It is absent, which others notice.
            return
        if wait.progress is None or wait.progress.pid != pid:
            wait.progress, wait.ticks = stall.Stall(pid, self._timeout), 0
        wait.ticks += 1
        if wait.progress.is_hung(self._timeout / _TICKS) and self._kill(
            key, wait.progress
        ):
            self._forget([key])

    def _connect(self) -> socket.socket:
        directory = Directory(str(self._process.directory))
        with contextlib.closing(directory):
            return directory.connect(self._target.socket, 0)

    def _ask(self, wait: _Wait) -> None:
        try:
            sock = self._connect()
        except BlockingIOError:
            return  # Its backlog is full, so it is still the same process.
        except OSError:
            self._listener = 0
            return
        self._listener = unix_socket.peer_credentials(sock)[0]
        wait.sockets.append(sock)
        if len(wait.sockets) > _TICKS:
            wait.sockets.pop(1).close()
        with contextlib.suppress(OSError):
            sock.sendall(wait.question.data)
            sock.shutdown(socket.SHUT_WR)
            poller = select.poll()
            poller.register(sock, select.POLLIN)
            poller.poll(_PROMPT_MILLISECONDS)

    def _forget(self, keys: Iterable[int]) -> None:
        for key in keys:
            for sock in self._waits.pop(key).sockets:
                sock.close()

    def _is_program(self, pid: int) -> bool:
        # A standalone's bridge is a part of this process.
        return pid not in (0, os.getpid()) and runs(pid, self._target.command)

    def _kill(self, key: int, hung: stall.Stall) -> bool:
        """Kill a process and its children, unless it is out of our reach."""
        pid, now = hung.pid, stall.activity(hung.pid)
        if not (now and hung.first and now.started == hung.first.started):
            return False
        # The kernel names the listener, but a worker's pid is only its word.
        if not self._is_program(pid) or (key and now.parent != self._listener):
            return False
        try:
            for each in (pid, *_children(pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(each, signal.SIGKILL)
        except PermissionError:
            return False
        KILLS[self._process.name] += 1
        LOG.error("Killed the hung %s process %d", self._process.name, pid)
        return True


def _answer(sockets: list[socket.socket]) -> bytes | None:
    """Return any answer that has come. Hanging up is one too."""
    for sock in sockets:
        try:
            return sock.recv(65536)
        except BlockingIOError:
            continue
        except OSError:
            return b""
    return None


def _children(parent: int) -> list[int]:
    names = (each.name for each in pathlib.Path("/proc").iterdir())
    return [
        pid
        for pid in map(int, filter(str.isdigit, names))
        if (found := stall.activity(pid)) and found.parent == parent
    ]
