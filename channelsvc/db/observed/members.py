"""The conductors that follow Neutron: a lease for each, saying how it does."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, cast, get_args

import sqlalchemy as sa

from channelsvc.db.observed import leases

#: How a conductor's last poll found changes, or why it found none.
State = Literal[
    "whole",
    "revisions",
    "changed_since",
    "notifications",
    "standby",
    "failing",
]
STATES: tuple[State, ...] = get_args(State)
NOT_POLLING: frozenset[State] = frozenset({"standby", "failing"})

_PREFIX = "member:"


class Member(NamedTuple):
    name: str
    release: str
    state: State
    expires_at: float


def every(connection: sa.Connection) -> list[Member]:
    """Return the members, those that have expired included."""
    found = []
    for row in leases.named(connection, _PREFIX):
        release, _, state = row.holder.rpartition(" ")
        name = row.name.removeprefix(_PREFIX)
        found.append(Member(name, release, cast(State, state), row.expires_at))
    return found


def states(connection: sa.Connection, now: float) -> list[State]:
    """Return the state of each conductor that is running."""
    return [each.state for each in every(connection) if each.expires_at > now]


def put(connection: sa.Connection, member: Member) -> None:
    holder = f"{member.release} {member.state}"
    leases.put(connection, _PREFIX + member.name, holder, member.expires_at)


def delete(connection: sa.Connection, names: Iterable[str]) -> None:
    leases.delete(connection, (_PREFIX + name for name in names))
