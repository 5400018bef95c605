"""Entering and leaving Linux namespaces; Python 3.11 has no ``os.setns``."""

from collections.abc import Iterator
import contextlib
import ctypes
import os

#: Where ``ip netns`` keeps the namespaces that have names.
DIRECTORY = "/run/netns"

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


def unshare(flags: int) -> None:
    """Move the calling thread into new namespaces."""
    _check(_libc.unshare(flags))


@contextlib.contextmanager
def entered(descriptor: int) -> Iterator[None]:
    """Run the calling thread inside a network namespace for a while.

    A socket made meanwhile belongs to that namespace for good. So would a
    thread or a child process, so start neither by accident.
    """
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        _check(_libc.setns(descriptor, CLONE_NEWNET))
        try:
            yield
        finally:
            _check(_libc.setns(home, CLONE_NEWNET))
    finally:
        os.close(home)
