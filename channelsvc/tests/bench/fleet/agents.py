"""Agents with no data plane, many to a process.

Each has the real agent's fetcher, store, reporter and RPC client, with their
threads, time-outs and retries, wired as ``agent.service`` wires them. What is
simulated is the host: it has an OVN namespace for each network that it has a
guest on, and serves every binding at once. It holds its plan as
``light_plans`` says. The agents of a process share its connections to the
broker, and one queue that takes the hints of them all.
"""

from collections.abc import Iterable, Mapping
import gc
import hashlib
import json
import math
import os
import pathlib
import random
import sys
import threading
import time
from typing import Any, NamedTuple, cast

import kombu
from oslo_config import cfg
import oslo_messaging

from channelsvc.agent.status import SERVING, Status
from channelsvc.agent.sync.fetcher import Fetcher
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.model.wire.hint import Hint
from channelsvc.model.wire.plan import HostPlan, PlanRequest
from channelsvc.model.wire.report import SUMMARY_ANCHOR, Receipt, Report
from channelsvc.rpc import agent as hints
from channelsvc.rpc import conductor as rpc
from channelsvc.rpc import serialization, transport
from channelsvc.tests.bench.fleet import control, light_plans

# A real agent has a processor of its own, and takes a reply as it comes. So a
# rack's agents work on plans one at a time, or the thread that takes all their
# replies would wait for the interpreter until their calls timed out.
_WORKING_ON_A_PLAN = threading.Lock()


class Tally(NamedTuple):
    """What one agent has done. Times are the monotonic clock's, or 0."""

    plan_requests: int
    hints: int
    #: All that the broker carried to it or from it, and those of them that
    #: would not have been sent at rest.
    messages: int
    change_messages: int
    #: Calls of any kind that it gave up on.
    timeouts: int
    postponed: int
    #: When it first had a whole plan.
    planned_at: float
    #: When a conductor first took its report.
    reported_at: float
    #: Since when it has been trying to deliver a report.
    reporting_since: float
    #: When the latest answered plan request was made, and answered.
    asked_at: float
    answered_at: float
    died_at: float


class AppliedPlan(NamedTuple):
    """What an agent has of a network."""

    revision: int
    cidrs: list[str]
    #: The ports of each bound channel.
    channels: dict[str, list[int]]
    callers: bytes

    def digest(self) -> bytes:
        return hashlib.sha1(repr(self[:3]).encode() + self.callers).digest()


class _CountingClient(rpc.ConductorClient):
    def __init__(self, bus: oslo_messaging.Transport) -> None:
        super().__init__(bus)
        self.plan_requests = self.timeouts = 0
        self.messages = self.change_messages = 0
        self.dying, self.died_at = False, 0.0
        self.reported_at = self.reporting_since = 0.0
        self.last_plan = 0.0, 0.0

    def alive(self, host: str) -> None:
        self._count_sign_of_life(1)
        super().alive(host)

    def check(self, host: str, anchors: list[str]) -> str | None:
        self._count_sign_of_life(2)
        try:
            return super().check(host, anchors)
        except rpc.Unavailable:
            self.timeouts += 1
            raise

    def _count_sign_of_life(self, messages: int) -> None:
        self.messages += messages
        if self.dying:
            self.dying, self.died_at = False, time.monotonic()

    def get_plan(
        self, request: PlanRequest, timeout: float = rpc.PLAN_TIMEOUT
    ) -> HostPlan:
        self.plan_requests += 1
        self.messages += 2
        self.change_messages += 2
        asked_at = time.monotonic()
        try:
            answer = self._calls.call(
                "get_plan", timeout, request=serialization.dump(request)
            )
        except rpc.Unavailable:
            self.timeouts += 1
            raise
        self.last_plan = asked_at, time.monotonic()
        with _WORKING_ON_A_PLAN:
            return light_plans.load(str(answer))

    def report(self, report: Report) -> Receipt:
        self._count_sign_of_life(2)
        if report.bindings or report.dropped_bindings:
            self.change_messages += 2
        self.reporting_since = self.reporting_since or time.monotonic()
        try:
            receipt = super().report(report)
        except rpc.Unavailable:
            self.timeouts += 1
            raise
        self.reported_at = self.reported_at or time.monotonic()
        self.reporting_since = 0.0
        return receipt


class _Store(PlanStore):
    def accept(self, answer: HostPlan, asked_at: float = -math.inf) -> None:
        with _WORKING_ON_A_PLAN:
            super().accept(answer, asked_at)


class _HostOptions(NamedTuple):
    """All that the agent's parts read, at a fraction of the cost."""

    host: str
    agent: Any


class _Agent:
    def __init__(
        self,
        conf: cfg.ConfigOpts,
        bus: oslo_messaging.Transport,
        host: str,
        network_ids: Iterable[str],
    ) -> None:
        conf = cast(cfg.ConfigOpts, _HostOptions(host, conf.agent))
        anchors = {f"namespace:ovnmeta-{key}" for key in network_ids}
        self._planned_at = 0.0
        self.hints = 0
        self.client = client = _CountingClient(bus)
        self.store = _Store(self._plan_changed)
        self.fetcher = Fetcher(
            conf, client, self.store, anchors.copy, lambda _: None
        )
        self.reporter = Reporter(
            conf,
            client,
            lambda: anchors | {SUMMARY_ANCHOR},
            self.fetcher.resync,
            working=lambda: not client.died_at,
            check=self.fetcher.check,
        )

    def hear(self, hint: Hint) -> None:
        self.hints += 1
        self.fetcher.on_hint(hint)

    def tally(self) -> Tally:
        client = self.client
        return Tally(
            client.plan_requests,
            self.hints,
            client.messages + 2 * client.postponed + self.hints,
            client.change_messages + self.hints,
            client.timeouts,
            client.postponed,
            self._planned_at,
            client.reported_at,
            client.reporting_since,
            *client.last_plan,
            client.died_at,
        )

    def applied_plan(self, network_id: str) -> AppliedPlan:
        with self.store.lock:
            stored = self.store.networks[network_id]
            return AppliedPlan(
                stored.plan.revision,
                stored.plan.cidrs,
                {
                    each.channel_id: self.store.channels[each.channel_id].ports
                    for each in stored.plan.bindings
                },
                stored.callers,
            )

    def _plan_changed(self, network_ids: set[str], *_: set[str]) -> None:
        for network_id in network_ids:
            self.reporter.update(
                network_id,
                (
                    Status(
                        binding.id,
                        binding.channel_id,
                        binding.revision,
                        self.store.channels[binding.channel_id].revision,
                        SERVING,
                        (LINK_LOCAL_IPV4, LINK_LOCAL_IPV6),
                    )
                    for binding in self.store.networks[
                        network_id
                    ].plan.bindings
                ),
            )
        if self.store.fresh and not self._planned_at:
            self._planned_at = time.monotonic()
            self.reporter.begin()


class Rack:
    """The agents of one process. They wait for :meth:`start`."""

    def __init__(
        self,
        config: pathlib.Path,
        carried: Mapping[str, set[str]],
        niceness: int,
    ) -> None:
        # A collection stops all of the rack's agents, so make them rare.
        gc.set_threshold(100_000)
        # Each thread that waits for the interpreter wakes this often. At the
        # default of 5 ms, thousands of them would swamp the machine.
        sys.setswitchinterval(0.02)
        # Real agents take no CPU from the control plane.
        os.nice(niceness)
        light_plans.install()
        self._conf = control.read_config(config)
        bus = transport.connect(self._conf)
        self._agents = {
            host: _Agent(self._conf, bus, host, network_ids)
            for host, network_ids in carried.items()
        }
        # This also declares the exchange that the queue is bound to.
        hints.hint_server(bus, f"rack-{min(carried)}", self._hear_all).start()
        self._subscribe()

    def start(self) -> None:
        for agent in self._agents.values():
            agent.fetcher.task.start()
            agent.reporter.task.start()
            agent.reporter.heartbeat.task.start()

    def stop(self) -> None:
        """End the agents' threads, which would compete with a long check."""
        for agent in self._agents.values():
            agent.fetcher.task.stop(0)
            agent.fetcher.stop(0)
            agent.reporter.task.stop(0)
            agent.reporter.heartbeat.task.stop(0)

    def resync(self) -> None:
        """Have all resync now; after a check, if they make checks."""
        for agent in self._agents.values():
            agent.fetcher._verified = None
            if agent.reporter.heartbeat.beating:
                agent.reporter.heartbeat.check_in(0)
            else:
                agent.fetcher.resync()

    def beating(self) -> int:
        return sum(x.reporter.heartbeat.beating for x in self._agents.values())

    def owing_resyncs(self) -> int:
        """Count the agents that will resync whatever their next check says.

        Their last resync followed a timer, and so has no digest to compare.
        """
        return sum(
            x.reporter.heartbeat.beating and x.fetcher._verified is None
            for x in self._agents.values()
        )

    def spread(self) -> None:
        """Put the agents' timers out of step, as a long run would."""
        agent_options = self._conf.agent
        period = agent_options.resync_interval - agent_options.report_interval
        for agent in self._agents.values():
            delay = random.uniform(0, period)
            if agent.reporter.heartbeat.beating:
                agent.reporter.heartbeat.check_in(delay)
                # As after any check, these timers follow the next one.
                agent.reporter._excused_until = (
                    time.monotonic() + delay + rpc.TIMEOUT
                )
                delay += agent_options.report_interval
            agent.fetcher._resync_at = time.monotonic() + delay
            agent.fetcher.task.trigger()

    def stop_resyncs(self, seconds: int) -> None:
        """Let later requests all be due to changes."""
        self._conf.set_override("resync_interval", seconds, "agent")
        for agent in self._agents.values():
            agent.fetcher._resync_at = time.monotonic() + seconds
            agent.reporter.heartbeat.check_in(seconds)

    def kill_after_next_message(self, host: str) -> None:
        """That is the moment from which a death takes longest to show."""
        if host in self._agents:
            self._agents[host].client.dying = True

    def revive(self, host: str) -> None:
        if host in self._agents:
            self._agents[host].client.died_at = 0.0

    def tallies(self) -> dict[str, Tally]:
        return {host: each.tally() for host, each in self._agents.items()}

    def applied_plans(
        self, wanted: Mapping[str, str]
    ) -> dict[str, AppliedPlan]:
        """Return, by network, what a chosen host has, if it is one of ours."""
        return {
            network_id: self._agents[host].applied_plan(network_id)
            for network_id, host in wanted.items()
            if host in self._agents
        }

    def digests(self, only: str | None) -> dict[str, dict[str, bytes]]:
        """Return what each agent has of one network, or of all."""
        return {
            host: {
                key: agent.applied_plan(key).digest()
                for key in list(agent.store.networks)
                if only in (None, key)
            }
            for host, agent in self._agents.items()
        }

    def _subscribe(self) -> None:
        """Bind one queue as each agent's RPC server would bind its own."""
        url = self._conf.transport_url.replace("rabbit", "amqp", 1)
        connection = kombu.Connection(url)
        channel: Any = connection.channel()
        queue = channel.queue_declare(exclusive=True).queue
        for host in self._agents:
            key = f"{hints.TOPIC}.{host}"
            channel.queue_bind(queue, transport.EXCHANGE, key)
        channel.basic_consume(queue, no_ack=True, callback=self._hear)

        def listen() -> None:
            while True:
                connection.drain_events()

        threading.Thread(target=listen, daemon=True).start()

    def _hear(self, message: Any) -> None:
        key = message.delivery_info["routing_key"]
        agent = self._agents[key.removeprefix(f"{hints.TOPIC}.")]
        sent = json.loads(json.loads(message.body)["oslo.message"])
        agent.hear(serialization.load(Hint, sent["args"]["hint"]))

    def _hear_all(self, hint: Hint) -> None:
        for agent in self._agents.values():
            agent.hear(hint)
