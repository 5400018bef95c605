"""How long one exchange takes when nothing else is in flight."""

from collections.abc import Callable, Iterator, Mapping, Sequence
import contextlib
import functools
import socket
import statistics
import time
from typing import Protocol, TypeVar

from channelsvc.sandbox.topology import Guest
from channelsvc.tests.bench import figures
from channelsvc.tests.bench.figures import Figure
from channelsvc.tests.bench.load import LoadFailed


class Endpoint(Protocol):
    """What guests dial."""

    @property
    def host(self) -> str: ...

    @property
    def port(self) -> int: ...


Contender = TypeVar("Contender", bound=Endpoint)


def request(sock: socket.socket) -> None:
    """Ask a web backend for its page, and read all of it."""
    sock.sendall(b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n")
    answer = b""
    while not answer.endswith(b"\r\n\r\nok\n"):
        answer += (piece := sock.recv(4096))
        if not piece or not answer.startswith(b"HTTP/1.1 200"[: len(answer)]):
            raise LoadFailed(f"the backend answered {answer!r}")


def kept_open(
    guests: Sequence[Guest],
    count: int,
    endpoint: Endpoint,
    exchange: Callable[[socket.socket], None] = request,
    kind: socket.SocketKind = socket.SOCK_STREAM,
) -> list[float]:
    """Time exchanges on a socket of each guest in turn, after its first."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(
                guest.connect(endpoint.port, endpoint.host, kind)
            )
            for guest in guests
        ]
        for sock in sockets:
            exchange(sock)
        return [
            _seconds(exchange, sockets[number % len(sockets)])
            for number in range(count)
        ]


def newly_opened(
    guests: Sequence[Guest], count: int, endpoint: Endpoint
) -> list[float]:
    """Time connecting and one request, for a share of each guest's."""

    def exchange(sock: socket.socket) -> None:
        sock.connect((endpoint.host, endpoint.port))
        request(sock)

    seconds = []
    for guest in guests:
        with guest.entered():
            for _ in range(count // len(guests)):
                with socket.socket() as sock:
                    sock.settimeout(20)
                    seconds.append(_seconds(exchange, sock))
    return seconds


def compare(
    name: str,
    contenders: Mapping[str, Contender],
    timed: Callable[[Contender], list[float]],
    rounds: int,
) -> Iterator[Figure]:
    """Yield the median and the 99th percentile of each round's exchanges."""
    found = figures.interleave(
        {k: functools.partial(timed, v) for k, v in contenders.items()}, rounds
    )
    for title, percent in ("median", 50), ("99th percentile", 99):
        samples = {
            contender: [1e6 * _percentile(each, percent) for each in seconds]
            for contender, seconds in found.items()
        }
        yield Figure(f"{name}, {title}", "us", samples)


def _percentile(values: list[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]


def _seconds(
    exchange: Callable[[socket.socket], None], sock: socket.socket
) -> float:
    began = time.perf_counter()
    exchange(sock)
    return time.perf_counter() - began
