"""Making and upgrading the schema."""

import os

from alembic import command, config, script, util
from alembic.runtime.migration import MigrationContext
from oslo_config import cfg
import sqlalchemy as sa

from channelsvc.db.engine import Database


def _config(connection: sa.Connection | None = None) -> config.Config:
    alembic = config.Config(attributes={"connection": connection})
    directory = os.path.join(os.path.dirname(__file__), "migrations")
    alembic.set_main_option("script_location", directory.replace("%", "%%"))
    return alembic


def head() -> str | None:
    """Return the revision that this release needs."""
    return script.ScriptDirectory.from_config(_config()).get_current_head()


def current(database: Database) -> str | None:
    """Return the database's revision; None if it has no schema."""
    with database.reading() as connection:
        return MigrationContext.configure(connection).get_current_revision()


def sync(conf: cfg.ConfigOpts) -> None:
    """Bring the schema up to date, and make the keys if there are none."""
    database = Database(conf)
    try:
        database.keys.create()
        with database.writing() as connection:
            command.upgrade(_config(connection), "head")
    except util.CommandError as error:
        raise ValueError(
            f"the database is from a newer release than this one: {error}"
        ) from None
    finally:
        database.close()
