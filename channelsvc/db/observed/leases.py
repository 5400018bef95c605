"""Leases: the right to do a job that one process at a time should do."""

import sqlalchemy as sa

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


def any_held(connection: sa.Connection, now: float) -> bool:
    running = leases.select().where(leases.c.expires_at > now)
    return connection.execute(running).first() is not None


def release(connection: sa.Connection, name: str, holder: str) -> None:
    own = leases.update().filter_by(name=name, holder=holder)
    connection.execute(own.values(expires_at=0))
