"""Making sockets inside a site's namespace, with no privilege.

A socket that ``accept`` returns is in its listener's namespace. So a spare
socket connects to a listener over the site's loopback device, and
``connect(AF_UNSPEC)`` then makes both ends unconnected again. One is the new
socket, and the other is the spare for next time.

The listener listens only for that moment. Whoever else might connect meanwhile
is reset like the spare, and exchanges nothing with the relay.
"""

import ctypes
import errno
import os
import socket
from socket import SocketType

#: After this long, a connection over loopback is taken for lost.
_STALE_SECONDS = 1
_UNSPECIFIED = bytes(16)
_connect = ctypes.CDLL(None, use_errno=True).connect


class SiteSockets:
    """A source of unconnected TCP sockets in one namespace."""

    __slots__ = ("_listener", "_started_at", "spare")

    def __init__(self, listener: SocketType, spare: SocketType) -> None:
        """Touches neither socket: another relay may still be using them."""
        self._listener, self.spare = listener, spare
        #: When the spare began to connect, or None if both are at rest. The
        #: last process to have them may have left them in any state.
        self._started_at: float | None = -_STALE_SECONDS

    def take(self, now: float) -> SocketType | None:
        """Return a socket, or None if the kernel needs a moment more.

        :raises OSError: if the namespace is of no use, or descriptors ran out.
        """
        started_at = self._started_at
        if started_at is not None and now - started_at >= _STALE_SECONDS:
            self._rest()
        try:
            if self._started_at is None:
                self._started_at = now
                self._listener.listen(1)
                code = self.spare.connect_ex(self._listener.getsockname())
                if code not in (0, errno.EINPROGRESS):
                    raise OSError(code, os.strerror(code))
            descriptor = self._listener._accept()[0]  # type: ignore[attr-defined]
        except BlockingIOError:
            return None
        except OSError:
            self._rest()
            raise
        sock = SocketType(self.spare.family, socket.SOCK_STREAM, 0, descriptor)
        try:
            sock.setblocking(False)
            _disconnect(sock)
            self._rest()
        except OSError:
            sock.close()
            raise
        return sock

    def _rest(self) -> None:
        _disconnect(self.spare)
        _disconnect(self._listener)
        self._started_at = None


def _disconnect(sock: SocketType) -> None:
    """Reset a connection or stop listening, and release the port."""
    if _connect(sock.fileno(), _UNSPECIFIED, len(_UNSPECIFIED)):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
