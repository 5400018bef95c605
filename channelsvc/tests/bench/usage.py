"""The CPU time and memory of processes, as the kernel counts them."""

from collections.abc import Iterable
import pathlib
import time

import psutil


def family(*pids: int) -> set[int]:
    """Return these processes and all their descendants."""
    children = (psutil.Process(pid).children(recursive=True) for pid in pids)
    return {*pids, *(child.pid for each in children for child in each)}


def cpu_seconds(pids: Iterable[int]) -> float:
    """Return user and system time, of all threads, to the nanosecond."""
    # The id of a process's CPU clock, as clock_getcpuclockid(3) gives it.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def pss_bytes(pids: Iterable[int]) -> int:
    """Return memory, with each shared page divided among its users."""
    total = 0
    for pid in pids:
        rollup = pathlib.Path(f"/proc/{pid}/smaps_rollup").read_text()
        total += int(rollup.partition("\nPss:")[2].split()[0]) * 1024
    return total
