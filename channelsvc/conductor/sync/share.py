"""Which networks one of several conductors follows."""

import dataclasses
import hashlib


@dataclasses.dataclass(frozen=True)
class Share:
    """Divides networks by rendezvous hashing.

    Conductors that know the same members agree without talking, and only the
    networks of one that joins or leaves change hands.
    """

    member: str
    #: It follows nothing unless it is among these.
    members: frozenset[str]
    leads: bool

    def __contains__(self, network_id: str) -> bool:
        if len(self.members) < 2:
            return self.member in self.members
        return self.member == max(
            self.members,
            key=lambda x: hashlib.sha256((x + network_id).encode()).digest(),
        )

    @property
    def fraction(self) -> float:
        return 1 / len(self.members) if self.member in self.members else 0


ALONE = Share("", frozenset({""}), leads=True)
