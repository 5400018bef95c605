"""Tables of two columns, which give each key a set of values."""

import collections
from collections.abc import Iterable

import sqlalchemy as sa

from channelsvc.db import batched


class PairTable:
    def __init__(self, key: sa.Column[str], value: sa.Column[str]) -> None:
        self._key, self._value, self._table = key, value, key.table
        self._pairs = batched.Lookup(sa.select(key, value), key)

    def get_many(
        self, connection: sa.Connection, keys: Iterable[str]
    ) -> collections.defaultdict[str, set[str]]:
        found = collections.defaultdict(set)
        for key, value in self._pairs(connection, keys):
            found[key].add(value)
        return found

    def get(self, connection: sa.Connection, key: str) -> set[str]:
        return self.get_many(connection, [key])[key]

    def add(self, connection: sa.Connection, key: str, value: str) -> None:
        self.remove(connection, key, value)
        row = {self._key: key, self._value: value}
        connection.execute(self._table.insert().values(row))

    def remove(self, connection: sa.Connection, key: str, value: str) -> None:
        this_pair = self._key == key, self._value == value
        connection.execute(self._table.delete().where(*this_pair))
