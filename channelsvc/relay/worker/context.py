"""What all sessions of one worker share."""

from collections.abc import Callable, Iterator
import contextlib
from dataclasses import dataclass
import os

from channelsvc.relay.api import messages
from channelsvc.relay.event_loop import Loop
from channelsvc.relay.settings import Settings
from channelsvc.relay.worker.access_log import AccessLog
from channelsvc.relay.worker.limits import accounting
from channelsvc.relay.worker.limits.memory import MemoryCeiling
from channelsvc.relay.worker.tcp.half_stream import Pipe
from channelsvc.relay.worker.timer_wheel import Agenda


@dataclass(frozen=True)
class Surroundings:
    """What was opened before privileges were dropped."""

    settings: Settings
    #: Paths to the sockets of HAProxy and the bridge, by protocol.
    local_sockets: dict[str, str]
    access_log: int | None = None


#: For each protocol that another process serves: its directory and socket.
LOCAL_SERVICES = {
    "http": ("haproxy", "http.sock"),
    "rpc": ("bridge", "guests.sock"),
}


class Context:
    """A worker's loop, ceilings and log."""

    def __init__(
        self,
        surroundings: Surroundings,
        loop: Loop,
        ask_for_news: Callable[[messages.RefreshRequest], None],
    ) -> None:
        self.settings = settings = surroundings.settings
        self.local_sockets = surroundings.local_sockets
        self.loop = loop
        self.agenda = Agenda(loop)
        self.ask_for_news = ask_for_news
        self.pipe = Pipe()
        self.descriptors = accounting.Ceiling(
            min(
                settings.max_descriptors // settings.workers,
                accounting.spare_descriptors(),
            )
        )
        # Each flow takes one of the host's ephemeral ports.
        self.flows = accounting.Ceiling(settings.max_flows // settings.workers)
        self.memory = MemoryCeiling(
            settings.max_buffer_mib * 2**20 // settings.workers
        )
        self.access_log = None
        if surroundings.access_log is not None:
            self.access_log = AccessLog(surroundings.access_log)
        self.spare: int | None = os.dup(self.pipe.reader)

    @contextlib.contextmanager
    def spare_lent(self) -> Iterator[None]:
        """Make room for one descriptor, for a moment."""
        if self.spare is not None:
            os.close(self.spare)
            self.spare = None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                self.spare = os.dup(self.pipe.reader)
