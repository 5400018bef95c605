"""The bridge's side of the control socket."""

import asyncio
import contextlib
import logging
import socket
import threading

from channelsvc.bridge import protocol
from channelsvc.bridge.guests.registry import Switchboard
from channelsvc.host import framing
from channelsvc.host.framing import Done, Refused

LOG = logging.getLogger(__name__)

_REQUESTS = (protocol.Change, protocol.Attach, protocol.GetState)


class Control:
    """Serves each connection in a thread, so that guests never wait for it."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, switchboard: Switchboard
    ) -> None:
        self._loop = loop
        self._switchboard = switchboard
        self._sockets: set[socket.socket] = set()
        self._closed = False

    def serve(self, sock: socket.socket) -> None:
        """Take over a connection from the agent."""
        self._sockets.add(sock)
        threading.Thread(
            target=self._converse, args=(sock,), name="control", daemon=True
        ).start()

    def close(self) -> None:
        self._closed = True
        for sock in list(self._sockets):
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def _converse(self, sock: socket.socket) -> None:
        peer = framing.FramedSocket(sock, None)
        try:
            while True:
                request, descriptors = peer.receive(*_REQUESTS)
                try:
                    answer = asyncio.run_coroutine_threadsafe(
                        self._answer(request, descriptors), self._loop
                    ).result()
                finally:
                    framing.close_all(descriptors)
                peer.send(answer)
        except framing.ConnectionBroken as error:
            LOG.debug("The agent's connection ended: %s", error)
        finally:
            self._sockets.discard(sock)
            peer.close()

    async def _answer(self, request: object, descriptors: list[int]) -> object:
        try:
            if self._closed:
                raise ValueError("the bridge is stopping")
            if isinstance(request, protocol.Change):
                self._switchboard.apply(request)
            elif isinstance(request, protocol.Attach):
                [descriptor] = descriptors
                self._switchboard.attach(request.key, descriptor)
            else:
                return self._switchboard.state()
        except (OSError, ValueError) as error:
            return Refused(str(error))
        return Done()
