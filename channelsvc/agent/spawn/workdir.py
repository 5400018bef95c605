"""Lets HAProxy's user reach its working directory through private parents.

HAProxy enters its working directory again by its full path whenever it reads
its configuration, and ``state_path`` may be for root alone.
"""

import ctypes
import os
import pathlib
import stat

from channelsvc.host import netns, privileges

_MS_BIND = 0x1000
_MS_REC = 0x4000
_MS_SLAVE = 0x80000


def make_reachable(user: str) -> None:
    """Let ``user`` reach the working directory, in this process only.

    In a mount namespace of its own, the first private parent is covered by
    one that holds nothing but the way down. Call it before dropping
    privileges.
    """
    here = pathlib.Path.cwd()
    closed = [
        parent
        for parent in reversed(here.parents)
        if not parent.stat().st_mode & stat.S_IXOTH
    ]
    if not closed or privileges.account(user) is None:
        return
    netns.unshare(netns.CLONE_NEWNS)
    _mount("none", "/", "", _MS_REC | _MS_SLAVE)
    _mount("passage", str(closed[0]), "tmpfs", 0, "mode=755,size=64k")
    mask = os.umask(0o022)
    here.mkdir(parents=True)
    os.umask(mask)
    _mount(".", str(here), "", _MS_BIND)
    os.chdir(here)


def _mount(
    source: str, target: str, kind: str, flags: int, options: str = ""
) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    words = map(os.fsencode, (source, target, kind))
    if libc.mount(*words, ctypes.c_ulong(flags), options.encode()):
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), target)
