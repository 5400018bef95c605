"""Short paths to the files under ``state_path``.

``state_path`` may be longer than the 108 bytes of a unix socket's address, and
closed to the user that a process drops to. Going through an open descriptor of
the directory avoids both problems.
"""

import os
import socket


def read(path: str) -> bytes:
    """Return a file's content. pathlib would add a megabyte to the relay."""
    with open(path, "rb") as file:
        return file.read()


class Directory:
    """An open directory."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)

    def __truediv__(self, name: str) -> str:
        """Return a short path to an entry, valid in this process."""
        return f"/proc/self/fd/{self._descriptor}/{name}"

    def connect(self, name: str, timeout: float) -> socket.socket:
        """Connect to the stream socket called ``name``."""
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.settimeout(timeout)
            sock.connect(self / name)
        except OSError:
            sock.close()
            raise
        return sock

    def close(self) -> None:
        os.close(self._descriptor)
