"""Usage by day. No row has a foreign key: it must outlive what it names."""

import sqlalchemy as sa

from channelsvc.db.tables import table
from channelsvc.db.tables.columns import Document

usage_days = table(
    "usage_days",
    sa.Column("date", sa.Date, primary_key=True),
    sa.Column("project_id", sa.String(64), primary_key=True),
    sa.Column("channel_id", sa.String(36), primary_key=True),
    sa.Column("connections", sa.BigInteger, nullable=False),
    sa.Column("bytes_from_guests", sa.BigInteger, nullable=False),
    sa.Column("bytes_to_guests", sa.BigInteger, nullable=False),
    # The counts have grown since they were last sent as a notification.
    sa.Column("unsent", sa.Boolean, nullable=False, index=True),
    sa.Index("ix_usage_days_project", "project_id", "date"),
    sa.Index("ix_usage_days_channel", "channel_id", "date"),
)

# What has been counted of each of the hosts' usage files.
usage_files = table(
    "usage_files",
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("date", sa.Date, nullable=False, index=True),
    sa.Column("host", sa.String(255), nullable=False),
    # JSON of the highest counts so far. Null once all of it is counted.
    sa.Column("counted", Document),
)
