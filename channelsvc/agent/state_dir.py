"""The agent's private directory under ``state_path``, and its lock."""

import os
import pathlib
from typing import BinaryIO

from channelsvc.host import pid_lock

DIRECTORY = "agent"
#: The file in it that holds the key of the host's tunnel listener.
TUNNEL_KEY = "tunnel.key"


def directory(state_path: str) -> pathlib.Path:
    """Return the directory, which only the agent's user can enter."""
    path = pathlib.Path(state_path, DIRECTORY)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def replace(
    path: pathlib.Path, content: bytes, durable: bool = False, owner: int = -1
) -> None:
    """Write a file with mode 0600, so that readers see all of it or none.

    No existing name is opened, as a less trusted user may own the directory.
    """
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=private) as file:
            file.write(content)
            if owner not in (-1, os.geteuid()):
                os.fchown(file.fileno(), owner, -1)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def lock(state_path: str) -> BinaryIO:
    """Claim ``state_path`` until the returned file is closed."""
    # For reading, which a read-only disk allows.
    flags = os.O_RDONLY | os.O_CREAT
    file = os.fdopen(private(str(directory(state_path) / "lock"), flags), "rb")
    if not pid_lock.try_lock(file.fileno()):
        file.close()
        raise OSError(
            f"another agent is running with state_path {state_path}; stop "
            "it, or give this one a state_path of its own"
        )
    return file


def private(path: str, flags: int) -> int:
    """An ``opener``: mode 0600, no symbolic link, and no wait for a FIFO."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
