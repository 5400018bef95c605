"""The memory and idle CPU of ``density``, with no timings and no peers."""

from collections.abc import Iterator
import time

from channelsvc.tests.bench import density
from channelsvc.tests.bench.density.host import Host
from channelsvc.tests.bench.figures import OURS, Effort, Figure


def measure(effort: Effort) -> Iterator[Figure]:
    sizes = effort.size([10, 1000], [2, 5])
    density.start_backend(effort)
    host = Host(effort.directory)
    host.offer()
    memory = {}
    for size in sizes:
        host.grow(size)
        host.start()
        host.settle()
        time.sleep(effort.size(density.FIRST_SAMPLE, 0))
        memory[size] = host.memory()
    yield density.idle_cpu(effort, host)
    memory[sizes[-1]] = max(memory[sizes[-1]], host.memory())
    yield from density.memory_figures({OURS: memory}, sizes)
