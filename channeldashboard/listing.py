"""Filtering and sorting rows by what their cells show, whatever the case."""

from collections.abc import Iterable, Sequence
import datetime
import html
import re
from typing import Any

from django.utils import html as markup
from django.utils.safestring import SafeData
from horizon import tables


def _text(column: tables.Column, row: Any) -> str:
    shown = column.get_data(row)
    if isinstance(shown, SafeData):
        shown = html.unescape(markup.strip_tags(shown))
    return " ".join(str("" if shown is None else shown).casefold().split())


def matching(
    rows: Iterable[Any], columns: Sequence[tables.Column], words: str
) -> list[Any]:
    """Return the rows that hold every word, in a cell or as their id."""
    wanted = words.casefold().split()

    def matches(row: Any) -> bool:
        text = " ".join(_text(column, row) for column in columns)
        ids = getattr(row, "id", None), getattr(row, "network_id", None)
        return all(word in text or word in ids for word in wanted)

    return [row for row in rows if not wanted or matches(row)]


def natural(text: str) -> list[tuple[int, str]]:
    """Return a sort key that ignores case, and puts "a2" before "A10"."""
    # Digits are compared by length first, which needs no conversion.
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part)
        for index, part in enumerate(re.split(r"([0-9]+)", text.casefold()))
    ]


def ordered(
    rows: Iterable[Any], column: tables.Column, descending: bool
) -> list[Any]:
    def key(row: Any) -> tuple[float, list[tuple[int, str]]]:
        value = column.get_raw_data(row)
        if isinstance(value, datetime.datetime):
            return -value.timestamp(), []  # Cells show the time since then.
        return 0, natural(_text(column, row))

    return sorted(rows, key=key, reverse=descending)
