"""How soon the proxy reaches a guest that has moved to another host."""

from collections.abc import Iterable, Iterator
import concurrent.futures
import time

from channelsvc.tests.bench import clouds
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.cloud import inbound
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.workloads import guests, tenants


def measure(effort: Effort) -> Iterable[Figure]:
    return clouds.measure(effort, __name__)


def _outage(case: inbound.InboundTestCase, guest: guests.Guest) -> float:
    """Return the seconds from leaving one host to answering on the other."""
    (destination,) = (each for each in hosts.ALL if each != guest.host)
    guest.leave()
    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        arrived = pool.submit(guest.arrive, destination)
        case.await_reach(case.alice, guest).close()
        seconds = time.monotonic() - began
        arrived.result()
    return seconds


def _move_about(effort: Effort) -> Iterator[Figure]:
    case = inbound.InboundTestCase()
    case.setUp()
    case.compute_on(hosts.GATEWAY)
    network = tenants.Network(case.alice)
    guest = case.plug(network)
    case.serve_echo(guest)
    case.admit(case.alice, inbound.ECHO)
    case.bind(case.echo_channel(), network)
    case.await_reach(case.alice, guest).close()
    yield Figure(
        f"A guest moves, with {clouds.TITLES[cloud.backend().name]}",
        "s",
        {OURS: [_outage(case, guest) for _ in range(effort.rounds)]},
        Target(at_most=5),
    )


if __name__ == "__main__":
    clouds.main(_move_about)
