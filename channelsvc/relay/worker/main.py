"""A worker's main loop, and the commands that the supervisor sends it."""

from collections.abc import Iterator
import contextlib
import dataclasses
import math
import socket

from channelsvc.host import codec, framing, meter, ticket
from channelsvc.relay.api import connections, messages, snapshot, usage_pages
from channelsvc.relay.event_loop import READABLE, EventLoop
from channelsvc.relay.worker.context import Context, WorkerConfig
from channelsvc.relay.worker.limits import accounting
from channelsvc.relay.worker.listener import BATCH
from channelsvc.relay.worker.pulse import Pulse
from channelsvc.relay.worker.shard import Shard

_FLUSH_SECONDS = 0.2
_MAX_TUNNEL_BYTES = 2 * ticket.MAX_TICKET_BYTES


@codec.message("Freeze")
class Freeze:
    """Stop using sockets, and return the next ``snapshot.Sessions``.

    An empty batch is the last. A worker is also frozen when it starts.
    """


@codec.message("Resume")
class Resume:
    """Start or continue serving."""


@codec.message("Ping")
class Ping:
    """Only answer, to show that the worker does not hang."""


@codec.message("TakeUsage")
class TakeUsage:
    """Return the traffic since the last of these, as ``UsageTaken``."""

    #: Carry no more, since the relay is about to end.
    last: bool = False


@codec.message("UsageTaken")
class UsageTaken:
    tallies: tuple[meter.Tally, ...]


COMMANDS = (
    Ping,
    TakeUsage,
    messages.RelayUpdate,
    messages.AddListeners,
    messages.RefreshDone,
    messages.Unanswered,
    messages.EndRequests,
    messages.GetCounters,
    connections.GetConnections,
    messages.Counters,
    snapshot.Sessions,
    Freeze,
    Resume,
)


class Worker:
    """Serves its shard until the supervisor disconnects."""

    def __init__(
        self,
        config: WorkerConfig,
        commands: framing.FramedSocket,
        events: socket.socket,
        pulse: Pulse,
    ) -> None:
        self._commands = commands
        self._events = events
        self._loop = EventLoop()
        self._context = Context(config, self._loop, self._notify, pulse)
        self._shard = Shard(self._context)
        self._frozen = True
        self._command_waiting = False
        self._batches: Iterator[snapshot.Batch] | None = None

    def run(self) -> None:
        """Run commands between iterations of the event loop, never in one.

        An error in a command ends the process, since its state is then
        unknown. The supervisor rebuilds it from the desired state.
        """
        self._events.setblocking(False)
        self._loop.register(self._commands.fileno(), READABLE, self._wake)
        self._loop.register(self._events.fileno(), READABLE, self._on_tunnels)
        with contextlib.suppress(framing.ConnectionBroken):
            while True:
                while not (self._frozen or self._command_waiting):
                    self._loop.run_once()
                self._command_waiting = False
                command, descriptors = self._commands.receive(*COMMANDS)
                self._loop.now = self._loop.clock()
                self._commands.send(*self._execute(command, descriptors))
        self._flush_records()

    def _wake(self, events: int) -> None:
        self._command_waiting = True

    def _on_tunnels(self, events: int) -> None:
        for _ in range(BATCH):
            if not self._receive_tunnel():
                return

    def _receive_tunnel(self) -> bool:
        """Take a tunnel from the supervisor; tell whether there was one."""
        try:
            data, descriptors, _, _ = socket.recv_fds(
                self._events, _MAX_TUNNEL_BYTES, 1
            )
        except OSError:
            return False
        # With no room for the descriptor, the kernel has reset the tunnel.
        for descriptor in descriptors:
            self._context.pulse.quiet_since = math.inf
            sock = socket.SocketType(fileno=descriptor)
            sock.setblocking(False)
            self._shard.open_tunnel(
                codec.decode(data, [snapshot.Tunnel]), sock
            )
        return bool(data)

    def _execute(
        self, command: object, descriptors: list[int]
    ) -> tuple[object, list[int]]:
        if not isinstance(command, Ping | TakeUsage):
            self._context.pulse.quiet_since = math.inf
        match command:
            case messages.RelayUpdate():
                return self._shard.apply(command), []
            case messages.AddListeners():
                restoring = self._frozen
                return self._shard.listen(command, descriptors, restoring), []
            case messages.GetCounters():
                counters = self._shard.counters(command.since)
                usage = counters.bindings.items()
                rest = usage_pages.send(self._commands, usage)
                return dataclasses.replace(counters, bindings=rest), []
            case connections.GetConnections():
                return self._shard.connections(command), []
            case TakeUsage():
                self._frozen |= command.last
                return UsageTaken(self._shard.take_usage()), []
            case messages.RefreshDone():
                self._shard.refresh_done(command.request)
            case messages.Unanswered() if not self._frozen:
                self._context.departures.on_unanswered(command)
            case messages.EndRequests() if not self._frozen:
                self._shard.end_requests(set(command.names))
            case messages.Counters():
                self._shard.adopt_health(command.backends)
                self._shard.adopt_dialled(command.dialled or {})
            case snapshot.Sessions() if framing.LOST in descriptors:
                return framing.RefusalReply(accounting.NO_DESCRIPTORS), []
            case snapshot.Sessions():
                self._shard.adopt(command, descriptors)
            case Freeze():
                while not self._frozen and self._receive_tunnel():
                    pass  # Those on their way must be handed over too.
                self._frozen = True
                self._batches = self._batches or self._shard.save()
                if batch := next(self._batches, None):
                    return batch
                self._flush_records()
                return snapshot.Sessions(()), []
            case Resume():
                self._frozen, self._batches = False, None
        return framing.Done(), []

    def _notify(self, event: messages.Event) -> None:
        # If the supervisor is this far behind, pending callers time out.
        with contextlib.suppress(OSError):
            self._events.send(codec.encode(event))

    def _flush_records(self) -> None:
        for log in self._context.logs:
            log.flush(_FLUSH_SECONDS)
