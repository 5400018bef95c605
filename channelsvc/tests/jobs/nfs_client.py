"""Write a file over NFSv4 with libnfs, and read it back.

It says ``writing`` and ``reading`` a tenth of the way into each direction, and
waits for a line before the last tenth. So whatever is done between the two
happens during the transfer. After each direction it prints the SHA-256.

usage: nfs_client.py LIBRARY URL MEBIBYTES
"""

import ctypes
import hashlib
import os
import sys

BLOCK = 1 << 20


class Url(ctypes.Structure):
    _fields_ = [(name, ctypes.c_char_p) for name in ("server", "path", "file")]


class RemoteFile:
    """A new file, on a connection that is never made again."""

    def __init__(self, library, url):
        self._library = nfs = ctypes.CDLL(library)
        nfs.nfs_init_context.restype = ctypes.c_void_p
        nfs.nfs_parse_url_full.restype = ctypes.POINTER(Url)
        nfs.nfs_get_error.restype = ctypes.c_char_p
        self._context = ctypes.c_void_p(nfs.nfs_init_context())
        self._handle = ctypes.c_void_p()
        parts = nfs.nfs_parse_url_full(self._context, url.encode()).contents
        nfs.nfs_set_autoreconnect(self._context, 0)
        self._call("mount", parts.server, parts.path)
        flags, handle = os.O_CREAT | os.O_RDWR, ctypes.byref(self._handle)
        self._call("open2", parts.file, flags, 0o600, handle)

    def _call(self, name, *arguments):
        function = getattr(self._library, f"nfs_{name}")
        if (result := function(self._context, *arguments)) < 0:
            error = self._library.nfs_get_error(self._context).decode()
            sys.exit(f"{name} failed: {error}")
        return result

    def _transfer(self, name, buffer, number):
        size, offset = ctypes.c_size_t(BLOCK), ctypes.c_uint64(number * BLOCK)
        moved = self._call(name, self._handle, buffer, size, offset)
        if moved != BLOCK:
            sys.exit(f"{name} moved {moved} bytes of block {number}")

    def write(self, number):
        block = os.urandom(BLOCK)
        self._transfer("pwrite", block, number)
        return block

    def read(self, number):
        buffer = ctypes.create_string_buffer(BLOCK)
        self._transfer("pread", buffer, number)
        return buffer.raw

    def close(self):
        self._call("close", self._handle)


def main(library, url, mebibytes):
    file, blocks = RemoteFile(library, url), int(mebibytes)
    for name, move in ("writing", file.write), ("reading", file.read):
        digest = hashlib.sha256()
        for number in range(blocks):
            if number == blocks // 10:
                print(name, flush=True)
            if number == blocks - blocks // 10:
                input()
            digest.update(move(number))
        print(digest.hexdigest(), flush=True)
    file.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
