"""Add usage by day.

It only adds, so the previous release keeps running on the schema.
"""

from alembic import op
import sqlalchemy as sa

from channelsvc.db.tables.columns import Document

revision = "0005"
down_revision = "0004"


def _create(name: str, *items: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        *items,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


def upgrade() -> None:
    _create(
        "usage_days",
        sa.Column("date", sa.Date, primary_key=True),
        sa.Column("project_id", sa.String(64), primary_key=True),
        sa.Column("channel_id", sa.String(36), primary_key=True),
        sa.Column("connections", sa.BigInteger, nullable=False),
        sa.Column("bytes_from_guests", sa.BigInteger, nullable=False),
        sa.Column("bytes_to_guests", sa.BigInteger, nullable=False),
        sa.Column("unsent", sa.Boolean, nullable=False, index=True),
        sa.Index("ix_usage_days_project", "project_id", "date"),
        sa.Index("ix_usage_days_channel", "channel_id", "date"),
    )
    _create(
        "usage_files",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("date", sa.Date, nullable=False, index=True),
        sa.Column("host", sa.String(255), nullable=False),
        sa.Column("counted", Document),
    )
