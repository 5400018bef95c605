"""Opening one tunnel: connecting to a host and showing it a ticket."""

import asyncio
import socket

from channelsvc.db import targets
from channelsvc.host import ticket
from channelsvc.relay.api.socket_options import CLOSE_RESETS

#: Seconds for a host to accept and greet. The guest's time comes after.
GREETING_SECONDS = 3


class Failed(Exception):
    """No tunnel was opened. A host that is down counts as ``FAILED``."""

    def __init__(self, result: ticket.Result) -> None:
        super().__init__(result.text)
        self.result = result


async def connect(
    route: targets.Route, caller: ticket.Caller
) -> socket.socket:
    """Return a socket that leads to the guest, and resets it when closed."""
    family = socket.AF_INET6 if ":" in route.address else socket.AF_INET
    try:
        sock = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    except OSError:
        raise Failed(ticket.Result.FAILED) from None
    try:
        result = await _shake_hands(sock, route, caller)
        if result is not ticket.Result.OK:
            raise Failed(result)
    except BaseException:
        sock.close()
        raise
    return sock


async def _shake_hands(
    sock: socket.socket, route: targets.Route, caller: ticket.Caller
) -> ticket.Result:
    loop = asyncio.get_running_loop()
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, CLOSE_RESETS)
    greeting = b""
    try:
        async with asyncio.timeout(GREETING_SECONDS):
            await loop.sock_connect(sock, (route.address, route.port))
            while missing := ticket.GREETING_BYTES - len(greeting):
                if not (piece := await loop.sock_recv(sock, missing)):
                    break
                greeting += piece
        shown = ticket.build(greeting, route.key, route.target, caller)
        await loop.sock_sendall(sock, shown)
        answer = await loop.sock_recv(sock, ticket.RESULT_BYTES)
    except (OSError, ticket.Invalid):
        return ticket.Result.FAILED
    return ticket.parse_result(answer)
