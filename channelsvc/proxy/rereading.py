"""How often a network is read again because one of its guests is silent."""

from collections.abc import Callable
import dataclasses
import time
from typing import NamedTuple

import cachetools

from channelsvc.host.token_bucket import TokenBucket

#: Seconds between reads of one network, and between those of one user.
NETWORK_SPACING = 2.0
USER_SPACING = 0.5
USER_BURST = 4
#: For guests that stay silent: the least and the most seconds between reads
#: of one network. The least is also between those of one user.
FIRST_BACKOFF = 10.0
LAST_BACKOFF = 300.0
#: Seconds after its last answer in which a silent guest may be migrating.
ANSWER_SECONDS = 120
#: Seconds for which a guest's silence is remembered.
SILENCE_SECONDS = 600
_MAX_TRACKED = 100_000


class Guest(NamedTuple):
    """One TCP port of a guest, whose security group may admit only some."""

    network_id: str
    port_id: str
    port: int


@dataclasses.dataclass
class _Backoff:
    revision: int
    seconds: float = FIRST_BACKOFF
    until: float = 0


class Pace:
    """Keeps most reads for guests whose silence is news.

    Many guests never answer, since their security groups lack the rule. They
    have an allowance apart, and their networks are read ever more rarely.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._answered = cachetools.TTLCache[Guest, bool](
            _MAX_TRACKED, ANSWER_SECONDS, clock
        )
        self._silent = cachetools.TTLCache[Guest, bool](
            _MAX_TRACKED, SILENCE_SECONDS, clock
        )
        self._read_lately = cachetools.TTLCache[str, bool](
            _MAX_TRACKED, NETWORK_SPACING, clock
        )
        self._backoffs = cachetools.LRUCache[str, _Backoff](_MAX_TRACKED)
        self._rates = cachetools.LRUCache[tuple[str, bool], TokenBucket](
            _MAX_TRACKED
        )

    def note_answer(self, guest: Guest) -> None:
        self._answered[guest] = True
        self._silent.pop(guest, None)

    def note_silence(self, guest: Guest) -> None:
        """Note that a whole search for a guest has failed."""
        if guest not in self._answered:
            self._silent[guest] = True

    def take(self, user_id: str, guest: Guest, revision: int) -> bool:
        """Tell whether to read a guest's network now, and count it if so."""
        if guest.network_id in self._read_lately:
            return False
        now, stays_silent = self._clock(), guest in self._silent
        rate = self._rates.setdefault((user_id, stays_silent), TokenBucket())
        if stays_silent:
            backoff = self._backoffs.get(guest.network_id)
            if not backoff or backoff.revision != revision:
                backoff = self._backoffs[guest.network_id] = _Backoff(revision)
            if now < backoff.until or not rate.take(FIRST_BACKOFF, now):
                return False
            backoff.until = now + backoff.seconds
            backoff.seconds = min(2 * backoff.seconds, LAST_BACKOFF)
        elif not rate.take(USER_SPACING, now, USER_BURST * USER_SPACING):
            return False
        self._read_lately[guest.network_id] = True
        return True
