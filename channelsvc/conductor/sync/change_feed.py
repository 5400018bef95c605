"""Asks Neutron what has changed since the last poll, where that is safe.

Neutron's filter validation refuses ``changed_since`` by default, and nothing
else filters or sorts by time. There, notifications can take its place. Neither
is trusted to show deletions, which a count of each network's addresses does.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
import logging
import math
import time
from typing import NamedTuple

from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.neutron_api import Refused
from channelsvc.inventory.source import InventoryError, PortRevision

LOG = logging.getLogger(__name__)

#: Seconds before a request that Neutron refused is tried again, and for which
#: a slow clock is remembered.
AFTER_REFUSAL = 600.0
#: Seconds without ``changed_since`` after it has left a change out.
AFTER_MISS = 3600.0


class Changes(NamedTuple):
    #: For every network that exists, how many addresses its ports hold.
    addresses: Mapping[str, int]
    #: By network, the id and revision of ports that may have changed.
    ports: Mapping[str, Sequence[tuple[str, int | None]]]
    #: The versions of networks that may have changed.
    networks: Mapping[str, object]
    #: Those two are empty, since notifications have named every change.
    notified: bool = False


class ChangeFeed:
    def __init__(
        self,
        source: NeutronInventory,
        margin: float,
        unbroken_flow: Callable[[], str | None] = lambda: None,
    ) -> None:
        """:param margin: seconds by which ``updated_at`` may be earlier than
            the commit. With 0, ``changed_since`` is not used.
        :param unbroken_flow: returns the same text for as long as
            notifications are proved to arrive, and otherwise None.
        """
        self._source = source
        self._margin = margin
        self._unbroken_flow = unbroken_flow
        self._polled_at: float | None = None
        self._flow: str | None = None
        self._next_flow: str | None = None
        self._dates_paused_until = self._counts_paused_until = -math.inf
        self._by_date = False
        self._explained: set[str] = set()

    def ask(self, now: float, networks: bool) -> Changes | None:
        """Return the changes since :meth:`advance`, or None if unsure.

        :param networks: include changes of the networks themselves.
        """
        self._next_flow = self._unbroken_flow()
        if self._polled_at is None or now < self._counts_paused_until:
            return None
        # The clock may have been set back.
        since = _timestamp(min(self._polled_at, now) - self._margin)
        try:
            changes = self._changed_since(now, since, networks)
            if changes is None and self._flow == self._next_flow is not None:
                changes = Changes({}, {}, {}, notified=True)
            if changes is None:
                return None
            return changes._replace(addresses=self._source.address_counts())
        except Refused as error:
            self._counts_paused_until = now + AFTER_REFUSAL
            self._explain(
                "counts",
                "Polls cannot ask for changes alone, since they would miss "
                "deletions. Let the role 'service' pass Neutron's policy "
                f"get_network_ip_availability. {error}",
            )
        except InventoryError as error:
            LOG.debug("This poll lists every revision: %s", error)
        return None

    def advance(self, now: float, changes: Changes | None) -> None:
        """Note that all that a poll calls for has been queued."""
        self._polled_at, self._flow = now, self._next_flow
        self._next_flow = None
        self._by_date = changes is not None and not changes.notified

    def doubt_notifications(self) -> None:
        """Note that some may have gone with a conductor that has left."""
        self._flow = None

    def check_for_a_miss(self, unexpected: Iterable[PortRevision]) -> None:
        """Look for a change that no poll showed, and the next would not."""
        if not self._by_date or self._polled_at is None:
            return
        since = _timestamp(self._polled_at - self._margin)
        for port in unexpected:
            if port.updated_at < since:
                LOG.warning(
                    "Neutron dated a change of port %s %s, too early for a "
                    "poll to show it. Check the clocks of its servers, or "
                    "raise [inventory] changed_since_margin. For an hour, "
                    "polls do without changed_since",
                    port.id,
                    port.updated_at,
                )
                self._dates_paused_until = self._polled_at + AFTER_MISS
                self._by_date = False
                return

    def _changed_since(
        self, now: float, since: str, networks: bool
    ) -> Changes | None:
        if not self._margin or now < self._dates_paused_until:
            return None
        try:
            ports = self._source.port_revisions(changed_since=since)
            listed = (
                self._source.survey(changed_since=since) if networks else {}
            )
        except Refused as error:
            self._dates_paused_until = now + AFTER_REFUSAL
            self._explain(
                "refused",
                "Polls list the revision of every port on a bound network, "
                "except while [inventory] rely_on_notifications applies. "
                "With filter_validation = false in neutron.conf, they need "
                f"not. {error}",
                logging.INFO,
            )
            return None
        # The other half of the margin is for slow commits.
        if (lag := self._source.take_clock_lag()) > self._margin / 2:
            self._dates_paused_until = now + AFTER_REFUSAL
            self._explain(
                "clock",
                "Polls do without changed_since, because "
                + (
                    "Neutron's answers have no Date header to check its clock"
                    if lag == math.inf
                    else f"a clock of Neutron's is {lag:.0f} s behind ours"
                ),
            )
            return None
        self._explained -= {"refused", "clock"}
        return Changes({}, ports, listed)

    def _explain(
        self, kind: str, message: str, level: int = logging.WARNING
    ) -> None:
        if kind not in self._explained:
            self._explained.add(kind)
            LOG.log(level, "%s", message)


def _timestamp(seconds: float) -> str:
    """Write a time as Neutron does, in a form that sorts as text."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
