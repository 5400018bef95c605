"""A worker process: a shard, a loop, and orders from the supervisor."""

from collections.abc import Iterator
import contextlib
import socket

from channelsvc.host import codec, framing
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.event_loop import READABLE, Loop
from channelsvc.relay.worker.context import Context, Surroundings
from channelsvc.relay.worker.shard import Shard

_FLUSH_SECONDS = 0.2


@codec.message("Freeze")
class Freeze:
    """Stop touching sockets, and give the next batch of ``saved.Sessions``.

    An empty batch is the last. A worker is also frozen when it starts.
    """


@codec.message("Resume")
class Resume:
    """Serve."""


ORDERS = (
    messages.RelayUpdate,
    messages.AddListeners,
    messages.RefreshDone,
    messages.GetCounters,
    messages.Counters,
    snapshot.Sessions,
    Freeze,
    Resume,
)


class Worker:
    """Serves until the supervisor goes."""

    def __init__(
        self,
        surroundings: Surroundings,
        orders: framing.FramedSocket,
        questions: socket.socket,
    ) -> None:
        self._orders = orders
        self._questions = questions
        self._loop = Loop()
        self._context = Context(surroundings, self._loop, self._ask_for_news)
        self._shard = Shard(self._context)
        self._frozen = True
        self._order_waiting = False
        self._batches: Iterator[tuple[snapshot.Sessions, list[int]]] | None = (
            None
        )

    def run(self) -> None:
        """Take orders between turns of the loop, never within one.

        An error in an order ends the process. Its state is then in doubt,
        and the supervisor can make another from the truth.
        """
        self._questions.setblocking(False)
        self._loop.watch(self._orders.fileno(), READABLE, self._on_order)
        with contextlib.suppress(framing.ConnectionBroken):
            while True:
                while not (self._frozen or self._order_waiting):
                    self._loop.turn()
                self._order_waiting = False
                order, descriptors = self._orders.receive(*ORDERS)
                self._loop.now = self._loop.clock()
                self._orders.send(*self._obey(order, descriptors))
        self._flush_records()

    def _on_order(self, events: int) -> None:
        self._order_waiting = True

    def _obey(
        self, order: object, descriptors: list[int]
    ) -> tuple[object, list[int]]:
        match order:
            case messages.RelayUpdate():
                return self._shard.apply(order), []
            case messages.AddListeners():
                return self._shard.listen(order, descriptors), []
            case messages.GetCounters():
                return self._shard.counters(order.since), []
            case messages.RefreshDone():
                self._shard.hear_news(order.request)
            case messages.Counters():
                self._shard.adopt_health(order.backends)
            case snapshot.Sessions():
                try:
                    self._shard.adopt(order, descriptors)
                except framing.Rejected as error:
                    return framing.Refused(str(error)), []
            case Freeze():
                self._frozen = True
                self._batches = self._batches or self._shard.save()
                if batch := next(self._batches, None):
                    return batch
                self._flush_records()
                return snapshot.Sessions(()), []
            case Resume():
                self._frozen, self._batches = False, None
        return framing.Done(), []

    def _ask_for_news(self, request: messages.RefreshRequest) -> None:
        # If the supervisor is that far behind, the hold just runs out.
        with contextlib.suppress(OSError):
            self._questions.send(codec.encode(request))

    def _flush_records(self) -> None:
        if self._context.access_log is not None:
            self._context.access_log.flush(_FLUSH_SECONDS)
