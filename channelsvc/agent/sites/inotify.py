"""Reports the names that appear in, and vanish from, a directory."""

import ctypes
import os
import struct

_EVENT = struct.Struct("=iIII")
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x40, 0x80, 0x100, 0x200
_OVERFLOW = 0x4000
_FLAGS = os.O_NONBLOCK | os.O_CLOEXEC
_MASK = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE

_libc = ctypes.CDLL(None, use_errno=True)


class DirectoryWatch:
    """An inotify watch on a directory that may not exist yet."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._descriptor: int = _libc.inotify_init1(_FLAGS)
        if self._descriptor < 0:
            number = ctypes.get_errno()
            raise OSError(number, f"inotify: {os.strerror(number)}")
        self._watch = -1
        self.renew()

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def renew(self) -> bool:
        """Watch the directory now at the path; say if it is a new one."""
        self._add(os.path.dirname(self._directory))
        before, self._watch = self._watch, self._add(self._directory)
        return self._watch != before

    def read(self) -> set[str] | None:
        """Return the names that changed, or None if any may have."""
        try:
            data = os.read(self._descriptor, 2**16)
        except BlockingIOError:
            return set()
        names, start, lost = set(), 0, False
        while start < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, start)
            start += _EVENT.size + length
            if mask & _OVERFLOW:
                lost = True
            elif watch == self._watch and length:
                name = data[start - length : start].rstrip(b"\0")
                names.add(os.fsdecode(name))
        return None if self.renew() or lost else names

    def _add(self, path: str) -> int:
        name = os.fsencode(path)
        return int(_libc.inotify_add_watch(self._descriptor, name, _MASK))
