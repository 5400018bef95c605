"""The ports and names that bindings hold on each link-local address."""

import collections
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.intent import claims, name_claims
from channelsvc.model.intent.binding_resolution import Claim


def of_networks(
    connection: sa.Connection, network_ids: Iterable[str]
) -> collections.defaultdict[str, dict[Claim, str]]:
    """Return, for each network, the id of the binding that holds each port."""
    found: collections.defaultdict[str, dict[Claim, str]]
    found = collections.defaultdict(dict)
    ids = list(network_ids)
    for row in batched.select(connection, claims.c.network_id, ids):
        found[row.network_id][row.transport, row.port] = row.binding_id
    for row in batched.select(connection, name_claims.c.network_id, ids):
        found[row.network_id]["tcp", row.port, row.hostname] = row.binding_id
    return found


def replace(
    connection: sa.Connection,
    before: Mapping[str, Mapping[Claim, str]],
    after: Mapping[str, Mapping[Claim, str]],
) -> None:
    """Write the differences in the claims of the networks in ``after``."""
    for table in claims, name_claims:
        held = _values(table, {each: before[each] for each in after})
        wanted = _values(table, after)
        if given_up := _rows(table, held - wanted):
            same = (column == sa.bindparam(column.name) for column in table.c)
            connection.execute(table.delete().where(*same), given_up)
        batched.insert(connection, table, _rows(table, wanted - held))


def _values(
    table: sa.Table, networks: Mapping[str, Mapping[Claim, str]]
) -> set[tuple[object, ...]]:
    """Return the claims that belong in a table, in its columns' order."""
    named = table is name_claims
    return {
        (network_id, *(claim[1:] if named else claim), binding_id)
        for network_id, held in networks.items()
        for claim, binding_id in held.items()
        if (len(claim) == 3) == named
    }


def _rows(
    table: sa.Table, some: Iterable[tuple[object, ...]]
) -> list[batched.Row]:
    return [dict(zip(table.c.keys(), values, strict=True)) for values in some]
