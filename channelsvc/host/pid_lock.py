"""Locked pid files, which keep a second copy of a process from starting.

Never unlink one: two processes could then each lock a file of their own.
"""

import contextlib
import fcntl
import os


def open_file(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)


def try_lock(descriptor: int) -> bool:
    """Lock a file until it is closed; return False if it is locked already."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_pid(descriptor: int) -> None:
    """Write our pid, unless the disk is full: only the lock is vital."""
    with contextlib.suppress(OSError):
        length = os.pwrite(descriptor, b"%d\n" % os.getpid(), 0)
        os.ftruncate(descriptor, length)


def is_held(path: str) -> bool:
    """Tell whether a process has locked a pid file."""
    try:
        descriptor = os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    try:
        return not try_lock(descriptor)
    finally:
        os.close(descriptor)
