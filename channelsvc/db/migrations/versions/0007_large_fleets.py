"""Add the projects' rows of the intent lock.

It only adds, so the previous release keeps running on the schema. That release
updates every row of the lock, and so still excludes every other change.
"""

from alembic import op
import sqlalchemy as sa

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    if op.get_bind().dialect.name == "mysql":
        # Wait for a change that has locked the table as it was.
        op.execute("UPDATE intent_lock SET turn = turn + 1")
        lock = sa.table("intent_lock", sa.column("id"), sa.column("turn"))
        op.bulk_insert(lock, [{"id": x, "turn": 0} for x in range(2, 66)])
