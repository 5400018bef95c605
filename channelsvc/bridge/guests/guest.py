"""One guest's side of the bus: its queues, subscription and publishing."""

import asyncio
import collections
from collections.abc import Callable, Mapping
import dataclasses
import logging
import math
from typing import Protocol

from channelguest import framing
from channelsvc.bridge import protocol
from channelsvc.bridge.bus import base
from channelsvc.bridge.guests.rate_limit import RateLimiter
from channelsvc.bridge.messages import envelope, policy
from channelsvc.bridge.messages.calls import CallTracker
from channelsvc.bridge.messages.journal import Call
from channelsvc.bridge.messages.reply_queue import ReplyQueue
from channelsvc.host.meter import Tally

LOG = logging.getLogger(__name__)

# Each subscription is several round trips on the connection that all share.
_SUBSCRIPTION_SPACING = 0.5
_MAX_UNCONFIRMED = 64
_RECENT_SECONDS = 60

Counters = dict[str, collections.Counter[str]]


def _counters() -> Counters:
    return collections.defaultdict(collections.Counter)


@dataclasses.dataclass(frozen=True)
class Limits:
    """The [bridge] options that bound each guest."""

    max_bytes: int
    max_depth: int
    rate: int
    bytes_per_second: int
    timeout: float
    calls: int
    call_seconds: float
    max_answer_bytes: int


@dataclasses.dataclass(frozen=True)
class GuestContext:
    """What all the guests of a bridge have in common."""

    loop: asyncio.AbstractEventLoop
    limits: Limits
    buses: Mapping[str, base.Bus]
    calls: CallTracker
    #: By bus.
    reply_queues: Mapping[str, ReplyQueue]
    messages: Counters = dataclasses.field(default_factory=_counters)
    faults: Counters = dataclasses.field(default_factory=_counters)


@dataclasses.dataclass(frozen=True, slots=True)
class PendingDelivery:
    """A request that a guest has yet to acknowledge."""

    id: str
    call: Call | None
    acknowledge: Callable[[], None]


class ServerLink(Protocol):
    """A link that leads to an RPC server."""

    def deliver(self, delivery: PendingDelivery, data: bytes) -> None: ...


class Guest:
    """Consumes the guest's queues only while an RPC server in it listens."""

    def __init__(self, spec: protocol.Guest, context: GuestContext) -> None:
        self.spec = spec
        self.context = context
        self.rate_limiter = RateLimiter(*self._rates())
        #: The traffic on its link that has yet to be recorded.
        self.tally = Tally.of(
            spec.channel_id, spec.project_id, spec.instance_id
        )
        #: Its calls that await an answer, over all of its sessions.
        self.open_calls = 0
        self._faulted_at: dict[str, float] = {}
        self._server_links: list[ServerLink] = []
        self._subscription: base.Subscription | None = None
        self._subscribed_at = -math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._unconfirmed = self._unconfirmed_bytes = 0
        self._declaration = base.QueueDeclaration(policy.queues(spec))
        #: This bridge's configuration, or its release, rules the guest out.
        self.rejected = (
            spec.bus not in context.buses
            or spec.exchange not in self._bus.exchanges
            or spec.unsupported is not None
        )
        if not self.rejected:
            self._bus.declare(self._declaration)
        self._prepare_for_calls()

    @property
    def _bus(self) -> base.Bus:
        return self.context.buses[self.spec.bus]

    def state(self, attached: bool, connected: bool) -> protocol.GuestState:
        return protocol.GuestState(
            queued=self._declaration.state == "declared",
            refused=self._declaration.state == "refused",
            awaits_exchange=self._declaration.state == "no_exchange",
            attached=attached,
            connected=connected,
            listening=bool(self._server_links),
            recent_faults=tuple(
                reason
                for reason, moment in self._faulted_at.items()
                if self.context.loop.time() - moment < _RECENT_SECONDS
            ),
        )

    def set_policy(self, new: protocol.Policy) -> None:
        self.spec = dataclasses.replace(self.spec, policy=new)
        self.rate_limiter.set_rates(*self._rates())
        self._faulted_at.clear()  # The change may have been their remedy.
        self._prepare_for_calls()

    def close(self) -> None:
        """Stop renewing its queues. Its links must be closed first."""
        if not self.rejected:
            self._bus.forget(self._declaration)

    def count(self, kind: str) -> None:
        self.context.messages[self.spec.channel_id][kind] += 1

    def count_fault(self, reason: str) -> None:
        self.context.faults[self.spec.channel_id][reason] += 1
        if self.spec.policy.guest_calls and reason in protocol.REPORTED_FAULTS:
            self._faulted_at[reason] = self.context.loop.time()

    def add_server_link(self, link: ServerLink) -> None:
        """Add a link. The first gets every message; the others stand by.

        That keeps casts in order, and each in one process's memory.
        """
        if link not in self._server_links:
            self._server_links.append(link)
            self._subscribe()

    def remove_server_link(self, link: ServerLink) -> None:
        """Remove a link, and requeue what it has not acknowledged."""
        if link not in self._server_links:
            return
        if link is self._server_links[0] and self._subscription is not None:
            self._subscription.close()
            self._subscription = None
        self._server_links.remove(link)
        self._subscribe()

    def publish(
        self, message: base.OutgoingMessage, done: Callable[[bool], None]
    ) -> None:
        """Publish, unless the broker is behind with this guest's messages."""

        def settled(taken: bool) -> None:
            self._unconfirmed -= 1
            self._unconfirmed_bytes -= len(message.body)
            done(taken)

        if (
            self._unconfirmed >= _MAX_UNCONFIRMED
            or self._unconfirmed_bytes >= self.context.limits.max_bytes
        ):
            done(False)
            return
        self._unconfirmed += 1
        self._unconfirmed_bytes += len(message.body)
        self._bus.publish(message, settled)

    def _prepare_for_calls(self) -> None:
        if self.spec.policy.guest_calls and not self.rejected:
            self.context.reply_queues[self.spec.bus].open()

    def _rates(self) -> tuple[int, int]:
        chosen, default = self.spec.policy, self.context.limits
        return (
            chosen.rate or default.rate,
            chosen.bytes_per_second or default.bytes_per_second,
        )

    def _subscribe(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._subscription is not None or not self._server_links:
            return
        loop = self.context.loop
        due = self._subscribed_at + _SUBSCRIPTION_SPACING
        if loop.time() < due:
            self._timer = loop.call_at(due, self._subscribe)
            return
        LOG.info("Instance %s listens on %s", *self._names())
        self._subscribed_at = loop.time()
        self._subscription = self._bus.subscribe(
            self._declaration.queues, self._deliver
        )

    def _deliver(self, delivery: base.Delivery) -> None:
        call = None
        try:
            request = envelope.parse(delivery.body)
            call = CallTracker.of(request, self.spec.bus, delivery.lifetime)
            data = framing.encode(policy.to_guest(self.spec, request))
            if len(data) > framing.MAX_BYTES_TO_GUEST:
                raise policy.Refused(
                    "too_large_for_guest",
                    f"the message is {len(data)} bytes, and a guest takes "
                    f"at most {framing.MAX_BYTES_TO_GUEST}",
                )
        except (policy.Refused, ValueError, RecursionError) as error:
            self.count_fault(getattr(error, "reason", "not_rpc"))
            LOG.warning(
                "Refused a message to instance %s on %s: %s",
                *self._names(),
                error,
            )
            if call is not None:
                self.context.calls.fail(call, str(error), maybe_ran=False)
            delivery.acknowledge()
            return
        pending = PendingDelivery(request.id, call, delivery.acknowledge)
        self._server_links[0].deliver(pending, data)

    def _names(self) -> tuple[str, str]:
        return self.spec.instance_id, f"channel {self.spec.channel_id}"
