"""Where each ``port`` mode binding's Neutron port is."""

from collections.abc import Sequence
import dataclasses

import sqlalchemy as sa

from channelsvc.db.tables.observed import placements
from channelsvc.model.plan import PortPlan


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


def find(
    connection: sa.Connection, binding_ids: Sequence[str] | None = None
) -> dict[str, Placement]:
    """Return the placements of some bindings, or of all, by binding id."""
    query = placements.select()
    if binding_ids is not None:
        query = query.where(placements.c.binding_id.in_(binding_ids))
    return {
        row.binding_id: Placement(
            row.binding_id,
            row.network_id,
            row.host,
            PortPlan.model_validate_json(row.port) if row.port else None,
            row.fault,
            row.lost,
        )
        for row in connection.execute(query)
    }


def save(connection: sa.Connection, placement: Placement) -> None:
    delete(connection, placement.binding_id)
    port = placement.port.model_dump_json() if placement.port else None
    connection.execute(
        placements.insert().values(vars(placement) | {"port": port})
    )


def delete(connection: sa.Connection, binding_id: str) -> None:
    connection.execute(
        placements.delete().where(placements.c.binding_id == binding_id)
    )
