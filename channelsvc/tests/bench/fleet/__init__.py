"""One conductor, with 1,000 simulated agents and 100,000 ports.

The API, the conductor, RabbitMQ and MariaDB are real. Neutron is a stand-in
that counts requests, and the agents have no data plane. Rules bind three
channels to every network.
"""

from collections.abc import Callable, Iterator
import contextlib
import functools
import itertools
import logging
import time

from channelsvc.sandbox import waiting
from channelsvc.tests.bench import usage
from channelsvc.tests.bench.figures import OURS, Effort, Figure, Target
from channelsvc.tests.bench.fleet.agents import Rack
from channelsvc.tests.bench.fleet.control import ControlPlane, FirstCopy
from channelsvc.tests.bench.fleet.layout import (
    PORTS_PER_NETWORK,
    Layout,
    Tenancy,
)
from channelsvc.tests.bench.fleet.neutron import Neutron
from channelsvc.tests.bench.fleet.racks import TIMEOUT, Racks, WrongPlan
from channelsvc.tests.bench.fleet.remote import Remote

#: Of resyncs and changes. A cold start takes minutes, so there is only one.
MOST_ROUNDS = 3

_FEW = "few agents"
_VALIDATING = "Neutron refuses changed_since"
_NEVER = 24 * 3600

_PLANNED = "Cold start: until all agents have their plan", "s"
_REPORTED = "Cold start: until all have also reported", "s"
_COLD_CPU = "Cold start: conductor CPU", "s"
_COLD_OTHERS = "Cold start: CPU of the rest", "s"
_GIVEN_UP = "Cold start: calls that timed out", "calls"
_RESYNC = "Resync of all agents at once", "s"
_RESYNC_CPU = "Resync: conductor CPU", "s"
_PLAN_REQUESTS = "A change: plan requests from the network's hosts", "requests"
_HINTS = "A change: hints delivered", "messages"
_STRAYS = "All changes: plan requests from other hosts", "requests"
_REQUESTS = "Neutron: requests in a poll", "requests"
_PORTS = "Neutron: ports listed", "1/s"
_STEADY_CPU = "At rest: conductor CPU", "% of a core"
_MEMORY = "Conductor memory", "MB"
_DATABASE = "Database files", "MB"
_TARGETS = {
    _PLANNED: Target(at_most=60),
    _REPORTED: Target(at_most=60),
    _GIVEN_UP: Target(at_most=0),
    _RESYNC: Target(at_most=60),
    _HINTS: Target(at_most=PORTS_PER_NETWORK),
    _STRAYS: Target(at_most=0),
    # One poll in six also lists Neutron's agents.
    _REQUESTS: Target(at_most=1.05, peer=_FEW),
    _PORTS: Target(at_most=450),
    _STEADY_CPU: Target(at_most=10),
}


def measure(effort: Effort) -> Iterator[Figure]:
    # Agents warn of each time-out, and those are counted instead.
    logging.disable(logging.WARNING)
    trial = Trial(effort)
    hosts = trial.layout.hosts
    with trial.racks(hosts[: effort.size(10, 2)]) as racks:
        racks.each(Rack.start)
        racks.until_all("report", lambda each: each.reported_at)
        trial.await_full_poll()
        trial.rest(_FEW)
    trial.await_silence()
    with trial.racks(hosts) as racks:
        trial.start_cold(racks)
        racks.settle()
        trial.rest(OURS)
        for _ in range(min(effort.rounds, MOST_ROUNDS)):
            trial.resync(racks)
        trial.change(racks, min(effort.rounds, MOST_ROUNDS))
        racks.check(trial.channels)
        trial.weigh()
        trial.rest_without_changed_since()
    for key, samples in trial.samples.items():
        yield Figure(*key, samples, _TARGETS.get(key))


class Trial:
    """A running control plane with the cloud in SQL, and what is measured."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        # Seconds in which an agent that heard a hint would have asked.
        self._grace = effort.size(0.5, 0.1)
        self.samples: dict[tuple[str, str], dict[str, list[float]]] = {}
        self.layout = Layout(effort.size(1000, 30), effort.size(10_000, 60))
        self._neutron = Remote(functools.partial(Neutron, self.layout))
        self._control = ControlPlane(
            effort.directory,
            effort.size("", "[inventory]\npoll_interval = 1\n"),
        )
        #: The ports of each channel that is bound everywhere.
        self.channels = {
            self._offer("http", 8082): [8082],
            self._offer("tcp", 1688): [1688],
            self._offer("udp", 123): [123],
        }
        for channel_id in self.channels:
            rule = {"channel_id": channel_id, "all_networks": True}
            self._control.call("POST", "/rules", rule=rule)
        self._fill()
        self._control.conductor.start()
        self._conductor = _pid(self._control.conductor.pid)

    @contextlib.contextmanager
    def racks(self, hosts: list[str]) -> Iterator[Racks]:
        """Make agents that hold nothing, and that SQL has never heard of."""
        self._control.forget_agents()
        per_rack = self._effort.size(100, 15)
        racks = Racks(self._control.config_file, self.layout, hosts, per_rack)
        with contextlib.closing(racks):
            yield racks
            self._control.check_health()

    def start_cold(self, racks: Racks) -> None:
        control = self._control
        others = {
            "simulated agents": set(racks.pids),
            "RabbitMQ": usage.family(_pid(control.broker.process.pid)),
            "MariaDB": {_pid(control.database.process.pid)},
        }
        spent = {name: _meter(*pids) for name, pids in others.items()}
        cpu, began = _meter(self._conductor), time.monotonic()
        racks.each(Rack.start)
        tallies = racks.until_all("plan", lambda each: each.planned_at)
        self._note(_PLANNED, max(x.planned_at for x in tallies) - began)
        control.await_reports(len(tallies), TIMEOUT)
        self._note(_REPORTED, time.monotonic() - began)
        tallies = list(racks.tallies().values())
        self._note(_COLD_CPU, cpu())
        for name, meter in spent.items():
            self._note(_COLD_OTHERS, meter(), name)
        self._note(_GIVEN_UP, sum(each.timeouts for each in tallies))
        racks.check(self.channels)
        carried = self.layout.carried_by(self.layout.hosts).values()
        expected = len(self.channels) * sum(map(len, carried))
        if (stored := control.reported_bindings()) != expected:
            raise RuntimeError(f"SQL has {stored} reports, not {expected}")

    def resync(self, racks: Racks) -> None:
        """Time the periodic check, at its worst: all in the same instant.

        No other follows, so that later requests are all due to changes.
        """
        cpu, began = _meter(self._conductor), time.monotonic()
        racks.each(Rack.resync, _NEVER)
        tallies = racks.until_all("resync", lambda x: x.asked_at > began)
        self._note(_RESYNC, max(x.answered_at for x in tallies) - began)
        self._note(_RESYNC_CPU, cpu())
        racks.settle()

    def change(self, racks: Racks, rounds: int) -> None:
        """Bind and unbind through the API; then add a port in Neutron."""
        extra = self._offer("tcp", 27000)
        networks = iter(self.layout.networks.values())
        strays = 0
        self._await_no_requests(racks)
        before = racks.tallies()

        def follow(network: Tenancy, bound: dict[str, list[int]]) -> None:
            nonlocal before, strays
            _await_plans(racks, network, bound)
            time.sleep(self._grace)
            after = racks.tallies()
            asked = {
                host: after[host].plan_requests - before[host].plan_requests
                for host in after
            }
            self._note(_PLAN_REQUESTS, sum(map(asked.pop, network.hosts())))
            heard = (after[x].hints - before[x].hints for x in after)
            self._note(_HINTS, sum(heard))
            before, strays = after, strays + sum(asked.values())

        for network in itertools.islice(networks, rounds):
            wanted = {"channel_id": extra, "network_id": network.id}
            made = self._control.call("POST", "/bindings", binding=wanted)
            path = f"/bindings/{made['binding']['id']}"
            follow(network, self.channels | {extra: [27000]})
            self._await_active(path)
            self._control.call("DELETE", path)
            follow(network, self.channels)
        network = next(networks)
        self.layout.add_guest(network, min(network.hosts()))
        self._neutron.begin(Neutron.put, network)()
        follow(network, self.channels)
        self._note(_STRAYS, strays)

    def await_full_poll(self) -> None:
        """Let a new conductor read every network once."""
        ports = sum(len(x.guests) + 1 for x in self.layout.networks.values())
        began = time.monotonic()
        waiting.until(
            lambda: (
                sum(
                    x.ports
                    for x in self._neutron.begin(Neutron.polls, began)()
                )
                >= ports
            ),
            "the conductor to read every network",
            TIMEOUT,
        )

    def rest(self, contender: str) -> None:
        """Watch a whole poll while agents only report and resync."""
        since = time.monotonic()

        def await_polls(count: int) -> None:
            waiting.until(
                lambda: (
                    len(self._neutron.begin(Neutron.polls, since)()) >= count
                ),
                "the conductor to poll Neutron",
                TIMEOUT,
            )

        await_polls(1)
        cpu, began = _meter(self._conductor), time.monotonic()
        await_polls(2)
        share = cpu() / (time.monotonic() - began)
        polls = self._neutron.begin(Neutron.polls, since)()
        for poll, following in itertools.pairwise(polls):
            self._note(_REQUESTS, poll.requests, contender)
            seconds = following.began - poll.began
            self._note(_PORTS, poll.ports / seconds, contender)
        self._note(_STEADY_CPU, 100 * share, contender)

    def rest_without_changed_since(self) -> None:
        """Watch a poll under Neutron's default settings, which then remain."""
        self._neutron.begin(Neutron.validate_filters)()
        self.rest(_VALIDATING)

    def weigh(self) -> None:
        self._note(_MEMORY, usage.pss_bytes([self._conductor]) / 1e6)
        self._note(_DATABASE, self._control.database_bytes() / 1e6)

    def _note(
        self, figure: tuple[str, str], value: float, contender: str = OURS
    ) -> None:
        samples = self.samples.setdefault(figure, {})
        samples.setdefault(contender, []).append(value)

    def _offer(self, protocol: str, port: int) -> str:
        channel = {
            "name": f"{protocol}-{port}",
            "protocol": protocol,
            "ports": [port],
            "backends": [{"host": "127.0.0.1"}],
            "visibility": "public",
        }
        made = self._control.call("POST", "/channels", channel=channel)
        return str(made["channel"]["id"])

    def _fill(self) -> None:
        ids = sorted(self.layout.networks)
        halves = ids[: len(ids) // 2], ids[len(ids) // 2 :]
        build = functools.partial(
            FirstCopy, self._control.config_file, self.layout
        )
        copiers = [Remote(build) for _ in halves]
        for finish in [
            copier.begin(FirstCopy.copy, half)
            for copier, half in zip(copiers, halves, strict=True)
        ]:
            finish()
        for copier in copiers:
            copier.close()

    def _await_active(self, path: str) -> None:
        waiting.until(
            lambda: (
                self._control.call("GET", path)["binding"]["status"]
                == "ACTIVE"
            ),
            "all hosts to report the binding",
            TIMEOUT,
        )

    def await_silence(self) -> None:
        """Let the conductor finish with the calls of agents that are gone."""
        _await_steady(self._control.last_report, self._grace)

    def _await_no_requests(self, racks: Racks) -> None:
        _await_steady(
            lambda: sum(x.plan_requests for x in racks.tallies().values()),
            self._grace,
        )


def _await_plans(
    racks: Racks, network: Tenancy, bound: dict[str, list[int]]
) -> None:
    """Wait until a change is on its hosts."""

    def arrived() -> bool:
        with contextlib.suppress(WrongPlan):
            racks.check(bound, network.id)
            return True
        return False

    deadline = time.monotonic() + TIMEOUT
    while not arrived():
        if time.monotonic() > deadline:
            racks.check(bound, network.id)
        time.sleep(0.2)


def _await_steady(read: Callable[[], object], grace: float) -> None:
    def steady() -> bool:
        before = read()
        time.sleep(2 * grace)
        return read() == before

    waiting.until(steady, "calls to end", TIMEOUT)


def _meter(*pids: int) -> Callable[[], float]:
    """Return what tells the CPU seconds that processes use from now on."""
    before = usage.cpu_seconds(pids)
    return lambda: usage.cpu_seconds(pids) - before


def _pid(pid: int | None) -> int:
    if pid is None:
        raise RuntimeError("a server of the benchmark has ended")
    return pid
