"""A UDP generator, and the echo server that answers it."""

from collections.abc import Sequence
import os
import select
import socket
import time

from channelsvc.sandbox import pid_namespace
from channelsvc.sandbox.topology import Guest
from channelsvc.tests.bench.load import LoadFailed
from channelsvc.tests.bench.traffic.comparison import Contender

PAYLOAD = bytes(range(128))
FLOWS_PER_GUEST = 4
#: Datagrams that each flow keeps in flight. No queue overflows at this.
WINDOW = 8
_PATIENCE = 5


def echo(host: str, port: int) -> None:
    """Answer every datagram with itself, until this process ends."""
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((host, port))

    def serve() -> int:
        pid_namespace.die_with_parent()
        while True:
            server.sendto(*server.recvfrom(2048))

    with server:
        if os.fork() == 0:
            pid_namespace.exit_after(serve)


def round_trip(flow: socket.socket) -> None:
    flow.send(PAYLOAD)
    if flow.recv(2048) != PAYLOAD:
        raise LoadFailed("a datagram was changed")


def exchange(
    guests: Sequence[Guest], contender: Contender, seconds: int
) -> int:
    """Keep datagrams in flight; return how many passed, in both directions."""
    port = contender.port
    flows = [
        guest.connect(port, contender.host, socket.SOCK_DGRAM)
        for guest in guests
        for _ in range(FLOWS_PER_GUEST)
    ]
    by_descriptor = {flow.fileno(): flow for flow in flows}
    deadline = time.monotonic() + seconds
    answered, in_flight = 0, WINDOW * len(flows)
    with select.epoll() as poll:
        for flow in flows:
            flow.setblocking(False)
            poll.register(flow, select.EPOLLIN)
            for _ in range(WINDOW):
                flow.send(PAYLOAD)
        while in_flight:
            ready = poll.poll(_PATIENCE)
            if not ready:
                raise LoadFailed(f"port {port} lost {in_flight} datagrams")
            going_on = time.monotonic() < deadline
            for descriptor, _ in ready:
                flow = by_descriptor[descriptor]
                if flow.recv(2048) != PAYLOAD:
                    raise LoadFailed(f"port {port} changed a datagram")
                answered += 1
                if going_on:
                    flow.send(PAYLOAD)
                else:
                    in_flight -= 1
    for flow in flows:
        flow.close()
    return 2 * answered
