"""Keeping a long-lived process as small as the data that it holds."""

from collections.abc import Hashable
import ctypes
import functools
from typing import TypeVar, cast

_Value = TypeVar("_Value", bound=Hashable)

_LIBC = ctypes.CDLL(None)
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def keep_small() -> None:
    """Tell glibc to favour size. Call it before any thread starts.

    By default each thread gets a heap of its own, which never shrinks below
    its peak, and freeing one large block sends later ones to those heaps.
    Threads that share an interpreter gain no speed from either.
    """
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 128 * 1024)


def trim() -> None:
    """Give the system back the free pages in the middle of glibc's heap."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)


def shared(value: _Value) -> _Value:
    """Return an equal value that was lately given, so that one copy is held.

    Python 3.12 never frees what ``sys.intern`` is given.
    """
    return cast(_Value, _latest(value))


@functools.lru_cache(maxsize=256, typed=True)
def _latest(value: Hashable) -> Hashable:
    return value
