"""Leases: the right to do a job that one process at a time should do."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.observed import leases


def claim(
    connection: sa.Connection,
    name: str,
    holder: str,
    now: float,
    duration: float,
) -> bool:
    """Take or renew a lease, unless another holder's is still running."""
    this_lease = leases.c.name == name
    row = connection.execute(
        leases.select().where(this_lease).with_for_update()
    ).first()
    values = {"holder": holder, "expires_at": now + duration}
    if row is None:
        connection.execute(leases.insert().values(name=name, **values))
    elif row.holder == holder or row.expires_at <= now:
        connection.execute(leases.update().where(this_lease).values(**values))
    else:
        return False
    return True


def put(
    connection: sa.Connection, name: str, holder: str, expires_at: float
) -> None:
    """Write a lease that no other process competes for."""
    values = {"holder": holder, "expires_at": expires_at}
    update = leases.update().filter_by(name=name).values(**values)
    if not connection.execute(update).rowcount:
        connection.execute(leases.insert().values(name=name, **values))


def holder(connection: sa.Connection, name: str, now: float) -> str | None:
    query = sa.select(leases.c.holder).filter_by(name=name)
    found: str | None = connection.scalar(
        query.where(leases.c.expires_at > now)
    )
    return found


def named(connection: sa.Connection, prefix: str) -> Sequence[sa.Row[Any]]:
    """Return the leases whose names begin alike, expired ones included."""
    query = leases.select().where(leases.c.name.startswith(prefix))
    return connection.execute(query).all()


def delete(connection: sa.Connection, names: Iterable[str]) -> None:
    batched.delete(connection, leases.c.name, names)


def any_held(connection: sa.Connection, now: float) -> bool:
    running = leases.select().where(leases.c.expires_at > now)
    return connection.execute(running).first() is not None


def release(connection: sa.Connection, name: str, holder: str) -> None:
    own = leases.update().filter_by(name=name, holder=holder)
    connection.execute(own.values(expires_at=0))
