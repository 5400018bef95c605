"""Finds the networks whose ports have changed, without reading them all.

Neutron raises a port's ``revision_number``, and sets its ``updated_at``, in
the transaction that changes it. Listing the revisions of a network's ports is
therefore exact. Asking with ``changed_since`` is far cheaper, but it shows no
deletion, depends on clocks, and is refused unless the operator has turned off
Neutron's ``filter_validation``.
"""

import array
from collections.abc import Collection, Iterable, Sequence
import logging
import math
import time
from typing import NamedTuple

from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.neutron_api import Refused
from channelsvc.inventory.source import InventoryError, PortRevision

LOG = logging.getLogger(__name__)

#: Seconds without ``changed_since`` after Neutron has refused it.
AFTER_REFUSAL = 600.0
#: The same, after it has left a change out.
AFTER_MISS = 3600.0


class Due(NamedTuple):
    """The networks that a poll must read, and those that it must compare."""

    read: Sequence[str]
    compare: Sequence[str]


class PortTracker:
    """Holds the revisions of each tracked network's ports, as last read.

    Once all that :meth:`poll` returns has been dealt with, every change made
    before that call has been read. The exception is the deletion of a virtual
    port under ``changed_since``, which lets nobody send from a new address.
    """

    def __init__(self, source: NeutronInventory, margin: float) -> None:
        """:param margin: seconds by which ``updated_at`` may be earlier than
        the commit. With 0, ``changed_since`` is not used.
        """
        self._source = source
        self._margin = margin
        # Eight bytes for a port. The least recently read network is first.
        self._known: dict[str, array.array[int]] = {}
        # Those that `changed_since` has shown no change of since their read.
        self._quiet: set[str] = set()
        # Those with a guest that could go on sending if its port were deleted.
        self._physical: set[str] = set()
        self._polled_at = -math.inf
        self._paused_until = -math.inf
        self._asking = self._refused = False
        self._debt = 0.0

    def __contains__(self, network_id: str) -> bool:
        return network_id in self._known

    def keep_only(self, network_ids: Collection[str]) -> None:
        self.forget([key for key in self._known if key not in network_ids])

    def forget(self, network_ids: Iterable[str]) -> None:
        for key in network_ids:
            self._known.pop(key, None)
            self._quiet.discard(key)
            self._physical.discard(key)

    def record(self, network_id: str, ports: Sequence[PortRevision]) -> None:
        """Track a network from a read that has been stored."""
        if self._asking and network_id in self._quiet:
            self._check_for_a_miss(set(self._known[network_id]), ports)
        self.forget([network_id])
        self._known[network_id] = array.array("q", map(_key, ports))
        self._quiet.add(network_id)
        if not all(port.virtual for port in ports):
            self._physical.add(network_id)

    def poll(self, now: float, audited_ports: float) -> Due:
        """Begin a poll, which reads about so many ports unconditionally."""
        audited = self._audit(audited_ports)
        others = list(self._known)[len(audited) :]
        changed = self._changed(now) if others else None
        self._polled_at = now
        self._asking = changed is not None
        if changed is None:
            self._quiet.clear()
            return Due(audited, others)
        self._quiet.difference_update(changed)
        return Due([*changed, *audited], list(self._physical))

    def compare(self, network_ids: Sequence[str]) -> list[str]:
        """Return those of a batch of networks that must be read."""
        try:
            listed = self._source.port_revisions(network_id=network_ids)
        except InventoryError:
            # A read tells one failing network from an outage.
            return list(network_ids)
        return [
            key
            for key in network_ids
            if key not in self._known
            or set(self._known[key]) != set(map(_key, listed.get(key, ())))
        ]

    def _audit(self, ports: float) -> list[str]:
        """Choose the networks that were read longest ago."""
        chosen, left = [], ports - self._debt
        for key, known in self._known.items():
            if left <= 0:
                break
            chosen.append(key)
            left -= len(known) or 1
        self._debt = max(-left, 0)
        return chosen

    def _changed(self, now: float) -> list[str] | None:
        """Return the networks with a new or changed port, if Neutron says."""
        if not self._margin or now < self._paused_until:
            return None
        # The clock may have been set back.
        since = _timestamp(min(self._polled_at, now) - self._margin)
        try:
            listed = self._source.port_revisions(changed_since=since)
        except Refused as error:
            self._paused_until = now + AFTER_REFUSAL
            if not self._refused:
                LOG.info(
                    "Each poll lists the revision of every port on a bound "
                    "network. To list only those that changed, set "
                    "filter_validation = false in neutron.conf. %s",
                    error,
                )
            self._refused = True
            return None
        except InventoryError:
            return None
        self._refused = False
        return [
            key
            for key, ports in listed.items()
            if key in self._known
            and not set(map(_key, ports)).issubset(self._known[key])
        ]

    def _check_for_a_miss(
        self, known: Collection[int], ports: Sequence[PortRevision]
    ) -> None:
        """Look for a change that no poll showed, and the next would not."""
        since = _timestamp(self._polled_at - self._margin)
        for port in ports:
            if port.updated_at < since and _key(port) not in known:
                LOG.warning(
                    "Neutron dated a change of port %s %s, too early for a "
                    "poll to show it. Check the clocks of its servers, or "
                    "raise [inventory] changed_since_margin. For an hour, "
                    "each poll lists the revision of every port instead",
                    port.id,
                    port.updated_at,
                )
                self._paused_until = self._polled_at + AFTER_MISS
                self._asking = False
                return


def _key(port: PortRevision) -> int:
    return hash((port.id, port.number))


def _timestamp(seconds: float) -> str:
    """Write a time as Neutron does, in a form that sorts as text."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
