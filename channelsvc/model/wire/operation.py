"""What a host has seen of a binding's traffic, and its form in a report."""

from typing import Literal, NamedTuple, get_args

#: Which backends answer. With ``untried`` nothing has shown it lately, and
#: with ``unmeasured`` the data plane could not be asked.
Reach = Literal["all", "some", "none", "untried", "unmeasured"]
#: Whether a guest of an rpc binding has connected. With ``absent`` its server
#: is on this host. With ``unseen`` it is on a network, so may be on another.
Presence = Literal["connected", "absent", "unseen"]


class Operation(NamedTuple):
    """It travels as the ``cause`` of a report that has no other.

    The first release's conductors and APIs refuse a report with a new field,
    but pass over a cause that they do not know.
    """

    #: None when the relay is too old to tell.
    reach: Reach | None = None
    #: Guests are being refused for their identity.
    refusing: bool = False
    guest: Presence | None = None

    def to_cause(self) -> str:
        words = [f"reach={self.reach}"] if self.reach else []
        words += [f"guest={self.guest}"] if self.guest else []
        return " ".join([*words, "refusing"] if self.refusing else words)

    @classmethod
    def from_cause(cls, cause: str) -> "Operation":
        """Read any cause, passing over words that are not ours."""
        words = cause.split()
        known = (x for x in get_args(Reach) if f"reach={x}" in words)
        guest = (x for x in get_args(Presence) if f"guest={x}" in words)
        return cls(next(known, None), "refusing" in words, next(guest, None))
