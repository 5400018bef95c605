"""Readiness and main-pid notifications to systemd."""

import contextlib
import os
import socket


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
