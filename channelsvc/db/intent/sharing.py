"""Which projects may use which channels."""

from collections.abc import Collection

import sqlalchemy as sa

from channelsvc.db.pairs import PairTable
from channelsvc.db.tables.intent import channel_projects as shares
from channelsvc.db.tables.intent import channels
from channelsvc.model.intent.channel import Channel

_TABLE = PairTable(shares.c.channel_id, shares.c.project_id)
of_channels, of_channel = _TABLE.get_many, _TABLE.get
add, remove = _TABLE.add, _TABLE.remove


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
    shared = sa.select(shares.c.channel_id).filter_by(project_id=project_id)
    return (
        (channels.c.visibility == "public")
        | (channels.c.project_id == project_id)
        | ((channels.c.visibility == "shared") & channels.c.id.in_(shared))
    )
