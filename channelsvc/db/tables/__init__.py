"""The schema: ``intent`` is what users set, ``observed`` what is reported."""

import sqlalchemy as sa

metadata = sa.MetaData()


def table(name: str, *items: sa.schema.SchemaItem) -> sa.Table:
    """Define a table that holds any text, and compares it exactly."""
    return sa.Table(
        name,
        metadata,
        *items,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
