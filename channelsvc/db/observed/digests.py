"""Digests of hosts' networks, by which an agent skips a needless resync.

A digest is the count and the sum of the revisions at a host's anchors. Every
change to a plan or to a network's anchors gives a network a new revision, the
time in microseconds, and so changes it. SQL adds them up, so a conductor reads
one row for a host however many networks it has.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.observed import (
    agent_anchors,
    agents,
    network_anchors,
    networks,
)
from channelsvc.model.wire.report import Check

# A prime, with which the sum of nine million revisions still fits 64 bits.
_MODULUS = sa.literal(10**12 + 39, sa.BigInteger)
_TOTALS = sa.func.count(), sa.func.sum(networks.c.revision % _MODULUS)
_ANCHOR, _HOST = network_anchors.c.anchor, agent_anchors.c.host

_SEQUENCES = sa.select(agents.c.host, agents.c.report_sequence).where(
    # An older conductor stores a report without updating the summary.
    agents.c.summary_sequence.is_(None)
    | (agents.c.summary_sequence == agents.c.report_sequence)
)
_BY_HOST = (
    sa.select(_HOST, *_TOTALS)
    # Left to itself, MariaDB may begin with the networks and read them all.
    .prefix_with("STRAIGHT_JOIN", dialect="mysql")
    .join_from(
        agent_anchors, network_anchors, agent_anchors.c.anchor == _ANCHOR
    )
    .join(networks)
    .group_by(_HOST)
)
_BY_ANCHOR = (
    sa.select(_ANCHOR, *_TOTALS)
    .join_from(network_anchors, networks)
    .group_by(_ANCHOR)
)


def answer(
    connection: sa.Connection, checks: Sequence[Check]
) -> list[str | None]:
    """Return each check's digest, or None if SQL lacks one of its reports."""
    hosts = {each.host for each in checks}
    named = {anchor for each in checks for anchor in each.anchors}
    stored = dict(
        batched.execute(connection, _SEQUENCES, agents.c.host, hosts)
    )
    by_host = {
        x[0]: x[1:]
        for x in batched.execute(connection, _BY_HOST, _HOST, hosts)
    }
    by_anchor = {
        x[0]: x[1:]
        for x in batched.execute(connection, _BY_ANCHOR, _ANCHOR, named)
    }

    def digest(check: Check) -> str:
        parts = [by_host.get(check.host), *map(by_anchor.get, check.anchors)]
        count = sum(each[0] for each in parts if each)
        return f"{count}:{sum(int(each[1]) for each in parts if each)}"

    return [
        digest(each) if stored.get(each.host) == each.sequence else None
        for each in checks
    ]
