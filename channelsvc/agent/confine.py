"""Run a program without privileges: ``confine USER PROGRAM [ARGUMENT...]``.

This is a program of its own because the agent has threads, and so may not
run Python code between ``fork`` and ``exec``. Never move it: an agent that is
still running while its files are upgraded starts it by this name.
"""

import ctypes
import os
import pathlib
import stat
import sys

from channelsvc.host import netns, privileges

_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000


def main() -> None:
    user, *command = sys.argv[1:]
    try:
        _make_workdir_reachable(user)
        privileges.drop(user)
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot run {command[0]} as {user}: {error}")


def _make_workdir_reachable(user: str) -> None:
    """Let ``user`` reach the working directory, in this process only.

    HAProxy enters it again by its full path whenever it reads its
    configuration, and ``state_path`` may be for root alone. So, in a mount
    namespace of its own, the first private parent is covered by one that
    holds nothing but the way down.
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


if __name__ == "__main__":
    main()
