"""Options of the [database] group: those of oslo.db that are honoured."""

from oslo_config import cfg
from oslo_db import options

#: Each is an argument of oslo.db's ``create_engine``.
ENGINE_OPTIONS = (
    "connection_debug",
    "connection_parameters",
    "connection_recycle_time",
    "connection_trace",
    "max_overflow",
    "max_pool_size",
    "mysql_sql_mode",
    "mysql_wsrep_sync_wait",
    "pool_timeout",
    "sqlite_synchronous",
)

OPTS: list[cfg.Opt] = [
    option
    for option in options.database_opts
    if option.dest in ("connection", *ENGINE_OPTIONS)
]
