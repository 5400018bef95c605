"""What all sessions of one worker share."""

from collections.abc import Callable, Iterator, Sized
import contextlib
from dataclasses import dataclass, field
import fcntl
import os
from typing import Protocol

from channelsvc.host.meter import Tally
from channelsvc.relay.api import messages
from channelsvc.relay.event_loop import EventLoop
from channelsvc.relay.settings import Settings
from channelsvc.relay.worker.access_log import AccessLog
from channelsvc.relay.worker.departures import Departures
from channelsvc.relay.worker.limits import accounting, time_wait
from channelsvc.relay.worker.limits.haproxy_slots import HaproxySlots
from channelsvc.relay.worker.limits.memory import MemoryCeiling
from channelsvc.relay.worker.pulse import Pulse
from channelsvc.relay.worker.timer_wheel import TimerWheel


@dataclass(frozen=True)
class WorkerConfig:
    """The settings, and the files opened before privileges were dropped."""

    settings: Settings
    #: Paths to the sockets of HAProxy and the bridge, by protocol.
    local_sockets: dict[str, str]
    access_log: int | None = None
    #: The only descriptors of the supervisor's that a worker keeps.
    inherited: frozenset[int] = frozenset()
    #: Shared by the workers; see ``time_wait.TimeWait``.
    ports: "memoryview[float]" = field(
        default_factory=time_wait.new_port_table
    )
    open_log: int | None = None


#: For each protocol that another process serves: its directory and socket.
LOCAL_SERVICES = {
    "http": ("haproxy", "http.sock"),
    "rpc": ("bridge", "guests.sock"),
}

PIPE_BYTES = 1024 * 1024


class Billed(Protocol):
    """A binding, whose sessions add to its tallies."""

    @property
    def sessions(self) -> Sized: ...


class Pipe:
    """The one pipe that a worker splices through. It is always left empty."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        with contextlib.suppress(PermissionError):  # fs.pipe-max-size
            fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


class Context:
    """A worker's event loop, timers, ceilings and access log."""

    def __init__(
        self,
        config: WorkerConfig,
        loop: EventLoop,
        notify: Callable[[messages.Event], None],
        pulse: Pulse | None = None,
    ) -> None:
        self.settings = settings = config.settings
        self.local_sockets = config.local_sockets
        self.loop = loop
        self.pulse = pulse or Pulse()
        self.timers = TimerWheel(loop)
        self.request_refresh = notify
        self.departures = Departures(notify)
        self.pipe = Pipe()
        #: The ids of the bindings that are in use, or lately were.
        self.active: set[str] = set()
        #: The traffic that the supervisor has yet to take: by the binding,
        #: while it has any or has sessions, and then by project.
        self.tallies: dict[Billed, dict[str | None, Tally]] = {}
        self.descriptors = accounting.Ceiling(
            min(
                settings.max_descriptors // settings.workers,
                accounting.spare_descriptors(),
            )
        )
        # Listeners leave half for traffic, and the supervisor must have room
        # for a copy of every worker's.
        self.listeners = accounting.Ceiling(
            min(
                self.descriptors.capacity // 2,
                accounting.spare_descriptors() // settings.workers,
            )
        )
        self.haproxy = HaproxySlots(
            config.local_sockets["http"], settings.workers
        )
        self.time_wait = time_wait.TimeWait(
            loop, settings.workers, config.ports
        )
        # Each flow takes one of the host's ephemeral ports.
        self.flows = accounting.Ceiling(settings.max_flows // settings.workers)
        self.memory = MemoryCeiling(
            settings.max_buffer_mib * 2**20 // settings.workers
        )
        self.access_log, self.open_log = (
            None if descriptor is None else AccessLog(descriptor)
            for descriptor in (config.access_log, config.open_log)
        )
        self.logs = [x for x in (self.access_log, self.open_log) if x]
        self.spare: int | None = os.dup(self.pipe.reader)

    @contextlib.contextmanager
    def spare_released(self) -> Iterator[None]:
        """Close the spare descriptor for a while, to make room for another."""
        if self.spare is not None:
            os.close(self.spare)
            self.spare = None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                self.spare = os.dup(self.pipe.reader)
