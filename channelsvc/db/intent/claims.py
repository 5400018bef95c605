"""The ports that bindings hold on each network's link-local address."""

import collections
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.intent import claims
from channelsvc.model.intent.binding_resolution import Claim


def of_networks(
    connection: sa.Connection, network_ids: Iterable[str]
) -> collections.defaultdict[str, dict[Claim, str]]:
    """Return, for each network, the id of the binding that holds each port."""
    found: collections.defaultdict[str, dict[Claim, str]]
    found = collections.defaultdict(dict)
    for row in batched.select(connection, claims.c.network_id, network_ids):
        found[row.network_id][row.transport, row.port] = row.binding_id
    return found


def replace(
    connection: sa.Connection,
    before: Mapping[str, Mapping[Claim, str]],
    after: Mapping[str, Mapping[Claim, str]],
) -> None:
    """Write the differences in the claims of the networks in ``after``."""
    held = {(x, *port, by) for x in after for port, by in before[x].items()}
    wanted = {(x, *port, by) for x in after for port, by in after[x].items()}
    if given_up := _rows(held - wanted):
        same = (column == sa.bindparam(column.name) for column in claims.c)
        connection.execute(claims.delete().where(*same), given_up)
    batched.insert(connection, claims, _rows(wanted - held))


def _rows(some: Iterable[tuple[object, ...]]) -> list[batched.Row]:
    return [dict(zip(claims.c.keys(), values, strict=True)) for values in some]
