"""Add the names by which bindings share a port.

It only adds, so the previous release keeps running on the schema.
"""

from alembic import op
import sqlalchemy as sa

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "name_claims",
        sa.Column(
            "network_id",
            sa.String(36),
            sa.ForeignKey("networks.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("port", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("hostname", sa.String(253), primary_key=True),
        sa.Column(
            "binding_id",
            sa.String(36),
            sa.ForeignKey("bindings.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
