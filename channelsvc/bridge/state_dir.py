"""The bridge's directory: its lock, its sockets and who may use them."""

from collections.abc import Callable
import contextlib
import fcntl
import logging
import os
import pwd
import socket
import struct

from channelsvc.bridge import protocol
from channelsvc.host.paths import Directory

LOG = logging.getLogger(__name__)

_CREDENTIALS = struct.Struct("iII")
_BACKLOG = 1024

Handler = Callable[[socket.socket], None]


class Premises:
    """Held by one bridge at a time. Open it before dropping privileges."""

    def __init__(self, state_path: str) -> None:
        path = os.path.join(state_path, protocol.DIRECTORY)
        os.makedirs(path, exist_ok=True)
        self.directory = Directory(path)
        self._lock = os.open(
            self.directory / protocol.PID_FILE,
            os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW,
            0o644,
        )
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise OSError(
                f"another bridge is running in {path}; stop it first"
            ) from None
        os.ftruncate(self._lock, 0)
        os.write(self._lock, b"%d\n" % os.getpid())

    def listen(self, name: str) -> socket.socket:
        """Return a socket that anyone may dial; guard it with ``only``."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.directory / name)
        sock = socket.socket(socket.AF_UNIX)
        sock.bind(self.directory / name)
        os.chmod(self.directory / name, 0o666)
        sock.listen(_BACKLOG)
        return sock

    def close(self) -> None:
        os.close(self._lock)
        self.directory.close()


def only(option: str, user: str | None, handler: Handler) -> Handler:
    """Admit root, this process's present user and ``user``, and no other."""
    allowed = {0, os.geteuid()}
    if user is not None:
        try:
            allowed.add(pwd.getpwnam(user).pw_uid)
        except KeyError:
            raise ValueError(
                f"{option}: there is no user {user!r}; create it or name "
                "another"
            ) from None

    def guard(sock: socket.socket) -> None:
        _, uid, _ = _CREDENTIALS.unpack(
            sock.getsockopt(
                socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
            )
        )
        if uid in allowed:
            handler(sock)
        else:
            LOG.warning("Refused user %d, who is not %s", uid, option)
            sock.close()

    return guard
