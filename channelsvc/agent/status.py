"""A binding's status on this host, as it is reported to the conductors.

Details go to projects that only use a channel, so they name no host, no
namespace and no backend.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

from channelsvc.model.wire.causes import Cause

State = Literal["serving", "waiting", "partial", "failed"]

_SEVERITY: list[State] = ["serving", "partial", "waiting", "failed"]


class Outcome(NamedTuple):
    """A state, the reason for it in words, and a code for ``diagnose``."""

    state: State = "serving"
    detail: str = ""
    cause: Cause = ""


class Status(NamedTuple):
    """A binding's outcome on this host, at the revisions that it is for."""

    id: str
    channel_id: str
    revision: int
    channel_revision: int
    outcome: Outcome
    addresses: tuple[str, ...] = ()


SERVING = Outcome()


def too_old(program: str, cause: Cause) -> Outcome:
    """Return the outcome of a binding that a program cannot enforce."""
    detail = f"it uses a setting that needs a newer {program}"
    return Outcome("failed", f"{detail}; upgrade the {program}s", cause)


def worst(outcomes: Collection[Outcome]) -> Outcome:
    """Combine the outcomes of steps that must all work."""
    return max(
        outcomes, key=lambda each: _SEVERITY.index(each.state), default=SERVING
    )


def overall(outcomes: Collection[Outcome]) -> Outcome:
    """Combine the outcomes of parts that serve independently of each other."""
    outcome = worst(outcomes)
    if outcome.state == "failed" and any(
        each.state in ("serving", "partial") for each in outcomes
    ):
        return outcome._replace(state="partial")
    return outcome
