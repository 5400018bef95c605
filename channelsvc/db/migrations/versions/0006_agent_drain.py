"""Add the mark of a gateway that is being drained.

It only adds, so the previous release keeps running on the schema.
"""

from alembic import op
import sqlalchemy as sa

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("agents", sa.Column("drain", sa.Boolean))
