"""The bridge's directory: its lock, its sockets and who may use them."""

from collections.abc import Callable
import logging
import os
import socket

from channelsvc.bridge import protocol
from channelsvc.host import pid_lock, privileges, unix_socket
from channelsvc.host.paths import Directory

LOG = logging.getLogger(__name__)

_BACKLOG = 1024

Handler = Callable[[socket.socket], None]


class StateDirectory:
    """Held by one bridge at a time. Open it before dropping privileges."""

    def __init__(self, state_path: str) -> None:
        path = os.path.join(state_path, protocol.DIRECTORY)
        os.makedirs(path, exist_ok=True)
        self.directory = Directory(path)
        self._lock = pid_lock.open_file(self.directory / protocol.PID_FILE)
        if not pid_lock.try_lock(self._lock):
            self.close()
            raise OSError(
                f"another bridge is running in {path}; stop it first"
            )
        pid_lock.write_pid(self._lock)

    def listen(self, name: str) -> socket.socket:
        """Listen for anyone. Guard the handler with ``restrict_to``."""
        return unix_socket.listen(self.directory / name, 0o666, _BACKLOG)

    def close(self) -> None:
        os.close(self._lock)
        self.directory.close()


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
