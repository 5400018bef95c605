"""Keeping a long-lived process as small as the data that it holds."""

import ctypes

_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def keep_small() -> None:
    """Tell glibc to favour size. Call it before any thread starts.

    By default each thread gets a heap of its own, which never shrinks below
    its peak, and freeing one large block sends later ones to those heaps.
    Threads that share an interpreter gain no speed from either.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
