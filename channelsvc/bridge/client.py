"""The agent's client of the bridge's control socket."""

import contextlib
import os
import socket

from channelsvc.bridge import protocol
from channelsvc.host.framing import Done, connect


class BridgeClient:
    """A blocking connection, for one thread. Others may ``interrupt`` it.

    An ``OSError`` from any method means that the bridge is absent or gone.
    """

    def __init__(self, state_path: str, timeout: float = 30) -> None:
        path = os.path.join(state_path, protocol.DIRECTORY)
        self._socket = connect(path, protocol.CONTROL_SOCKET, timeout)

    def apply(self, update: protocol.BridgeUpdate) -> None:
        """On return, the links of removed guests are closed."""
        self._socket.call(update, Done)

    def attach(self, key: str, descriptor: int) -> None:
        """Hand over a copy of a guest's link."""
        self._socket.call(protocol.Attach(key), Done, [descriptor])

    def state(self) -> protocol.State:
        return self._socket.call(protocol.GetState(), protocol.State)

    def interrupt(self) -> None:
        """Make the call under way fail, and every later one."""
        with contextlib.suppress(OSError):
            self._socket.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
