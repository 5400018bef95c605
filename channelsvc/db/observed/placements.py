"""Where each ``port`` mode binding's Neutron port is."""

from collections.abc import Sequence
import dataclasses
from typing import Any

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.intent import bindings
from channelsvc.db.tables.observed import placements
from channelsvc.model.wire.plan import PortPlan


@dataclasses.dataclass(frozen=True)
class Placement:
    binding_id: str
    network_id: str
    #: The gateway that Neutron has bound the port to.
    host: str | None = None
    port: PortPlan | None = None
    #: Why the binding cannot be served, for its users.
    fault: str = ""
    #: Someone deleted the port.
    lost: bool = False


def wanted(connection: sa.Connection) -> dict[str, str]:
    """Return the bindings that should have a port, each with its network.

    One of a disabled channel is among them, so that it keeps its address.
    """
    query = sa.select(bindings.c.id, bindings.c.scope_id).where(
        bindings.c.mode == "port", bindings.c.decision == "approved"
    )
    return {row.id: row.scope_id for row in connection.execute(query)}


def find(
    connection: sa.Connection,
    binding_ids: Sequence[str] | None = None,
    host: str | None = None,
) -> dict[str, Placement]:
    """Return the placements of some bindings, of a host, or all, by id."""
    query = placements.select()
    if binding_ids is not None:
        query = query.where(placements.c.binding_id.in_(binding_ids))
    if host is not None:
        query = query.filter_by(host=host)
    found = {}
    for row in connection.execute(query):
        try:
            port = PortPlan.model_validate_json(row.port) if row.port else None
            read: dict[str, Any] = {"port": port}
        except ValueError:
            # With a fault and no port, it is read from Neutron again.
            read = {"port": None, "fault": "its port's record cannot be read"}
        found[row.binding_id] = Placement(**row._asdict() | read)
    return found


def load(connection: sa.Connection) -> dict[str | None, int]:
    """Return how many ports each host holds."""
    host = placements.c.host
    query = sa.select(host, sa.func.count()).group_by(host)
    return {row[0]: row[1] for row in connection.execute(query)}


def save(connection: sa.Connection, placement: Placement) -> None:
    delete(connection, placement.binding_id)
    port = placement.port.model_dump_json() if placement.port else None
    batched.insert(connection, placements, [vars(placement) | {"port": port}])


def delete(connection: sa.Connection, binding_id: str) -> None:
    batched.delete(connection, placements.c.binding_id, [binding_id])
