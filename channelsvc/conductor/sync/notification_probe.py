"""Proves that Neutron's notifications arrive, so that polls can rely on them.

The leader makes Neutron send one. Whichever conductor takes it says so in SQL.
"""

from collections.abc import Callable
import dataclasses
import logging
import math
import time
import uuid

from channelsvc.background import TryAgain, first_line
from channelsvc.db.engine import FAILURES, Database
from channelsvc.db.observed import leases, marks, members
from channelsvc.inventory.neutron import NeutronInventory

LOG = logging.getLogger(__name__)

#: Seconds after which a probe counts as lost.
PATIENCE = 10.0
#: Seconds for which a probe is proof, from when it was sent.
VALIDITY = 20.0
#: Seconds in which every probe must arrive, after one was lost. Just one of
#: Neutron's servers may be silent.
AFTER_LOSS = 600.0

_AWAITED = "awaited"
_ARRIVED = "arrived"
_FLOW = "flow"
_LISTENER = "listener"


@dataclasses.dataclass
class NotificationProbe:
    #: Seconds between steps.
    interval = 5.0

    source: NeutronInventory
    database: Database
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget the probe in flight, since another conductor now leads."""
        self._awaited: str | None = None
        self._sent_at = self._proved_until = self._doubt_until = -math.inf
        # The first probe of an unbroken series.
        self._first: str | None = None
        self._warned = False

    def step(self) -> bool:
        now = self.clock()
        if self._awaited:
            if self._marks().get(_ARRIVED) == self._awaited:
                self._prove(self._awaited, now)
            elif 0 <= now - self._sent_at < PATIENCE:
                return False
            else:
                self._disprove(now)
        self._awaited, token = None, uuid.uuid4().hex
        self._put(_AWAITED, token)
        self.source.cause_notification(token)
        self._awaited, self._sent_at = token, now
        return False

    def arrived(self, token: str) -> None:
        """Note a probe, if it is the one that the leader awaits."""
        if self._marks().get(_AWAITED) == token:
            self._put(_ARRIVED, token)

    def listener_connected(self) -> None:
        """End the series: notifications may have been lost before this."""
        try:
            self._put(_LISTENER, uuid.uuid4().hex)
        except FAILURES as error:
            raise TryAgain(first_line(error)) from None

    def unbroken_flow(self) -> str | None:
        """Return a text that names the series of probes, if it is running."""
        with self.database.reading() as connection:
            states = members.states(connection, self.clock())
        # Such a conductor takes notifications, and may not act on them.
        if not members.NOT_POLLING.isdisjoint(states):
            return None
        found = self._marks()
        first, _, until = found.get(_FLOW, "").partition(" ")
        # A proof that lasts longer was made under a wrong clock.
        if first and 0 < float(until) - self.clock() <= VALIDITY:
            return first + found.get(_LISTENER, "")
        return None

    def _prove(self, token: str, now: float) -> None:
        if now < self._doubt_until:
            return
        if self._first is None or now >= self._proved_until:
            self._first = token
            LOG.info("Neutron's notifications arrive, so polls rely on them")
        self._warned = False
        self._proved_until = self._sent_at + VALIDITY
        self._put(_FLOW, f"{self._first} {self._proved_until}")

    def _disprove(self, now: float) -> None:
        # Before the first proof, the queue may only have been missing.
        if self._first:
            self._doubt_until = now + AFTER_LOSS
        self._proved_until = -math.inf
        self._put(_FLOW, "")
        if not self._warned:
            self._warned = True
            LOG.warning(
                "A notification that Neutron should have sent did not arrive "
                "in %.0f s, so polls do not rely on them. Check "
                "[oslo_messaging_notifications] on each of its servers",
                PATIENCE,
            )

    def _marks(self) -> dict[str, str]:
        with self.database.reading() as connection:
            return marks.PROBE.get(
                connection, (_AWAITED, _ARRIVED, _FLOW, _LISTENER)
            )

    def _put(self, key: str, text: str) -> None:
        name = marks.PROBE.prefix + key
        self.database.write(lambda x: leases.put(x, name, text, 0))
