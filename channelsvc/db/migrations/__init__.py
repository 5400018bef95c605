"""The alembic environment and its revisions."""
