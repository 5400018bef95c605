"""What is copied from the inventory and from agents, not set by users.

Times are seconds since the epoch. Rows that name a binding have no foreign
key, because they must outlive it: a report may be late, and a port has to be
deleted from Neutron first.
"""

import sqlalchemy as sa

from channelsvc.db.tables import table
from channelsvc.db.tables.columns import Document, reference

networks = table(
    "networks",
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("name", sa.String(255), nullable=False, index=True),
    sa.Column("project_id", sa.String(64), nullable=False, index=True),
    sa.Column("shared", sa.Boolean, nullable=False),
    sa.Column("external", sa.Boolean, nullable=False),
    # The row is not from the inventory: it is for a server that is bound with
    # no network.
    sa.Column("is_server", sa.Boolean, nullable=False),
    sa.Column("obstacle", sa.Text, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    # A hash of the whole inventory entry, to notice a change without reading
    # it.
    sa.Column("digest", sa.String(64), nullable=False),
    # When the read that this copy came from began.
    sa.Column("read_at", sa.Double, nullable=False),
)

# Separate from `networks`, whose rows are locked and rewritten by every bind.
network_documents = table(
    "network_documents",
    reference("network_id", networks.c.id, primary_key=True),
    sa.Column("inventory", Document, nullable=False),
    # The part of the network's plan that comes from the inventory.
    sa.Column("plan", Document, nullable=False),
)

network_tags = table(
    "network_tags",
    reference("network_id", networks.c.id, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("tag", sa.String(255), nullable=False, index=True),
)

network_anchors = table(
    "network_anchors",
    reference("network_id", networks.c.id, primary_key=True),
    sa.Column("anchor", sa.String(300), primary_key=True, index=True),
)

network_hosts = table(
    "network_hosts",
    reference("network_id", networks.c.id, primary_key=True),
    sa.Column("host", sa.String(255), primary_key=True),
    sa.Column("idle", sa.Boolean, nullable=False),
)

network_servers = table(
    "network_servers",
    reference("network_id", networks.c.id, primary_key=True),
    sa.Column("server_id", sa.String(36), primary_key=True, index=True),
    sa.Column("project_id", sa.String(64), nullable=False, index=True),
)

# The ports that can be dialled. Release 0.1.0 does not know this table, but it
# replaces a network's document with each copy, and so leaves no outdated row.
guest_ports = table(
    "guest_ports",
    reference("network_id", network_documents.c.network_id, primary_key=True),
    sa.Column("port_id", sa.String(36), primary_key=True, index=True),
    sa.Column("project_id", sa.String(64), nullable=False, index=True),
    sa.Column("instance_id", sa.String(36), index=True),
    sa.Column("ip_address", sa.String(45), nullable=False, index=True),
    sa.Column("macs", sa.Text, nullable=False),
    sa.Column("host", sa.String(255)),
)

agents = table(
    "agents",
    sa.Column("host", sa.String(255), primary_key=True),
    sa.Column("version", sa.String(255), nullable=False),
    sa.Column("gateway", sa.Boolean, nullable=False),
    sa.Column("report_interval", sa.Integer, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("reported_at", sa.Double, nullable=False),
    sa.Column("steady_since", sa.Double, nullable=False),
    # The last report's number; null from a gap until the next full report.
    sa.Column("report_sequence", sa.BigInteger),
    # Set by an admin, and never by a report. Null is false.
    sa.Column("drain", sa.Boolean),
    # The last report that its `binding_summaries` reflect; null with none.
    sa.Column("summary_sequence", sa.BigInteger),
)

agent_anchors = table(
    "agent_anchors",
    reference("host", agents.c.host, primary_key=True),
    sa.Column("anchor", sa.String(300), primary_key=True, index=True),
)

tunnel_endpoints = table(
    "tunnel_endpoints",
    reference("host", agents.c.host, primary_key=True),
    sa.Column("address", sa.String(45), nullable=False),
    sa.Column("port", sa.Integer, nullable=False),
    # A Fernet token of the host's key.
    sa.Column("secret", Document, nullable=False),
)

binding_reports = table(
    "binding_reports",
    reference("host", agents.c.host, primary_key=True),
    sa.Column("binding_id", sa.String(36), primary_key=True, index=True),
    sa.Column("report", Document, nullable=False),
)

binding_summaries = table(
    "binding_summaries",
    reference("host", agents.c.host, primary_key=True),
    # The first character of its bindings' ids.
    sa.Column("part", sa.String(1), primary_key=True),
    sa.Column("document", Document, nullable=False),
)

leases = table(
    "leases",
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("holder", sa.String(300), nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

placements = table(
    "placements",
    sa.Column("binding_id", sa.String(36), primary_key=True),
    sa.Column("network_id", sa.String(36), nullable=False, index=True),
    # The gateway that Neutron has bound the port to.
    sa.Column("host", sa.String(255), index=True),
    sa.Column("port", sa.Text),
    # Why the binding cannot be served, for its users.
    sa.Column("fault", sa.Text, nullable=False),
    # Someone deleted the port. It is never made again.
    sa.Column("lost", sa.Boolean, nullable=False),
)
