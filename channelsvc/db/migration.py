"""Making and upgrading the schema."""

import os

from alembic import command, config, script, util
from alembic.runtime.migration import MigrationContext
from oslo_config import cfg
import sqlalchemy as sa

from channelsvc.db.engine import Database
from channelsvc.db.intent import channels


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


def sync(conf: cfg.ConfigOpts, unattended: bool = False) -> None:
    """Bring the schema up to date, and make the keys if there are none.

    :param unattended: refuse a database that has lost its schema. Keys are
        made after the schema, so they show that there was one.
    """
    database = Database(conf, patient=True)
    try:
        # It may be where SQLite's file goes.
        os.makedirs(conf.state_path, exist_ok=True)
        database.make_private()
        if unattended and database.keys.exist() and not current(database):
            raise ValueError(
                "the database is empty or missing, and starting would close "
                "every binding. Restore it from a backup, or move "
                f"{database.keys.directory} away to start with no channels"
            )
        with database.writing() as connection:
            command.upgrade(_config(connection), "head")
            encrypted = channels.ciphertexts(connection)
        if not database.keys.exist():
            if encrypted:
                raise ValueError(
                    f"{database.keys.directory} has no keys, and the "
                    "database has secrets that new ones could not read; copy "
                    "that directory from another controller"
                )
            database.keys.create()
    except util.CommandError as error:
        raise ValueError(
            f"the database is from a newer release than this one: {error}"
        ) from None
    finally:
        database.close()
