"""Finds the networks whose ports have changed, without reading them all.

Neutron raises a port's ``revision_number`` in the transaction that changes it.
Listing the revisions of a network's ports is therefore exact. It is what a
poll does unless :mod:`.change_feed` can say what has changed.
"""

import array
from collections.abc import Iterable, KeysView, Sequence
from typing import NamedTuple

from channelsvc.conductor.sync.change_feed import Changes
from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.source import InventoryError, PortRevision


class Due(NamedTuple):
    """The networks that a poll must read, and those that it must compare."""

    read: Sequence[str]
    compare: Iterable[str]


class PortTracker:
    """Holds the revisions of each tracked network's ports, as last read."""

    def __init__(self, source: NeutronInventory) -> None:
        self._source = source
        # Eight bytes for a port. The least recently read network is first.
        self._known: dict[str, array.array[int]] = {}
        self._addresses: dict[str, int] = {}
        # Those that no listing of changes has named since their read.
        self._quiet: set[str] = set()
        # Those with a port whose deletion no count of addresses would show.
        self._uncounted: set[str] = set()
        # Those where an identity can change with no notification.
        self._unnotified: set[str] = set()
        self._debt = 0.0

    @property
    def tracked(self) -> KeysView[str]:
        return self._known.keys()

    def forget(self, network_ids: Iterable[str]) -> None:
        for key in network_ids:
            self._known.pop(key, None)
            self._addresses.pop(key, None)
            for each in self._quiet, self._uncounted, self._unnotified:
                each.discard(key)

    def record(
        self, network_id: str, ports: Sequence[PortRevision]
    ) -> list[PortRevision]:
        """Track a network from a read that has been stored.

        Return the ports that have changed although no poll said so.
        """
        unexpected = []
        if network_id in self._quiet:
            known = set(self._known[network_id])
            unexpected = [x for x in ports if _key(x) not in known]
        self.forget([network_id])
        self._known[network_id] = array.array("q", map(_key, ports))
        self._addresses[network_id] = sum(port.addresses for port in ports)
        self._quiet.add(network_id)
        if not all(port.addresses for port in ports):
            self._uncounted.add(network_id)
        # Neutron plugs a trunk's subport, or retries a binding, unannounced.
        # A new sender is only unknown, unless ports share addresses.
        if any(x.unplugged for x in ports) and any(x.borrows for x in ports):
            self._unnotified.add(network_id)
        return unexpected

    def audit(self, ports: float) -> list[str]:
        """Choose the networks read longest ago, with about so many ports."""
        chosen, left = [], ports - self._debt
        for key, known in self._known.items():
            if left <= 0:
                break
            chosen.append(key)
            left -= len(known) or 1
        self._debt = max(-left, 0)
        return chosen

    def due(self, changes: Changes | None) -> Due:
        """Say how to find every change that was made before this poll."""
        if changes is None:
            self._quiet.clear()
            return Due([], self._known)
        revised = [
            key
            for key, ports in changes.ports.items()
            if key in self._known
            and not set(map(hash, ports)).issubset(self._known[key])
        ]
        self._quiet.difference_update(revised)
        recounted = self._addresses.items() - changes.addresses.items()
        return Due(
            [*revised, *(key for key, _ in recounted)],
            self._uncounted | self._unnotified
            if changes.notified
            else self._uncounted,
        )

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
            or set(self._known[key]) != set(map(hash, listed.get(key, ())))
        ]


def _key(port: PortRevision) -> int:
    return hash((port.id, port.number))
