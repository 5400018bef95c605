"""One conductor and simulated agents, with 10 networks for each of those.

The API, the conductor, RabbitMQ and MariaDB are real. Neutron is a stand-in
that counts requests, and the agents have no data plane. Rules bind three
channels to every network.
"""

from collections.abc import Callable, Iterator
from concurrent import futures
import contextlib
import functools
import itertools
import logging
import sys
import time

from channelsvc.conductor import heartbeats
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

#: The size that the targets are about.
TARGET_HOSTS = 1000
NETWORKS_PER_HOST = 10
#: Of changes. There is one cold start, and one resync.
MOST_ROUNDS = 3

_ALONE = "no agents"
_VALIDATING = "Neutron refuses changed_since"
_NEVER = 24 * 3600
_QUICK_CONFIG = """\
[inventory]
poll_interval = 1
[agent]
report_interval = 1
"""

_PLANNED = "Cold start: until all agents have their plan", "s"
_REPORTED = "Cold start: until all statuses are stored", "s"
_COLD_CPU = "Cold start: conductor CPU", "s"
_COLD_OTHERS = "Cold start: CPU of the rest", "s"
_GIVEN_UP = "Cold start: calls that timed out", "calls"
_POSTPONED = "Cold start: calls that were postponed", "calls"
_RESYNC = "Resync of all agents at once", "s"
_RESYNC_CPU = "Resync: conductor CPU", "s"
_RESYNC_GIVEN_UP = "Resync: calls that timed out", "calls"
_MESSAGES = "A bind: messages", "messages"
_PLAN_REQUESTS = "A change: plan requests from the network's hosts", "requests"
_HINTS = "A change: hints delivered", "messages"
_STRAYS = "All changes: plan requests from other hosts", "requests"
_REQUESTS = "At rest: requests to Neutron in a poll", "requests"
_PORTS = "At rest: ports read from Neutron", "1/s"
_STEADY_CPU = "At rest: conductor CPU", "% of a core"
_DATABASE_CPU = "At rest: MariaDB CPU", "% of a core"
_STEADY_MESSAGES = "At rest: broker messages", "1/s"
_STEADY_PLANS = "At rest: plan requests", "1/s"
_STATEMENTS = "At rest: SQL statements that write", "1/s"
_ROWS = "At rest: rows written", "1/s"
_DEAD = "A dead agent shows after", "s"
_MEMORY = "Conductor memory", "MB"
_DATABASE = "Database files", "MB"
_TARGETS = {
    _REPORTED: Target(at_most=60),
    _GIVEN_UP: Target(at_most=0),
    _RESYNC: Target(at_most=60),
    _HINTS: Target(at_most=PORTS_PER_NETWORK),
    _STRAYS: Target(at_most=0),
    # One poll in six also lists Neutron's agents.
    _REQUESTS: Target(at_most=1.05, peer=_ALONE),
    _PORTS: Target(at_most=450),
    _STEADY_CPU: Target(at_most=10),
    _DEAD: Target(at_most=30),
}


def measure(effort: Effort) -> Iterator[Figure]:
    # Agents warn of each time-out, and those are counted instead.
    logging.disable(logging.WARNING)
    judged = effort.hosts == TARGET_HOSTS
    trial = Trial(effort)
    try:
        with trial.racks() as racks:
            trial.await_full_poll()
            if judged:
                trial.watch_polls(_ALONE, 1)
            trial.start_cold(racks)
            trial.resync(racks)
            trial.rest(racks)
            trial.weigh()
            trial.rest_without_changed_since()
            trial.change(racks, min(effort.rounds, MOST_ROUNDS))
            racks.each(Rack.stop)
            racks.check(trial.channels)
    finally:  # A run that fails still gives what it has measured.
        for (name, unit), samples in trial.samples.items():
            target = _TARGETS.get((name, unit)) if judged else None
            title = f"{effort.hosts:,} hosts. {name}"
            yield Figure(title, unit, samples, target)


class Trial:
    """A running control plane with the cloud in SQL, and what is measured."""

    def __init__(self, effort: Effort, config: str = "") -> None:
        self._effort, self._made_at = effort, time.monotonic()
        # Seconds in which an agent that heard a hint would have asked.
        self._grace = effort.size(0.5, 0.1)
        self.samples: dict[tuple[str, str], dict[str, list[float]]] = {}
        self.layout = Layout(
            effort.hosts, effort.hosts * effort.size(NETWORKS_PER_HOST, 2)
        )
        self._neutron = Remote(functools.partial(Neutron, self.layout))
        self._control = ControlPlane(
            effort.directory,
            effort.size("", _QUICK_CONFIG) + config,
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
        self._say("The servers have started")
        self._fill()
        self._say("SQL is filled")
        self._started_at = time.monotonic()
        self._control.conductor.start()
        self._conductor = _pid(self._control.conductor.pid)

    @contextlib.contextmanager
    def racks(self) -> Iterator[Racks]:
        """Make agents that hold nothing, and that SQL has never heard of."""
        hosts, per_rack = self.layout.hosts, self._effort.size(100, 15)
        racks = Racks(
            self._control.config_file,
            self.layout,
            hosts,
            per_rack,
            self._effort.size(10, 0),
        )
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
        self._note(_POSTPONED, sum(each.postponed for each in tallies))
        racks.check(self.channels)
        carried = self.layout.carried_by(self.layout.hosts).values()
        expected = len(self.channels) * sum(map(len, carried))
        if (stored := control.reported_bindings()) != expected:
            raise RuntimeError(f"SQL has {stored} reports, not {expected}")

    def resync(self, racks: Racks) -> None:
        """Time it at its worst: all agents in the same instant."""
        racks.settle()
        if len(self.layout.hosts) >= heartbeats.FEWEST_HOSTS:
            # The first to report did so while the fleet was still small.
            waiting.until(
                lambda: (
                    sum(racks.each(Rack.beating)) == len(self.layout.hosts)
                ),
                "all agents to send heartbeats",
                TIMEOUT,
            )
        given_up = sum(x.timeouts for x in racks.tallies().values())
        cpu, began = _meter(self._conductor), time.monotonic()
        racks.each(Rack.resync)
        tallies = racks.until_all("resync", lambda x: x.asked_at > began)
        self._note(_RESYNC, max(x.answered_at for x in tallies) - began)
        self._note(_RESYNC_CPU, cpu())
        given_up = sum(x.timeouts for x in tallies) - given_up
        self._note(_RESYNC_GIVEN_UP, given_up)
        racks.settle()

    def change(self, racks: Racks, rounds: int) -> None:
        """Bind and unbind through the API; then add a port in Neutron."""
        extra = self._offer("tcp", 27000)
        networks = iter(self.layout.networks.values())
        strays = 0
        racks.each(Rack.stop_resyncs, _NEVER)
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
            sent = sum(x.change_messages for x in racks.tallies().values())
            made = self._control.call("POST", "/bindings", binding=wanted)
            path = f"/bindings/{made['binding']['id']}"
            follow(network, self.channels | {extra: [27000]})
            self._await_active(path)
            now = sum(x.change_messages for x in racks.tallies().values())
            self._note(_MESSAGES, now - sent)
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
        began = self._started_at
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
        self._say("The conductor has read every network")

    def rest(self, racks: Racks) -> None:
        """Watch a fleet in which nothing changes, but that one agent dies."""
        control, victim = self._control, self.layout.hosts[-1]

        def totals() -> dict[tuple[str, str], float]:
            statements, rows = control.writes()
            database = _pid(control.database.process.pid)
            tallies = racks.tallies().values()
            return {
                _STEADY_MESSAGES: sum(each.messages for each in tallies),
                _STEADY_PLANS: sum(each.plan_requests for each in tallies),
                _STATEMENTS: statements,
                _ROWS: rows,
                _DATABASE_CPU: 100 * usage.cpu_seconds([database]),
            }

        racks.each(Rack.spread)
        # Checks time out when all are made at once, and each leaves one owed.
        self._say(f"{sum(racks.each(Rack.owing_resyncs))} agents owe a resync")
        waiting.until(
            lambda: not any(racks.each(Rack.owing_resyncs)),
            "every agent to resync after a check",
            TIMEOUT,
        )
        racks.each(Rack.kill_after_next_message, victim)
        with futures.ThreadPoolExecutor(1) as pool:
            shown = pool.submit(self._await_death, victim)
            before, began = totals(), time.monotonic()
            self.watch_polls(OURS, 3)
            after, seconds = totals(), time.monotonic() - began
            for figure in before:
                self._note(figure, (after[figure] - before[figure]) / seconds)
            self._note(_DEAD, shown.result() - racks.tallies()[victim].died_at)
        if self._effort.quick:
            # On a busy machine, others miss an interval of a second too.
            waiting.until(
                lambda: control.dead_agents() == [victim],
                "the other agents to report",
                TIMEOUT,
            )
        elif (dead := control.dead_agents()) != [victim]:
            raise RuntimeError(f"these agents count as dead: {dead}")
        racks.each(Rack.revive, victim)

    def _await_death(self, host: str) -> float:
        """Return when the API first calls a host dead."""
        deadline, path = time.monotonic() + TIMEOUT, f"/agents/{host}"
        while time.monotonic() < deadline:
            if not self._control.call("GET", path)["agent"]["alive"]:
                return time.monotonic()
            time.sleep(0.2)
        raise TimeoutError(f"{host} still counts as alive")

    def watch_polls(self, contender: str, count: int) -> None:
        """Measure over so many whole polls of Neutron."""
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
        await_polls(1 + count)
        share = cpu() / (time.monotonic() - began)
        *polls, following = self._neutron.begin(Neutron.polls, since)()
        for poll in polls:
            self._note(_REQUESTS, poll.requests, contender)
        seconds = following.began - polls[0].began
        self._note(_PORTS, sum(x.ports for x in polls) / seconds, contender)
        self._note(_STEADY_CPU, 100 * share, contender)

    def rest_without_changed_since(self) -> None:
        """Watch a poll under Neutron's default settings, which then remain."""
        self._neutron.begin(Neutron.validate_filters)()
        self.watch_polls(_VALIDATING, 1)

    def start_notifications(self, topic: str) -> None:
        """Let Neutron send them, and wait until polls rely on that."""
        config = str(self._control.config_file)
        self._neutron.begin(Neutron.send_notifications, config, topic)()
        waiting.until(
            lambda: self._control.count(
                "leases where holder like '% notifications'"
            ),
            "polls to rely on notifications",
            TIMEOUT,
        )
        self._control.check_health()

    def weigh(self) -> None:
        self._note(_MEMORY, usage.pss_bytes([self._conductor]) / 1e6)
        self._note(_DATABASE, self._control.database_bytes() / 1e6)

    def _note(
        self, figure: tuple[str, str], value: float, contender: str = OURS
    ) -> None:
        samples = self.samples.setdefault(figure, {})
        samples.setdefault(contender, []).append(value)
        name, unit = figure
        self._say(f"{name} ({contender}): {value:.4g} {unit}")

    def _say(self, progress: str) -> None:
        if not self._effort.quick:  # A run takes minutes.
            at = time.monotonic() - self._made_at
            print(f"{at:4.0f} s  {progress}", file=sys.stderr, flush=True)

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
