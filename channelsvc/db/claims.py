"""The ports that bindings hold on each network's link-local address."""

import collections
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db.tables.intent import claims
from channelsvc.model.settlement import Claim


def of_networks(
    connection: sa.Connection, network_ids: Iterable[str]
) -> collections.defaultdict[str, dict[Claim, str]]:
    """Return, for each network, the id of the binding that holds each port."""
    found: collections.defaultdict[str, dict[Claim, str]]
    found = collections.defaultdict(dict)
    for batch in batches(network_ids):
        for network_id, transport, port, binding_id in connection.execute(
            claims.select().where(claims.c.network_id.in_(batch))
        ):
            found[network_id][transport, port] = binding_id
    return found


def replace(
    connection: sa.Connection, wanted: Mapping[str, Mapping[Claim, str]]
) -> None:
    """Replace all the claims of some networks."""
    for batch in batches(wanted):
        connection.execute(
            claims.delete().where(claims.c.network_id.in_(batch))
        )
    if rows := [
        {
            "network_id": network_id,
            "transport": transport,
            "port": port,
            "binding_id": binding_id,
        }
        for network_id, held in wanted.items()
        for (transport, port), binding_id in held.items()
    ]:
        connection.execute(claims.insert(), rows)
