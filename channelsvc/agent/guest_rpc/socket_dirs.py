"""Unix socket and pipe links, for servers with a directory on this host.

Whatever runs such a guest makes the directory and mounts it inside. The
guest may be able to write there, so a socket or a pipe is made beside it and
then moved in: nothing that the guest plants is ever followed.
"""

import contextlib
import os

from channelsvc.bridge import protocol
from channelsvc.host import unix_socket
from channelsvc.host.paths import Directory
from channelsvc.model import text
from channelsvc.model.intent import rpc

_DRAFT = ".draft"
_BACKLOG = 16


class SocketDirectories:
    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)

    def servers(self) -> frozenset[str]:
        """Return the servers' ids, creating the parent directory if needed."""
        os.makedirs(self._path, mode=0o700, exist_ok=True)
        with os.scandir(self._path) as entries:
            return frozenset(
                each.name
                for each in entries
                if _is_id(each.name) and each.is_dir()
            )

    def has_link(self, guest: protocol.Guest) -> bool:
        return os.path.lexists(self._link_path(guest))

    def make(self, guest: protocol.Guest) -> int:
        """Put a new link in place, and return the bridge's descriptor."""
        with (
            contextlib.closing(Directory(self._path)) as directory,
            contextlib.ExitStack() as undo,
        ):
            draft = directory / _DRAFT
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
            descriptor = (_pipe if guest.link == "pipe" else _socket)(draft)
            undo.callback(os.close, descriptor)
            os.rename(draft, self._link_path(guest))
            undo.pop_all()
        return descriptor

    def remove(self, guest: protocol.Guest) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._link_path(guest))

    def _link_path(self, guest: protocol.Guest) -> str:
        assert guest.link == "unix" or guest.link == "pipe"
        name = rpc.link_name(guest.channel_id, guest.link)
        return os.path.join(self._path, guest.instance_id, name)


def _socket(path: str) -> int:
    # The directory decides who gets this far.
    return unix_socket.listen(path, 0o666, _BACKLOG).detach()


def _pipe(path: str) -> int:
    os.mkfifo(path, 0o600)
    # The writing end cannot be opened while there is no reader.
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        writer = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    finally:
        os.close(reader)
    os.fchmod(writer, 0o444)
    return writer


def _is_id(name: str) -> bool:
    try:
        return text.uuid(name) == name
    except ValueError:
        return False
