"""Metrics of the whole deployment, gathered at each scrape."""

from collections.abc import Iterator
import logging
import time

from prometheus_client import registry
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
import sqlalchemy as sa

from channelsvc import stuck_threads
from channelsvc.db import engine, locks
from channelsvc.db.observed import agents, members, placements
from channelsvc.db.tables import intent
from channelsvc.rpc import health
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)


class DeploymentCollector(registry.Collector):
    def __init__(self, database: engine.Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Gauge]:
        gauges = []
        try:
            with self._database.reading() as connection:
                gauges = list(_count(connection))
        except engine.FAILURES as error:
            LOG.warning("Could not count for the metrics: %s", error)
        yield from gauges
        yield Gauge(
            "channelsvc_api_database_up",
            "Whether the database answered this scrape.",
            value=bool(gauges),
        )


class BusCollector(registry.Collector):
    def __init__(self, monitor: health.Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Gauge]:
        found = self._monitor.current()
        yield Gauge(
            "channelsvc_api_broker_up",
            "0 if the broker is down, or refuses the queue options.",
            value=not found.cause,
        )
        yield Gauge(
            "channelsvc_api_conductor_up",
            "0 if the broker says that no conductor listens.",
            value=found.conductor != "down",
        )


class WriteCollector(registry.Collector):
    """What this process's writes have cost in locks and in hints."""

    def __init__(self, waits: locks.Waits, agents: AgentClient) -> None:
        self._waits, self._agents = waits, agents

    def collect(self) -> Iterator[Counter]:
        for name, meaning, label, values in (
            (
                "locks",
                "Turns taken at the intent lock, whole or by projects.",
                "extent",
                self._waits.counts,
            ),
            (
                "lock_wait_seconds",
                "Time spent getting those turns.",
                "extent",
                self._waits.seconds,
            ),
            (
                "hints",
                "Hints cast to one host, broadcast to all, or dropped.",
                "outcome",
                self._agents.counts,
            ),
        ):
            counter = Counter(
                f"channelsvc_api_{name}", meaning, labels=[label]
            )
            for key, value in values.items():
                counter.add_metric([key], value)
            yield counter


class ThreadCollector(registry.Collector):
    def collect(self) -> Iterator[Gauge]:
        yield Gauge(
            "channelsvc_api_stuck_threads",
            "Threads that have made no progress for 20 seconds.",
            value=stuck_threads.count(),
        )


def _count(connection: sa.Connection) -> Iterator[Gauge]:
    for column in intent.channels.c.protocol, intent.bindings.c.decision:
        noun = column.table.name
        gauge = Gauge(
            f"channelsvc_{noun}", f"All {noun}.", labels=[column.name]
        )
        for value, count in connection.execute(
            sa.select(column, sa.func.count()).group_by(column)
        ):
            gauge.add_metric([value], count)
        yield gauge
    now = time.time()
    found, load = agents.find(connection), placements.load(connection)
    yield Gauge(
        "channelsvc_draining_ports",
        "The ports that drained gateways still hold.",
        value=sum(load.get(agent.host, 0) for agent in found if agent.drain),
    )
    alive = [agent.alive(now) for agent in found]
    gauge = Gauge("channelsvc_agents", "All agents.", labels=["state"])
    gauge.add_metric(["alive"], alive.count(True))
    gauge.add_metric(["silent"], alive.count(False))
    yield gauge
    states = members.states(connection, now)
    gauge = Gauge(
        "channelsvc_inventory_conductors",
        "Conductors, by how they find Neutron's changes.",
        labels=["state"],
    )
    for state in members.STATES:
        gauge.add_metric([state], states.count(state))
    yield gauge
    behind = agents.behind(connection)
    yield Gauge(
        "channelsvc_agents_behind",
        "Live agents whose statuses are out of date after a lost report.",
        value=sum(x.host in behind and x.alive(now) for x in found),
    )
