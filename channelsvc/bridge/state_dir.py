"""The bridge's directory: its lock, and who may use its sockets."""

from collections.abc import Callable
import contextlib
import logging
import os
import socket

from channelsvc.bridge import protocol
from channelsvc.host import pid_lock, privileges, unix_socket
from channelsvc.host.paths import Directory

LOG = logging.getLogger(__name__)

Handler = Callable[[socket.socket], None]


def claim(state_path: str, stack: contextlib.ExitStack) -> Directory:
    """Open and lock the directory, until ``stack`` is closed."""
    path = os.path.join(state_path, protocol.DIRECTORY)
    os.makedirs(path, exist_ok=True)
    directory = stack.enter_context(contextlib.closing(Directory(path)))
    lock = pid_lock.open_file(directory / protocol.PID_FILE)
    stack.callback(os.close, lock)
    if not pid_lock.try_lock(lock):
        raise OSError(f"another bridge is running in {path}; stop it first")
    pid_lock.write_pid(lock)
    return directory


def restrict_to(option: str, user: str | None, handler: Handler) -> Handler:
    """Wrap a handler to admit only root, the current user and ``user``."""
    allowed = {0, os.geteuid()}
    if user is not None:
        allowed.add(privileges.find_user(option, user).pw_uid)

    def guard(sock: socket.socket) -> None:
        _, uid, _ = unix_socket.peer_credentials(sock)
        if uid in allowed:
            handler(sock)
        else:
            LOG.warning("Refused user %d, who is not %s", uid, option)
            sock.close()

    return guard
