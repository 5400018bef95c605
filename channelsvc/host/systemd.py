"""Notifying systemd, and finding the unit that follows a process."""

import contextlib
import os
import re
import socket

from channelsvc.host import paths


def notify(state: str) -> None:
    """Send an ``sd_notify`` message, if systemd is listening."""
    path = os.environ.get("NOTIFY_SOCKET")
    if not path:
        return
    with (
        contextlib.suppress(OSError),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock,
    ):
        sock.settimeout(1)
        address = "\0" + path[1:] if path.startswith("@") else path
        sock.sendto(state.encode(), address)


def watchdog_interval() -> float | None:
    """Return how often to send ``WATCHDOG=1``, if the unit asks for it."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e7 if microseconds.isdigit() else None


def notifying_unit(pid: int) -> str | None:
    """Return the unit that a process notifies for, unless it is ours too."""
    with contextlib.suppress(OSError):  # It has ended, or is hidden from us.
        environment = paths.read(f"/proc/{pid}/environ")
        unit = _unit(pid)
        if b"NOTIFY_SOCKET=" in environment and unit != _unit(os.getpid()):
            return unit
    return None


def _unit(pid: int) -> str | None:
    groups = paths.read(f"/proc/{pid}/cgroup").decode()
    found = re.search(r"[^/\n]+\.service$", groups, re.MULTILINE)
    return found[0] if found else None
