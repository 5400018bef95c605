"""Add summaries of reports, and the projects' rows of the intent lock.

It only adds, so the previous release keeps running on the schema. That release
updates every row of the lock, and so still excludes every other change.
"""

from alembic import op
import sqlalchemy as sa

from channelsvc.db.tables.columns import Document

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("agents", sa.Column("summary_sequence", sa.BigInteger))
    op.create_table(
        "binding_summaries",
        sa.Column(
            "host",
            sa.String(255),
            sa.ForeignKey("agents.host", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("part", sa.String(1), primary_key=True),
        sa.Column("document", Document, nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    if op.get_bind().dialect.name == "mysql":
        # Wait for a change that has locked the table as it was.
        op.execute("UPDATE intent_lock SET turn = turn + 1")
        lock = sa.table("intent_lock", sa.column("id"), sa.column("turn"))
        op.bulk_insert(lock, [{"id": x, "turn": 0} for x in range(2, 1026)])
