"""Columns that behave the same on every database."""

import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

#: Text of any length. MySQL's TEXT ends at 64 kB.
Document = sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb")


def reference(name: str, target: Any, **options: Any) -> sa.Column[str]:
    """Return a foreign key whose row is deleted with its target's."""
    key = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, target.type, key, **options)


class Exact(sa.TypeDecorator[str]):
    """Users' text, compared and sorted by code point.

    MySQL's ``utf8mb4_bin`` would still ignore trailing spaces.
    """

    impl = sa.String
    cache_ok = True

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.length = length

    def load_dialect_impl(
        self, dialect: sa.Dialect
    ) -> sa.types.TypeEngine[Any]:
        collation = {"postgresql": "C", "mysql": "utf8mb4_0900_bin"}.get(
            dialect.name
        )
        if getattr(dialect, "is_mariadb", False):
            collation = "utf8mb4_nopad_bin"
        return sa.String(self.length, collation=collation)


class Moment(sa.TypeDecorator[datetime.datetime]):
    """A time in UTC, to the microsecond."""

    impl = sa.DateTime
    cache_ok = True

    def load_dialect_impl(
        self, dialect: sa.Dialect
    ) -> sa.types.TypeEngine[Any]:
        if dialect.name in ("mysql", "mariadb"):
            return mysql.DATETIME(fsp=6)
        return sa.DateTime()

    def process_bind_param(
        self, value: datetime.datetime | None, dialect: sa.Dialect
    ) -> datetime.datetime | None:
        return value and value.astimezone(datetime.UTC).replace(tzinfo=None)

    def process_result_value(
        self, value: datetime.datetime | None, dialect: sa.Dialect
    ) -> datetime.datetime | None:
        return value and value.replace(tzinfo=datetime.UTC)
