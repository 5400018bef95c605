"""Long lists of values, cut to what one statement or request can hold."""

from collections.abc import Iterable, Iterator

#: SQLite binds at most 32,766 values to a statement.
_STATEMENT = 10_000


def batches(
    values: Iterable[str], size: int = _STATEMENT
) -> Iterator[list[str]]:
    """Yield the distinct values in order, so that locks are taken in order."""
    ordered = sorted(set(values))
    for start in range(0, len(ordered), size):
        yield ordered[start : start + size]
