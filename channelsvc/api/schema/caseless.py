"""Searching and sorting text without regard to case.

This is done here and not in SQL, where each database folds other letters:
SQLite only those of ASCII, and PostgreSQL those of its locale.
"""

from collections.abc import Iterable, Mapping
import functools
from typing import Any
import unicodedata

#: A shorter search would match the start of unrelated ids by chance.
ID_PREFIX = 8

Row = Mapping[Any, Any]


def matches(
    search: str, names: Iterable[str | None], ids: Iterable[str | None]
) -> bool:
    """Tell whether a search is part of a name, or the start of an id."""
    wanted = _folded(search)
    return any(wanted in _folded(name) for name in names if name) or any(
        key == wanted or (len(wanted) >= ID_PREFIX and key.startswith(wanted))
        for key in map(_folded, filter(None, ids))
    )


def sort(rows: list[Row], order: Mapping[str, bool]) -> None:
    """:param order: each key to sort by, and whether it descends."""
    for key, down in reversed(list(order.items())):
        rows.sort(key=functools.partial(_rank, key), reverse=down)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _rank(key: str, row: Row) -> Any:
    """Decomposed, a letter with an accent sorts beside the plain one."""
    if isinstance(value := row[key], str):
        return unicodedata.normalize("NFKD", value).casefold()
    return value
