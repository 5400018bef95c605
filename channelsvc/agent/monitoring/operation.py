"""Works out which backends answer each binding on this host. No I/O.

Backends are shared, so one binding's traffic speaks for all of its channel's.
But a guest can bring some failures about, by dialling a closed port or by
sending what a backend ignores. Those count only for the guest's own binding.
"""

from collections.abc import Callable, Mapping, Sequence
import math
from typing import Literal, NamedTuple

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy.observations import ServerObservations
from channelsvc.agent.haproxy.statistics import ChannelStatistics
from channelsvc.agent.sync.traffic import Operations, by_backend
from channelsvc.model.intent import kinds
from channelsvc.model.wire.operation import Reach
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.relay.api import messages

#: Seconds for which an answer counts, if no failure follows it.
ANSWER_SECONDS = 300

_State = Literal["up", "erratic", "untried", "down"]
_BEST_FIRST: list[_State] = ["up", "erratic", "untried", "down"]


class _Server(NamedTuple):
    """One address of a backend: for most bindings, and for the exceptions."""

    state: _State
    exceptions: Mapping[str, _State] = {}


class _Connections(NamedTuple):
    """A binding's totals, and the last samples before each of them grew."""

    begun: int = 0
    ended: int = 0
    begun_after: float = -math.inf
    ended_after: float = -math.inf


class OperationTracker:
    """Turns samples of the data plane into each binding's operation."""

    def __init__(self) -> None:
        # By channel, for those that are http or inbound; then by binding.
        self._connections: dict[str, dict[str, _Connections]] = {}
        self._sampled_at = -math.inf

    def observe(
        self,
        channels: Sequence[ResolvedChannel],
        channel_of: Callable[[str], str | None],
        counters: messages.Counters,
        http: Mapping[str, ChannelStatistics],
    ) -> Operations:
        """Take a sample. ``http`` must have been read before ``counters``.

        :param channel_of: the channel of each binding on this host.
        """
        now = counters.taken_at
        seen = by_backend(counters)
        found = Operations({}, {}, frozenset(counters.refusing or ()))
        for channel in channels:
            plan = channel.plan
            if not (plan.backends and channel.settled):
                continue
            if plan.protocol == "http":
                if plan.id not in http:
                    found.by_channel[plan.id] = "unmeasured"
                    continue
                # As of the last sample, so that ``http`` has any answer that
                # they got.
                own = self._connections.get(plan.id, {})
                backends = [
                    [_of_haproxy(each, plan, own, now) for each in servers]
                    for servers in http[plan.id].observations
                ]
            elif counters.refusing is None:  # The first release's relay.
                found.by_channel[plan.id] = None
                continue
            else:
                usage = counters.channels.get(plan.id, messages.Usage())
                backends = [
                    [
                        _of_relay(
                            seen.get(
                                (
                                    plan.id,
                                    address,
                                    backend.port,
                                    backend.port_id,
                                )
                            ),
                            plan.protocol,
                            usage.open_connections > 0,
                            now,
                        )
                        for address in channel.addresses[backend.name]
                    ]
                    for backend in plan.undrained_backends
                ]
            found.by_channel[plan.id] = _reach(backends, "")
            singled_out = {
                binding_id
                for servers in backends
                for server in servers
                for binding_id in server.exceptions
            }
            for binding_id in singled_out:
                found.by_binding[binding_id] = _reach(backends, binding_id)
        self._note_connections(channels, channel_of, counters)
        for binding_id, dialled in (counters.dialled or {}).items():
            own = self._connections.get(channel_of(binding_id) or "", {})
            known = own.get(binding_id, _Connections())
            held = known.begun > known.ended
            found.by_binding[binding_id] = _of_guests(dialled, held, now)
        return found

    def _note_connections(
        self,
        channels: Sequence[ResolvedChannel],
        channel_of: Callable[[str], str | None],
        counters: messages.Counters,
    ) -> None:
        last, self._sampled_at = self._sampled_at, counters.taken_at
        self._connections = {
            plan.id: self._connections.get(plan.id, {})
            for plan in (each.plan for each in channels)
            if plan.protocol == "http" or plan.direction == "inbound"
        }
        for binding_id, usage in counters.bindings.items():
            own = self._connections.get(channel_of(binding_id) or "")
            if own is None:
                continue
            old = own.get(binding_id, _Connections())
            ended = usage.connections - usage.open_connections
            own[binding_id] = _Connections(
                usage.connections,
                ended,
                last if usage.connections > old.begun else old.begun_after,
                last if ended > old.ended else old.ended_after,
            )
        # The sample after a binding's removal is a whole one.
        for own in () if counters.partial else self._connections.values():
            for binding_id in own.keys() - counters.bindings.keys():
                del own[binding_id]


def _reach(backends: Sequence[Sequence[_Server]], binding_id: str) -> Reach:
    """Combine backends, each of which is as good as its best address."""
    states = {
        min(
            (x.exceptions.get(binding_id, x.state) for x in servers),
            key=_BEST_FIRST.index,
            default="down",
        )
        for servers in backends
    }
    if states <= {"down"}:  # With none, every backend is drained.
        return "none"
    if states & {"down", "erratic"}:
        return "some"
    return "all" if "up" in states else "untried"


def _of_guests(dialled: messages.Dialled, held: bool, now: float) -> Reach:
    """Tell which of an inbound binding's guests answer."""
    at = -math.inf if dialled.answered_at is None else dialled.answered_at
    answering = dialled.answering and (held or now - at < ANSWER_SECONDS)
    if dialled.failing:
        return "some" if answering else "none"
    return "all" if answering else "untried"


def _of_relay(
    health: messages.BackendHealth | None,
    protocol: str,
    held: bool,
    now: float,
) -> _Server:
    """``held`` says that the channel has open connections."""
    if health is None or (seen := health.observed) is None:
        return _Server("untried")
    age = now - (-math.inf if seen.answered_at is None else seen.answered_at)
    # Checks use TCP, on which a backend of UDP need not listen.
    replying = protocol != "tcp" and age < messages.FAILURE_SECONDS
    if seen.down_at is not None or (seen.check_fails and not replying):
        return _Server("down")
    if seen.doubted_at is None:
        up = age < ANSWER_SECONDS or (held and seen.answered_at is not None)
    else:
        up = age < messages.FAILURE_SECONDS
    return _Server(
        "up" if up or seen.check_passes else "untried",
        dict.fromkeys(seen.failed_at, "down"),
    )


def _of_haproxy(
    seen: ServerObservations,
    plan: ChannelPlan,
    tried: Mapping[str, _Connections],
    now: float,
) -> _Server:
    """``tried`` has the connections of the channel's bindings."""
    if seen.check is False:
        return _Server("down")
    kind = plan.kind
    assert isinstance(kind, kinds.Proxied)
    passing = kind.health_check if seen.check else None
    failed_at = max(seen.unreachable_at, seen.unanswered_at)
    doubted = failed_at > seen.answered_at
    lasts = messages.FAILURE_SECONDS if doubted else ANSWER_SECONDS
    up = passing or now - seen.answered_at < lasts
    usual: _State = "up" if up else "untried"
    old = now - failed_at >= messages.FAILURE_SECONDS
    if old or failed_at < seen.answered_at:
        return _Server(usual)
    one_port = len(plan.ports) == 1 or all(x.port for x in plan.backends)
    if one_port and seen.unreachable_at == failed_at:
        if passing and now - failed_at > 2 * passing.interval:
            return _Server("up")  # It has passed a check since.
        return _Server("down" if doubted else "erratic")
    # HAProxy counts by channel. But a connection that began and ended after
    # the server's last answer had none from it.
    failed = [
        key
        for key, each in tried.items()
        if min(each.begun_after, each.ended_after) > seen.answered_at
    ]
    return _Server(usual, dict.fromkeys(failed if doubted else (), "down"))
