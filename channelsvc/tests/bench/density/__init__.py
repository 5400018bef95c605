"""What a thousand networks cost one host, and how soon changes reach them."""

from collections.abc import Iterator
import sys
import time

from channelsvc.tests import daemon
from channelsvc.tests.bench.density import echo, proxies
from channelsvc.tests.bench.density.host import (
    HTTP,
    LARGE_PROJECT,
    TCP,
    Host,
)
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target

EACH = "HAProxy per network"
SINGLE = "single HAProxy"
#: The name of the figure for each size.
MEMORY = "Memory at {:,} networks"

#: Each of these takes seconds.
_MOST_ROUNDS = 3
#: Seconds until the agent has collected every binding's first counters.
FIRST_SAMPLE = 11
#: Seconds until the UDP flows that proved the networks served have expired.
_FLOWS_END = 65
_KB, _MB = 1e3, 1e6


def measure(effort: Effort) -> Iterator[Figure]:
    sizes = effort.size([10, 30, 100, 300, 1000], [2, 5])
    fewest, most = sizes[0], sizes[-1]
    rounds = range(min(effort.rounds, _MOST_ROUNDS))
    start_backend(effort)
    host = Host(effort.directory)
    host.offer()
    memory, binds, starts = {}, {}, []
    for size in sizes:
        host.grow(size)
        for _ in rounds if size == most else [0]:
            seconds = host.start()
            starts += [seconds] if size == most else []
            host.settle()
        time.sleep(effort.size(FIRST_SAMPLE, 0))
        memory[size] = host.memory()
        if size in (fewest, most):
            timed = [
                host.rebind(endpoint)
                for _ in rounds
                for endpoint in (TCP, HTTP)
            ]
            cuts = [each for found, _ in timed for each in found]
            binds[size] = [1e3 * each for _, found in timed for each in found]

    yield idle_cpu(effort, host)
    memory[most] = max(memory[most], host.memory())
    few = f"{OURS} at {fewest} networks"
    samples = {OURS: binds[most], few: binds[fewest]}
    name = "Bind to first byte"
    yield Figure(name, "ms", {OURS: binds[most]}, Target(at_most=100))
    yield Figure(
        f"{name}, as networks grow", "ms", samples, Target(None, 1.5, few)
    )
    yield Figure(
        "Agent start to all served", "s", {OURS: starts}, Target(at_most=5)
    )
    for name, seconds_each in {
        "Unbind to connection cut": cuts,
        "Share withdrawn to all cut": [
            host.withdraw(LARGE_PROJECT) for _ in rounds
        ],
        "HTTP change to all served": [host.change_header() for _ in rounds],
        "Relay killed to all served": [
            host.crash("relay", [TCP]) for _ in rounds
        ],
        "HAProxy killed to all served": [
            host.crash("haproxy", [HTTP]) for _ in rounds
        ],
    }.items():
        yield Figure(name, "s", {OURS: seconds_each}, Target(at_most=2))

    host.service.crash_host()
    yield from memory_figures(
        {
            OURS: memory,
            EACH: proxies.one_each(effort.directory, host.networks, sizes),
            SINGLE: proxies.one_for_all(
                effort.directory, host.networks, sizes
            ),
        },
        sizes,
    )


def start_backend(effort: Effort) -> None:
    daemon.Daemon(
        "echo",
        [sys.executable, echo.__file__, str(effort.directory)],
        effort.directory,
        ready=lambda: daemon.listening(echo.HOST, echo.PORTS["tcp"]),
    ).start()


def idle_cpu(effort: Effort, host: Host) -> Figure:
    host.settle()
    time.sleep(effort.size(_FLOWS_END, 0))
    # Long enough for every periodic task.
    idle = host.idle(effort.size(60, 1))
    return Figure(
        "Idle CPU", "% of a core", {OURS: [idle]}, Target(at_most=0.5)
    )


def memory_figures(
    found: dict[str, dict[int, int]], sizes: list[int]
) -> Iterator[Figure]:
    fewest, most = sizes[0], sizes[-1]
    limits = proxies.LIMITS if SINGLE in found else ""
    for size in sizes:
        yield Figure(
            MEMORY.format(size),
            "MB",
            {name: [each[size] / _MB] for name, each in found.items()},
            Target(at_most=120) if size == most else None,
            limits if size == most else "",
        )
    yield Figure(
        "Memory added per network",
        "kB",
        {
            name: [(each[most] - each[fewest]) / (most - fewest) / _KB]
            for name, each in found.items()
        },
        Target(at_most=20),
        limits,
    )
