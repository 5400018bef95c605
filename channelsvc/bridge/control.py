"""Serves the agent's requests on the bridge's control socket."""

import asyncio
import contextlib
import logging
import socket
import threading

from channelsvc.bridge import protocol
from channelsvc.bridge.guests.registry import GuestRegistry
from channelsvc.host import framing
from channelsvc.host.framing import Done, RefusalReply

LOG = logging.getLogger(__name__)

_REQUESTS = (protocol.BridgeUpdate, protocol.Attach, protocol.GetState)


class Control:
    """Serves each connection in a thread, so that guests never wait for it."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, registry: GuestRegistry
    ) -> None:
        self._loop = loop
        self._registry = registry
        self._sockets: set[socket.socket] = set()
        self._closed = False

    def serve(self, sock: socket.socket) -> None:
        """Take over a connection from the agent."""
        self._sockets.add(sock)
        threading.Thread(
            target=self._serve_requests,
            args=(sock,),
            name="control",
            daemon=True,
        ).start()

    def close(self) -> None:
        self._closed = True
        for sock in list(self._sockets):
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def _serve_requests(self, sock: socket.socket) -> None:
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
            if isinstance(request, protocol.BridgeUpdate):
                self._registry.apply(request)
            elif isinstance(request, protocol.Attach):
                [descriptor] = descriptors
                self._registry.attach(request.key, descriptor)
            else:
                return self._registry.state()
        except (OSError, ValueError) as error:
            return RefusalReply(str(error))
        return Done()
