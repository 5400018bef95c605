"""Runs revisions on the connection that ``db.migration`` passes in."""

from alembic import context

from channelsvc.db.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
)
with context.begin_transaction():
    context.run_migrations()
