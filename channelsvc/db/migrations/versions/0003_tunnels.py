"""Add what connections into guests need, and several servers' bindings.

It only adds, and loosens one constraint, so the previous release keeps
running on the schema.
"""

from typing import Any

from alembic import op
import sqlalchemy as sa

from channelsvc.db.tables.columns import Document

revision = "0003"
down_revision = "0002"


def _create(name: str, *items: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        *items,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


def _owned_by(name: str, length: int, owner: str) -> sa.Column[Any]:
    key = sa.ForeignKey(owner, ondelete="CASCADE")
    return sa.Column(name, sa.String(length), key, primary_key=True)


def _allow_a_binding_for_each_server() -> None:
    # SQLite changes a constraint by making the table anew, and dropping the
    # old table deletes the claims that refer to it.
    connection = op.get_bind()
    claims = sa.table(
        "claims",
        *map(sa.column, ("network_id", "transport", "port", "binding_id")),
    )
    saved = []
    if connection.dialect.name == "sqlite":
        saved = [row._asdict() for row in connection.execute(claims.select())]
        connection.execute(claims.delete())
    with op.batch_alter_table("bindings") as table:
        # First, since MySQL needs an index on scope_id at all times.
        table.create_unique_constraint(
            "uniq_bindings_server", ["scope_id", "channel_id", "server_id"]
        )
        table.drop_constraint("uniq_bindings_scope", type_="unique")
    if saved:
        connection.execute(claims.insert(), saved)


def upgrade() -> None:
    _allow_a_binding_for_each_server()
    _create(
        "guest_ports",
        _owned_by("network_id", 36, "network_documents.network_id"),
        sa.Column("port_id", sa.String(36), primary_key=True, index=True),
        sa.Column("project_id", sa.String(64), nullable=False, index=True),
        sa.Column("instance_id", sa.String(36), index=True),
        sa.Column("ip_address", sa.String(45), nullable=False, index=True),
        sa.Column("macs", sa.Text, nullable=False),
        sa.Column("host", sa.String(255)),
    )
    _create(
        "port_backends",
        _owned_by("channel_id", 36, "channels.id"),
        sa.Column("port_id", sa.String(36), primary_key=True, index=True),
    )
    _create(
        "tunnel_endpoints",
        _owned_by("host", 255, "agents.host"),
        sa.Column("address", sa.String(45), nullable=False),
        sa.Column("port", sa.Integer, nullable=False),
        sa.Column("secret", Document, nullable=False),
    )
    op.add_column("quotas", sa.Column("port_backends", sa.Boolean))
    op.create_index(
        "ix_network_servers_project_id", "network_servers", ["project_id"]
    )
