"""Models as rows: a column for each searchable field, JSON for the rest.

A row may hold what this release cannot read, as when a newer one wrote it.
It then loads as a model that is marked ``unreadable`` and has only the fields
that are valid, so that it can be listed and deleted and harms no other row.
"""

from collections.abc import Callable, Iterable
import contextlib
import json
from typing import Any, Generic, TypeVar, cast

import pydantic
import sqlalchemy as sa

from channelsvc.batches import batches
from channelsvc.db import batched
from channelsvc.model import base
from channelsvc.model.intent.history import Stored

Item = TypeVar("Item", bound=Stored)
Fields = dict[str, Any]


class DocumentTable(Generic[Item]):
    """A table with an ``id``, and a JSON object in ``settings``."""

    def __init__(self, table: sa.Table, model: type[Item]) -> None:
        self._table = table
        self._model = model
        self._oldest_first = table.select().order_by(
            table.c.created_at, table.c.id
        )

    def find(
        self, connection: sa.Connection, query: sa.Select[Any]
    ) -> list[Item]:
        """Run a query that selects whole rows, and return them as models."""
        return [self.from_row(row) for row in connection.execute(query)]

    def where(
        self, connection: sa.Connection, *conditions: Any, **equal: object
    ) -> list[Item]:
        """Return the items that meet all the conditions, oldest first."""
        matching = (self._table.c[name] == x for name, x in equal.items())
        query = self._oldest_first.where(*conditions, *matching)
        return self.find(connection, query)

    def where_in(
        self, connection: sa.Connection, column: str, values: Iterable[str]
    ) -> list[Item]:
        conditions = map(self._table.c[column].in_, batches(values))
        return [item for x in conditions for item in self.where(connection, x)]

    def insert(self, connection: sa.Connection, items: Iterable[Item]) -> None:
        batched.insert(connection, self._table, map(self.to_row, items))

    def update(self, connection: sa.Connection, items: Iterable[Item]) -> None:
        rows = {}
        for item in items:
            row = self.to_row(item)
            if item.unreadable:
                row["settings"] = self._patch(connection, row["id"], item)
            rows[row.pop("id")] = row
        batched.update(connection, self._table, rows)

    def delete(self, connection: sa.Connection, ids: Iterable[str]) -> None:
        batched.delete(connection, self._table.c.id, ids)

    def to_row(
        self, item: Item, edit: Callable[[Fields], None] = lambda _: None
    ) -> Fields:
        """Return the values to store. Defaults are left out of ``settings``.

        :param edit: changes the settings before they are encoded.
        """
        names = self._table.c.keys()
        row = {n: getattr(item, n) for n in names if hasattr(item, n)}
        settings = item.model_dump(
            mode="json", exclude=set(row), exclude_defaults=True
        )
        edit(settings)
        return row | {"settings": _encode(settings)}

    def from_row(
        self, row: sa.Row[Any], edit: Callable[[Fields], None] = lambda _: None
    ) -> Item:
        """:param edit: changes the settings before they are validated."""
        known = self._model.model_fields
        columns = {n: row._mapping[n] for n in known.keys() & row._fields}
        settings: Fields = {}
        try:
            settings |= json.loads(row.settings).items()
            edit(settings)
            return self._model.model_validate(settings | columns)
        except pydantic.ValidationError as error:
            names = {base.field_path(x["loc"][:1]) for x in error.errors()}
        except (ValueError, TypeError, KeyError, AttributeError):
            names = set()
        for name in settings.keys() & known.keys() - columns.keys():
            with contextlib.suppress(pydantic.ValidationError):
                adapter = pydantic.TypeAdapter[Any](
                    known[name].rebuild_annotation()
                )
                columns[name] = adapter.validate_python(
                    settings[name], strict=True
                )
        columns["unreadable"] = (
            f"this release cannot read the stored "
            f"{', '.join(sorted(names - {''})) or 'settings'} of "
            f"{self._model.__name__.lower()} {row.id}; upgrade the "
            "controllers, or delete it"
        )
        return cast(Item, self._model.model_construct(**columns))

    def _patch(self, connection: sa.Connection, key: str, item: Item) -> str:
        """Return an unreadable item's stored settings, with its changes only.

        Those are the service's own, such as a withdrawal, and must hold once
        the item can be read again.
        """
        (row,) = batched.select(connection, self._table.c.id, [key])
        before = dict(self.from_row(row))
        changed = {n for n, value in item if value != before[n]}
        changed -= {"unreadable", *self._table.c.keys()}
        with contextlib.suppress(ValueError, TypeError):
            changes = item.model_dump(mode="json", include=changed)
            return _encode(json.loads(row.settings) | changes)
        return str(row.settings)


def _encode(settings: Fields) -> str:
    return json.dumps(settings, ensure_ascii=False, separators=(",", ":"))
