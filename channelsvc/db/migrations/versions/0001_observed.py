"""Create the tables of the inventory and of agents' reports."""

from typing import Any

from alembic import op
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

_DOCUMENT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb")


def _create(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        *columns,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


def _network_id() -> sa.Column[str]:
    owner = sa.ForeignKey("networks.id", ondelete="CASCADE")
    return sa.Column("network_id", sa.String(36), owner, primary_key=True)


def _agent_host() -> sa.Column[str]:
    owner = sa.ForeignKey("agents.host", ondelete="CASCADE")
    return sa.Column("host", sa.String(255), owner, primary_key=True)


def upgrade() -> None:
    _create(
        "networks",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("name", sa.String(255), nullable=False, index=True),
        sa.Column("project_id", sa.String(64), nullable=False, index=True),
        sa.Column("shared", sa.Boolean, nullable=False),
        sa.Column("external", sa.Boolean, nullable=False),
        sa.Column("is_server", sa.Boolean, nullable=False),
        sa.Column("obstacle", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("read_at", sa.Double, nullable=False),
    )
    _create(
        "network_documents",
        _network_id(),
        sa.Column("inventory", _DOCUMENT, nullable=False),
        sa.Column("plan", _DOCUMENT, nullable=False),
    )
    _create(
        "network_tags",
        _network_id(),
        sa.Column(
            "position", sa.Integer, primary_key=True, autoincrement=False
        ),
        sa.Column("tag", sa.String(255), nullable=False, index=True),
    )
    _create(
        "network_anchors",
        _network_id(),
        sa.Column("anchor", sa.String(300), primary_key=True, index=True),
    )
    _create(
        "network_hosts",
        _network_id(),
        sa.Column("host", sa.String(255), primary_key=True),
        sa.Column("idle", sa.Boolean, nullable=False),
    )
    _create(
        "network_servers",
        _network_id(),
        sa.Column("server_id", sa.String(36), primary_key=True, index=True),
        sa.Column("project_id", sa.String(64), nullable=False),
    )
    _create(
        "agents",
        sa.Column("host", sa.String(255), primary_key=True),
        sa.Column("version", sa.String(255), nullable=False),
        sa.Column("gateway", sa.Boolean, nullable=False),
        sa.Column("report_interval", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("reported_at", sa.Double, nullable=False),
        sa.Column("steady_since", sa.Double, nullable=False),
        sa.Column("report_sequence", sa.BigInteger),
    )
    _create(
        "agent_anchors",
        _agent_host(),
        sa.Column("anchor", sa.String(300), primary_key=True, index=True),
    )
    _create(
        "binding_reports",
        _agent_host(),
        sa.Column("binding_id", sa.String(36), primary_key=True, index=True),
        sa.Column("report", _DOCUMENT, nullable=False),
    )
    _create(
        "leases",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("holder", sa.String(300), nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    _create(
        "placements",
        sa.Column("binding_id", sa.String(36), primary_key=True),
        sa.Column("network_id", sa.String(36), nullable=False, index=True),
        sa.Column("host", sa.String(255), index=True),
        sa.Column("port", sa.Text),
        sa.Column("fault", sa.Text, nullable=False),
        sa.Column("lost", sa.Boolean, nullable=False),
    )
