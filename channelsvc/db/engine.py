"""The database: connections, transactions and their retries."""

from collections.abc import Callable, Iterator
import contextlib
import os
import random
import threading
import time
from typing import TypeVar

from oslo_config import cfg
from oslo_db import exception
from oslo_db.sqlalchemy import engines
import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPIConnection

from channelsvc import stuck_threads
from channelsvc.conf.database import ENGINE_OPTIONS
from channelsvc.db import locks
from channelsvc.db.keys import Keys

Result = TypeVar("Result")

#: What a database that is down, busy or not synced raises.
FAILURES = (exception.DBError, sa.exc.DBAPIError, sa.exc.TimeoutError)

_SNAPSHOT = "REPEATABLE READ"
_ATTEMPTS = 10
#: A change that outgrows its locks this often takes the whole lock.
_NARROW_ATTEMPTS = 3
_DRIVER_DEFAULTS = {
    "sqlite": {"timeout": "30"},
    "mysql": {"connect_timeout": "5"},
    "postgresql": {
        "connect_timeout": "5",
        "keepalives_idle": "10",
        "keepalives_interval": "5",
        "tcp_user_timeout": "30000",
    },
}
# MySQL's driver would wait for ever on a server that has lost its power.
# This is longer than InnoDB waits for a lock.
_MYSQL_TIMEOUTS = {"read_timeout": "60", "write_timeout": "60"}


class Database:
    """Connects on first use, so that a service can start before SQL does."""

    def __init__(self, conf: cfg.ConfigOpts, patient: bool = False) -> None:
        """:param patient: statements may take as long as migrations do."""
        self.keys = Keys(os.path.join(conf.state_path, "fernet-keys"))
        url = _url(conf.database.connection, patient)
        options = {name: conf.database[name] for name in ENGINE_OPTIONS}
        self._sqlite = url.get_backend_name() == "sqlite"
        if self._sqlite:
            del options["pool_timeout"]  # It has no pool, and would refuse.
        try:
            self.engine: sa.Engine = engines.create_engine(
                url, sqlite_fk=True, max_retries=0, **options
            )
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise ValueError(
                f"[database] connection needs a driver: {error}. Install "
                "channelsvc[mysql] or channelsvc[postgresql]"
            ) from None
        # Statements carry users' text and ciphertext; errors reach logs.
        self.engine.hide_parameters = True
        for event in "after_cursor_execute", "handle_error":
            sa.event.listen(self.engine, event, stuck_threads.progressed)
        self.lock_waits = locks.Waits()
        # SQLite's own wait polls, and lets a writer starve.
        self._writer = threading.Lock()
        if self._sqlite:
            sa.event.listen(self.engine, "connect", _use_log)
        self._mysql = url.get_backend_name() == "mysql"
        if self._mysql:
            sa.event.listen(self.engine, "connect", _use_snapshots)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Read from one snapshot."""
        with self.engine.connect() as connection:
            # On MySQL, setting and resetting it would take four round trips.
            usual = connection.default_isolation_level
            if not (self._sqlite or (self._mysql and usual == _SNAPSHOT)):
                connection.execution_options(isolation_level=_SNAPSHOT)
            with connection.begin():
                yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Commit on success. Each statement sees all that is committed."""
        if not self._sqlite:
            with self.engine.connect() as connection:
                connection.execution_options(isolation_level="READ COMMITTED")
                with connection.begin():
                    yield connection
            return
        with self._writer, self.engine.connect() as connection:
            # A deferred BEGIN, which oslo.db sends unless it finds this
            # mark, fails at once when a reader turns writer.
            connection.info["in_transaction"] = True
            with connection.begin():
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def write(self, work: Callable[[sa.Connection], Result]) -> Result:
        """Run ``work`` in a transaction, again if that deadlocks."""
        for attempt in range(1, _ATTEMPTS):
            try:
                with self.writing() as connection:
                    return work(connection)
            except exception.DBDeadlock:
                time.sleep(random.uniform(0, 0.02 * attempt))
        with self.writing() as connection:
            return work(connection)

    def change(self, work: Callable[[sa.Connection], Result]) -> Result:
        """Like :meth:`write`, for work that changes or depends on intent."""
        return self.change_within(None, lambda connection, _: work(connection))

    def change_within(
        self,
        extent: locks.Extent | None,
        work: Callable[[sa.Connection, locks.Held], Result],
    ) -> Result:
        """Like :meth:`change`, but lock only an extent, if one is given.

        Work that needs more is rolled back, and runs again with that too.
        """

        def in_turn(connection: sa.Connection) -> Result:
            began = time.monotonic()
            held = locks.Held(connection, extent)
            # Networks now, and in order. A new binding takes a shared lock on
            # its network, and raising that at the bump could deadlock.
            held.require(extent)
            if extent != locks.Extent():
                self.lock_waits.add(held, time.monotonic() - began)
            return work(connection, held)

        for _ in range(_NARROW_ATTEMPTS):
            try:
                return self.write(in_turn)
            except locks.TooNarrow as error:
                extent = extent and error.needed and extent | error.needed
        extent = None
        return self.write(in_turn)

    def make_private(self) -> None:
        """Create SQLite's files with mode 0600, or give it to public ones."""
        if not self._sqlite:
            return
        mask = os.umask(0o077)
        try:
            with self.reading() as connection:
                files = connection.exec_driver_sql("PRAGMA database_list")
                path = files.all()[0].file
        finally:
            os.umask(mask)
        # By name: closing a descriptor would drop SQLite's locks on the file.
        for suffix in "", "-wal", "-shm", "-journal":
            with contextlib.suppress(FileNotFoundError):
                if os.stat(path + suffix).st_mode & 0o007:
                    os.chmod(path + suffix, 0o600)

    def close(self) -> None:
        self.engine.dispose()


def _url(connection: str | None, patient: bool) -> sa.URL:
    try:
        url = sa.make_url(connection or "")
    except (sa.exc.ArgumentError, ValueError):
        # The library's message would quote the password.
        raise ValueError(
            "[database] connection must be set to a URL such as "
            "mysql+pymysql://USER:PASSWORD@HOST/channelsvc"
        ) from None
    if url.get_backend_name() == "mariadb":
        # The same dialect, but oslo.db and our tables know it by this name.
        url = url.set(drivername=url.drivername.replace("mariadb", "mysql", 1))
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database in (None, "", ":memory:"):
        raise ValueError(
            "[database] connection must name a file for SQLite, such as "
            "sqlite:////var/lib/channelsvc/channelsvc.db"
        )
    query = {**_DRIVER_DEFAULTS.get(backend, {}), **url.query}
    if backend == "mysql":
        # Guides often say charset=utf8, which cannot hold all of Unicode.
        query["charset"] = "utf8mb4"
        if not patient:
            query = {**_MYSQL_TIMEOUTS, **query}
    return url.set(query=query)


def _use_snapshots(connection: DBAPIConnection, _: object) -> None:
    """MySQL's default may differ on the server that a failover leads to."""
    statement = f"SET SESSION TRANSACTION ISOLATION LEVEL {_SNAPSHOT}"
    connection.cursor().execute(statement)


def _use_log(connection: DBAPIConnection, _: object) -> None:
    """With SQLite's write-ahead log, readers and the writer never block."""
    connection.cursor().execute("PRAGMA journal_mode=WAL")
