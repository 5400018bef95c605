"""Which projects may use which channels."""

import collections
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.intent import channel_projects, channels
from channelsvc.model.intent.channel import Channel


def projects(
    connection: sa.Connection, channel_ids: Iterable[str]
) -> collections.defaultdict[str, set[str]]:
    """Return the projects that each channel is shared with."""
    columns = channel_projects.c.channel_id, channel_projects.c.project_id
    return batched.grouped(connection, *columns, channel_ids)


def of_channel(connection: sa.Connection, channel_id: str) -> set[str]:
    return projects(connection, [channel_id])[channel_id]


def may_use(
    channel: Channel, shared_with: Collection[str], project_id: str | None
) -> bool:
    return (
        channel.visibility == "public"
        or channel.project_id == project_id
        or (channel.visibility == "shared" and project_id in shared_with)
    )


def usable_by(project_id: str | None) -> sa.ColumnElement[bool]:
    """Return :func:`may_use` as a condition on ``channels``."""
    shared = sa.select(channel_projects.c.channel_id).where(
        channel_projects.c.project_id == project_id
    )
    return (
        (channels.c.visibility == "public")
        | (channels.c.project_id == project_id)
        | ((channels.c.visibility == "shared") & channels.c.id.in_(shared))
    )


def add(connection: sa.Connection, channel_id: str, project_id: str) -> None:
    connection.execute(
        channel_projects.insert().values(
            channel_id=channel_id, project_id=project_id
        )
    )


def remove(
    connection: sa.Connection, channel_id: str, project_id: str
) -> None:
    connection.execute(
        channel_projects.delete().filter_by(
            channel_id=channel_id, project_id=project_id
        )
    )
