"""What the conductor needs from an inventory."""

from collections.abc import Collection, Iterator, Mapping, Sequence
import dataclasses
from typing import NamedTuple, Protocol

from channelsvc.model.observed.network import Network


class InventoryError(Exception):
    """No trustworthy answer could be had. It never means "deleted"."""


class NetworkError(InventoryError):
    """The inventory works, but the networks that were asked for all failed."""


class Copies(Mapping[str, Network]):
    """The last copies of some networks, each parsed when it is looked up."""

    def __init__(
        self, documents: Mapping[str, str], fingerprints: Mapping[str, bytes]
    ) -> None:
        self._documents = documents
        #: Those that earlier readings gave for these very copies.
        self.fingerprints = fingerprints

    def __getitem__(self, network_id: str) -> Network:
        try:
            return Network.model_validate_json(self._documents[network_id])
        except ValueError:  # An unreadable copy counts as no copy.
            raise KeyError(network_id) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._documents)

    def __len__(self) -> int:
        return len(self._documents)


class PortRevision(NamedTuple):
    id: str
    number: int | None
    updated_at: str
    #: How many fixed addresses it holds.
    addresses: int
    #: It is a guest's, and cannot send yet.
    unplugged: bool
    #: It is a guest's, and may use addresses that it does not hold.
    borrows: bool


@dataclasses.dataclass(frozen=True)
class Reading:
    """A network that is in no list keeps the copy that it has."""

    networks: Sequence[Network] = ()
    #: Networks that are confirmed not to exist.
    gone: Sequence[str] = ()
    #: Networks that do not exist now, but whose copies should stay a while.
    absent: Sequence[str] = ()
    #: Networks that still have the fingerprint of their last copy.
    unchanged: Sequence[str] = ()
    #: For some of ``networks``, a digest of all that it was worked out from.
    fingerprints: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    #: Networks that cannot be read although others can, each with the cause.
    failed: Mapping[str, Exception] = dataclasses.field(default_factory=dict)
    #: The ports of each network whose copy can change only with its own
    #: revision, or with one of theirs.
    revisions: Mapping[str, Sequence[PortRevision]] = dataclasses.field(
        default_factory=dict
    )

    def answered(self) -> set[str]:
        """Return the ids in any of the lists, which failed ones are not."""
        return {
            *self.gone,
            *self.absent,
            *self.unchanged,
            *(n.id for n in self.networks),
        }

    def without(self, failed: Mapping[str, Exception]) -> "Reading":
        """Return this reading, with some more networks as failed."""
        return Reading(
            [each for each in self.networks if each.id not in failed],
            [key for key in self.gone if key not in failed],
            [key for key in self.absent if key not in failed],
            [key for key in self.unchanged if key not in failed],
            {k: v for k, v in self.fingerprints.items() if k not in failed},
            {**self.failed, **failed},
            {k: v for k, v in self.revisions.items() if k not in failed},
        )


class Source(Protocol):
    def read(self, network_ids: Sequence[str], previous: Copies) -> Reading:
        """Read some networks afresh.

        :param previous: the last copies, whose servers need no second check.
        :raises InventoryError: if it cannot.
        """

    def networks_of(self, server_id: str) -> set[str]:
        """Return the networks with a port that claims to be a server's."""

    def networks_of_port(self, port_id: str) -> set[str]:
        """Return the network that a port is on, if the port exists."""

    def servers_of(self, project_id: str) -> Mapping[str, Mapping[str, str]]:
        """Return the metadata of a project's servers, by their ids.

        A server that is left out is not thereby gone.

        :raises InventoryError: if it cannot.
        """

    def deleted_servers(
        self, server_ids: Collection[str], once_listed: Collection[str]
    ) -> set[str]:
        """Return those of the servers that are confirmed not to exist.

        :param once_listed: those of which the inventory has had a port.
        """
