"""What users set: channels, bindings, rules and quotas."""

from typing import Any

import sqlalchemy as sa

from channelsvc.db.tables import observed, table
from channelsvc.db.tables.columns import Document, Exact, Moment, reference


def _history() -> list[sa.Column[Any]]:
    return [
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("created_at", Moment, nullable=False),
        sa.Column("updated_at", Moment, nullable=False),
    ]


channels = table(
    "channels",
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("project_id", sa.String(64), nullable=False, index=True),
    sa.Column("name", Exact(255), nullable=False, index=True),
    sa.Column("protocol", sa.String(16), nullable=False),
    sa.Column("visibility", sa.String(16), nullable=False),
    sa.Column("approval", sa.String(16), nullable=False),
    sa.Column("enabled", sa.Boolean, nullable=False),
    sa.Column("delegated", sa.Boolean, nullable=False),
    # JSON of the fields that have no column, without the secret ones.
    sa.Column("settings", Document, nullable=False),
    # A Fernet token of the secret ones; null when there are none.
    sa.Column("secrets", Document),
    *_history(),
    sa.Index("ix_channels_page", "created_at", "id"),
)

channel_tags = table(
    "channel_tags",
    reference("channel_id", channels.c.id, primary_key=True),
    sa.Column("tag", Exact(60), primary_key=True, index=True),
)

channel_projects = table(
    "channel_projects",
    reference("channel_id", channels.c.id, primary_key=True),
    sa.Column("project_id", sa.String(64), primary_key=True, index=True),
)

# The Neutron ports that channels' backends name.
port_backends = table(
    "port_backends",
    reference("channel_id", channels.c.id, primary_key=True),
    sa.Column("port_id", sa.String(36), primary_key=True, index=True),
)

rules = table(
    "rules",
    sa.Column("id", sa.String(36), primary_key=True),
    reference("channel_id", channels.c.id, nullable=False, index=True),
    sa.Column("name", Exact(255), nullable=False),
    sa.Column("mandatory", sa.Boolean, nullable=False),
    sa.Column("enabled", sa.Boolean, nullable=False),
    sa.Column("settings", Document, nullable=False),
    *_history(),
)

bindings = table(
    "bindings",
    sa.Column("id", sa.String(36), primary_key=True),
    reference("channel_id", channels.c.id, nullable=False),
    # The network or, for a binding with none, the server.
    reference("scope_id", observed.networks.c.id, nullable=False),
    sa.Column("network_id", sa.String(36)),
    sa.Column("server_id", sa.String(36), index=True),
    sa.Column("project_id", sa.String(64), nullable=False),
    sa.Column("mode", sa.String(16), nullable=False, index=True),
    sa.Column("alias", sa.String(64)),
    sa.Column("decision", sa.String(16), nullable=False),
    sa.Column("rule_id", sa.String(36)),
    sa.Column("settings", Document, nullable=False),
    *_history(),
    # Nulls differ, so the intent lock alone keeps a channel from being bound
    # twice to a whole network.
    sa.UniqueConstraint(
        "scope_id", "channel_id", "server_id", name="uniq_bindings_server"
    ),
    sa.UniqueConstraint("channel_id", "alias", name="uniq_bindings_alias"),
    sa.Index("ix_bindings_page", "created_at", "id"),
    sa.Index("ix_bindings_project_page", "project_id", "created_at", "id"),
    sa.Index("ix_bindings_channel_page", "channel_id", "created_at", "id"),
    sa.Index("ix_bindings_rule_page", "rule_id", "created_at", "id"),
)

# Its primary key is what lets only one binding hold a port.
claims = table(
    "claims",
    reference("network_id", observed.networks.c.id, primary_key=True),
    sa.Column("transport", sa.String(3), primary_key=True),
    sa.Column("port", sa.Integer, primary_key=True, autoincrement=False),
    reference("binding_id", bindings.c.id, nullable=False, index=True),
)

# The same for the names by which bindings share a TCP port.
name_claims = table(
    "name_claims",
    reference("network_id", observed.networks.c.id, primary_key=True),
    sa.Column("port", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("hostname", sa.String(253), primary_key=True),
    reference("binding_id", bindings.c.id, nullable=False, index=True),
)

# Channels that a network's owner does not want rules to bind.
opt_outs = table(
    "opt_outs",
    reference("network_id", observed.networks.c.id, primary_key=True),
    reference("channel_id", channels.c.id, primary_key=True, index=True),
)

quotas = table(
    "quotas",
    sa.Column("project_id", sa.String(64), primary_key=True),
    # Null means the configured default.
    sa.Column("channels", sa.Integer),
    sa.Column("bindings", sa.Integer),
    sa.Column("backend_cidrs", Document, nullable=False),
    # Null, as release 0.1.0 leaves it, means false.
    sa.Column("port_backends", sa.Boolean),
)

# Every change of these tables first updates some of its rows: see `db.locks`.
intent_lock = table(
    "intent_lock",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("turn", sa.BigInteger, nullable=False),
)
