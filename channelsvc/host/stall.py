"""Telling a process that hangs from one that is only slow."""

import os
import re
from typing import NamedTuple

from channelsvc.host import paths

#: One that uses this much CPU time without answering is in an endless loop.
CPU_SECONDS = 20
#: One that is silent for this many times its time-out is hung in any case.
LONGEST = 8


class Activity(NamedTuple):
    """What the kernel says of a process."""

    state: str
    parent: int
    started: int
    cpu_seconds: float
    #: How often its first thread has left a CPU.
    switches: int


def activity(pid: int) -> Activity | None:
    """Return None for a process that has ended, or is hidden from us."""
    try:
        stat = paths.read(f"/proc/{pid}/stat")
        status = paths.read(f"/proc/{pid}/status")
    except OSError:
        return None
    fields = stat.rpartition(b")")[2].decode().split()
    if fields[0] in "ZX":
        return None
    return Activity(
        fields[0],
        int(fields[1]),
        int(fields[19]),
        (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
        sum(map(int, re.findall(rb"ctxt_switches:\s+(\d+)", status))),
    )


class Stall:
    """One wait for a process to answer.

    Time is what the caller says it has waited, and not the clock's, so a
    pause of the caller or of the whole machine counts against nobody.
    """

    def __init__(self, pid: int, timeout: float) -> None:
        """:param timeout: seconds for which it may do nothing at all."""
        self.pid = pid
        self.waited = 0.0
        self.first = self._last = activity(pid)
        self._timeout = timeout
        self._idle = 0.0

    def is_hung(self, seconds: float) -> bool:
        """Count more seconds with no answer, and judge the process."""
        now, before = activity(self.pid), self._last
        self._last = now
        self.waited += seconds
        # R waits for a CPU, and D for a disk.
        working = now is None or now != before or now.state in "RD"
        self._idle = 0 if working else self._idle + seconds
        first = self.first
        used = now.cpu_seconds - first.cpu_seconds if now and first else 0
        return (
            self._idle >= self._timeout
            or used >= CPU_SECONDS
            or self.waited >= LONGEST * self._timeout
        )
