"""What the conductor needs from an inventory."""

from collections.abc import Mapping, Sequence
import dataclasses
from typing import Protocol

from channelsvc.model.network import Network


class InventoryError(Exception):
    """No trustworthy answer could be had. It never means "deleted"."""


@dataclasses.dataclass(frozen=True)
class Reading:
    """A network that is in no list keeps the copy that it has."""

    networks: Sequence[Network] = ()
    #: Networks that are confirmed not to exist.
    gone: Sequence[str] = ()
    #: Networks that do not exist now, but whose copies should stay a while.
    absent: Sequence[str] = ()

    def answered(self) -> set[str]:
        """Return the ids in any of the lists."""
        return {*self.gone, *self.absent, *(n.id for n in self.networks)}


class Source(Protocol):
    def read(
        self, network_ids: Sequence[str], previous: Mapping[str, Network]
    ) -> Reading:
        """Read some networks afresh.

        :param previous: the last copies, whose servers need no second check.
        :raises InventoryError: if it cannot.
        """

    def networks_of(self, server_id: str) -> set[str]:
        """Return the networks with a port that claims to be a server's."""
