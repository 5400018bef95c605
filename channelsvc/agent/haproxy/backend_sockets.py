"""The unix sockets through which HAProxy reaches port backends."""

from collections.abc import Container
import contextlib
import os
import pathlib
import socket

from channelsvc.host.paths import Directory
from channelsvc.relay.api import socket_options

# What ``addresses.unix_sockets`` returns.
_PATTERN = "haproxy-*.sock"


def listen(directory: str, name: str) -> socket.socket:
    """Listen in HAProxy's directory, for its owner alone.

    That user could swap the file for a link, so no name is followed.
    """
    with contextlib.ExitStack() as undo:
        sock = undo.enter_context(socket.socket(socket.AF_UNIX))
        with contextlib.closing(Directory(directory)) as opened:
            path, owner = opened / name, os.stat(directory).st_uid
            pathlib.Path(path).unlink(missing_ok=True)
            os.fchmod(sock.fileno(), 0o600)
            sock.bind(path)
            if owner != os.geteuid():
                os.chown(path, owner, -1, follow_symlinks=False)
        sock.setblocking(False)
        sock.listen(socket_options.BACKLOG)
        undo.pop_all()
    return sock


def existing(directory: str) -> list[pathlib.Path]:
    return sorted(pathlib.Path(directory).glob(_PATTERN))


def prune(directory: str, wanted: Container[str]) -> None:
    """Remove the files of those that nothing listens on any more."""
    with contextlib.suppress(OSError):
        for path in existing(directory):
            if path.name not in wanted:
                path.unlink(missing_ok=True)
