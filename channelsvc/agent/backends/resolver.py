"""Resolves backends' host names in the background, and caches the answers."""

from collections.abc import Callable, Collection
import dataclasses
import logging
import math
import socket
import threading
import time

from channelsvc.agent.backends import dns
from channelsvc.agent.index import Index
from channelsvc.background import Clock, Task

LOG = logging.getLogger(__name__)

Answers = dict[str, tuple[str, ...]]

#: Seconds until a name that has never resolved is tried again.
RETRY = 5
# A look-up cannot be cancelled, so each has a thread. Every channel may have
# one under way, whatever others do, and all share this many more. Names that
# failed last time get only half of those.
_SHARED_THREADS = 32
# The last source in nsswitch.conf has no address. DNS may only be down.
_NO_ADDRESS = (socket.EAI_NONAME, socket.EAI_NODATA, socket.EAI_ADDRFAMILY)


def look_up(name: str) -> tuple[str, ...]:
    """Return a name's addresses, sorted so that they can be compared."""
    found = socket.getaddrinfo(
        name, None, type=socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG
    )
    return tuple(sorted({str(each[4][0]).split("%")[0] for each in found}))


@dataclasses.dataclass(eq=False, repr=False)
class Resolver:
    """Keeps the last answer for each name that a channel uses.

    An answer outlasts a name server's silence, but not its NXDOMAIN.
    ``on_change`` gets the channels whose answers changed.
    """

    _interval: float
    _on_change: Callable[[set[str]], None]
    _look_up: Callable[[str], tuple[str, ...]] = look_up
    _clock: Clock = time.monotonic
    _denies: Callable[[str, Collection[str]], bool] = dns.denies

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: Answers = {}
        self._users = Index()
        self._due: dict[str, float] = {}
        # Each name under way, with the channel whose own thread it has.
        self._busy: dict[str, str | None] = {}
        self._failing: set[str] = set()
        self.task = Task("Resolving", self._dispatch, clock=self._clock)

    def answer(self, name: str) -> tuple[str, ...] | None:
        """Return None until the first look-up ends; nothing if it failed."""
        return self._answers.get(name)

    def answers(self) -> Answers:
        """Return the good answers, for ``remember`` after a restart."""
        with self._lock:
            return {
                name: found
                for name, found in self._answers.items()
                if found and name in self._users
            }

    def remember(self, answers: Answers) -> None:
        with self._lock:
            self._answers.update(answers)

    def want(self, channel_id: str, names: Collection[str]) -> None:
        """Set the host names that a channel uses."""
        with self._lock:
            for name in self._users.replace(channel_id, names):
                del self._due[name]
                self._answers.pop(name, None)
                self._failing.discard(name)
            added = set(names) - self._due.keys()
            self._due |= dict.fromkeys(added, -math.inf)
        if added:
            self.task.trigger()

    def _dispatch(self) -> None:
        now = self._clock()
        with self._lock:
            owners = set(self._busy.values())
            shared = sum(each is None for each in self._busy.values())
            for name in sorted(self._due, key=self._due.__getitem__):
                if self._due[name] > now:
                    self.task.trigger(self._due[name] - now)
                    break
                if name in self._busy:
                    continue
                owner = min(self._users.find([name]) - owners, default=None)
                limit = _SHARED_THREADS // (2 if name in self._failing else 1)
                if owner is None and shared >= limit:
                    continue
                threading.Thread(
                    target=self._resolve, args=(name,), daemon=True
                ).start()
                self._busy[name] = owner
                owners.add(owner)
                shared += owner is None

    def _resolve(self, name: str) -> None:
        found: tuple[str, ...] | None
        try:
            found = self._look_up(name)
        except (OSError, UnicodeError) as error:
            known = self.answer(name)
            gone = (
                isinstance(error, socket.gaierror)
                and error.errno in _NO_ADDRESS
                and known
                and self._denies(name, known)
            )
            found = () if gone else None
            if name not in self._failing:
                LOG.warning("Cannot resolve backend %r: %s", name, error)
        with self._lock:
            del self._busy[name]
            changed = self._record(name, found)
        if changed:
            self._on_change(changed)
        self.task.trigger()

    def _record(self, name: str, found: tuple[str, ...] | None) -> set[str]:
        """Store an answer; None stands for a look-up that got none."""
        if name not in self._users:
            return set()
        (self._failing.discard if found else self._failing.add)(name)
        before = self._answers.get(name)
        now = self._answers[name] = (before or ()) if found is None else found
        pause = self._interval if now else min(RETRY, self._interval)
        self._due[name] = self._clock() + pause
        return self._users.find([name]) if now != before else set()
