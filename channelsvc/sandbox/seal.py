"""Cutting a process off from the machine's network.

169.254.169.254 is a real metadata address on many machines. Nothing in the
sandbox makes a network or dials an address until the process is sealed.
"""

import os
import pathlib

from channelsvc.agent import commands
from channelsvc.host import netns

# Holds the sealed namespace's identity, so that children know it too.
_MARK = "CHANNELSVC_SEALED"


class SealError(Exception):
    """The process is not sealed, or cannot be."""


def _namespace() -> str:
    return os.readlink("/proc/thread-self/ns/net")


def is_sealed() -> bool:
    return os.environ.get(_MARK) == _namespace()


def require() -> None:
    """Refuse to go on in the machine's own network namespace."""
    if not is_sealed():
        raise SealError("this must run inside sealed namespaces")


def seal() -> None:
    """Move into sealed namespaces, unless already there."""
    if not is_sealed():
        seal_afresh()


def seal_afresh() -> None:
    """Move into new network and mount namespaces.

    They have a loopback device and an empty /run. Without root this
    needs a user namespace too, which only a single thread can make.
    """
    try:
        _unshare()
        commands.run("mount", "--make-rprivate", "/")
        commands.run("mount", "-t", "tmpfs", "-omode=755", "sandbox", "/run")
        commands.run("ip", "link", "set", "lo", "up")
    except OSError as error:
        raise SealError(
            f"cannot make namespaces ({error.strerror or error}): run as "
            "root, or allow unprivileged user namespaces"
        ) from None
    path = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = f"{path}:/usr/sbin:/sbin"
    # No proxy can be reached from here.
    for name in list(os.environ):
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
            del os.environ[name]
    os.environ[_MARK] = _namespace()


def _unshare() -> None:
    flags = netns.CLONE_NEWNET | netns.CLONE_NEWNS
    try:
        netns.unshare(flags)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        netns.unshare(flags | netns.CLONE_NEWUSER)
        process = pathlib.Path("/proc/self")
        (process / "setgroups").write_text("deny")
        (process / "uid_map").write_text(f"0 {user} 1")
        (process / "gid_map").write_text(f"0 {group} 1")
