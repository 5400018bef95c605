"""One guest on the bus: its queues, and who in it takes their messages."""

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
from channelsvc.bridge.bus.config import Section
from channelsvc.bridge.guests.rate_limit import Allowance
from channelsvc.bridge.messages import envelope, policy
from channelsvc.bridge.messages.calls import Call, Calls

LOG = logging.getLogger(__name__)

# Each subscription is several round trips on the connection that all share.
_SUBSCRIPTION_SPACING = 0.5
_MOST_UNCONFIRMED = 64

Tally = dict[str, collections.Counter[str]]


def _tally() -> Tally:
    return collections.defaultdict(collections.Counter)


@dataclasses.dataclass(frozen=True)
class Limits:
    """The [bridge] options that bound each guest."""

    max_bytes: int
    max_depth: int
    rate: int
    bytes_per_second: int
    patience: float


@dataclasses.dataclass(frozen=True)
class Shared:
    """What all the guests of a bridge have in common."""

    loop: asyncio.AbstractEventLoop
    limits: Limits
    sections: Mapping[str, Section]
    calls: Calls
    messages: Tally = dataclasses.field(default_factory=_tally)
    faults: Tally = dataclasses.field(default_factory=_tally)


@dataclasses.dataclass(frozen=True, slots=True)
class Parcel:
    """A request on its way to a guest."""

    id: str
    call: Call | None
    acknowledge: Callable[[], None]


class Listener(Protocol):
    """A link that leads to an RPC server."""

    def deliver(self, parcel: Parcel, data: bytes) -> None: ...


class Guest:
    """Takes from the guest's queues only while something in it listens."""

    def __init__(self, spec: protocol.Guest, shared: Shared) -> None:
        self.spec = spec
        self.shared = shared
        self.allowance = Allowance(*self._rates())
        self._listeners: list[Listener] = []
        self._subscription: base.Subscription | None = None
        self._subscribed_at = -math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._unconfirmed = self._unconfirmed_bytes = 0
        self._lease: base.Lease | None = None
        section = shared.sections.get(spec.bus)
        #: This bridge's configuration, or its release, rules the guest out.
        self.barred = (
            section is None
            or spec.exchange not in section.exchanges
            or spec.unsupported is not None
        )
        if not self.barred:
            self._lease = self._bus.declare(policy.queues(spec))

    @property
    def _bus(self) -> base.Bus:
        return self.shared.sections[self.spec.bus].bus

    def state(self, attached: bool) -> protocol.GuestState:
        if (lease := self._lease) is None:
            return protocol.GuestState()
        return protocol.GuestState(
            lease.declared, lease.refused, attached, bool(self._listeners)
        )

    def set_policy(self, new: protocol.Policy) -> None:
        self.spec = dataclasses.replace(self.spec, policy=new)
        self.allowance.set_rates(*self._rates())

    def close(self) -> None:
        """Leave the bus. Its links must be closed first."""
        if self._lease is not None:
            self._lease.close()

    def count(self, kind: str) -> None:
        self.shared.messages[self.spec.channel_id][kind] += 1

    def count_fault(self, reason: str) -> None:
        self.shared.faults[self.spec.channel_id][reason] += 1

    def add_listener(self, listener: Listener) -> None:
        """The first gets every message, and the others stand by.

        That keeps casts in order, and each in one process's memory.
        """
        if listener not in self._listeners:
            self._listeners.append(listener)
            self._subscribe()

    def remove_listener(self, listener: Listener) -> None:
        """What it has not acknowledged goes back to the queues."""
        if listener not in self._listeners:
            return
        if listener is self._listeners[0] and self._subscription is not None:
            self._subscription.close()
            self._subscription = None
        self._listeners.remove(listener)
        self._subscribe()

    def publish(
        self, letter: base.Letter, done: Callable[[bool], None]
    ) -> None:
        """Publish, unless the broker is behind with this guest's messages."""

        def settled(taken: bool) -> None:
            self._unconfirmed -= 1
            self._unconfirmed_bytes -= len(letter.body)
            done(taken)

        if (
            self._unconfirmed >= _MOST_UNCONFIRMED
            or self._unconfirmed_bytes >= self.shared.limits.max_bytes
        ):
            done(False)
            return
        self._unconfirmed += 1
        self._unconfirmed_bytes += len(letter.body)
        self._bus.publish(letter, settled)

    def _rates(self) -> tuple[int, int]:
        chosen, default = self.spec.policy, self.shared.limits
        return (
            chosen.rate or default.rate,
            chosen.bytes_per_second or default.bytes_per_second,
        )

    def _subscribe(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._subscription is not None or not self._listeners:
            return
        loop = self.shared.loop
        due = self._subscribed_at + _SUBSCRIPTION_SPACING
        if loop.time() < due:
            self._timer = loop.call_at(due, self._subscribe)
            return
        LOG.info("Instance %s listens on %s", *self._names())
        self._subscribed_at = loop.time()
        self._subscription = self._bus.subscribe(
            policy.queues(self.spec), self._deliver
        )

    def _deliver(self, delivery: base.Delivery) -> None:
        call = None
        try:
            request = envelope.parse(delivery.body)
            call = Calls.of(request, self.spec.bus, delivery.lifetime)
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
                self.shared.calls.fail(call, str(error), maybe_ran=False)
            delivery.acknowledge()
            return
        parcel = Parcel(request.id, call, delivery.acknowledge)
        self._listeners[0].deliver(parcel, data)

    def _names(self) -> tuple[str, str]:
        return self.spec.instance_id, f"channel {self.spec.channel_id}"
