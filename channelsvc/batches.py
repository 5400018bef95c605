"""Long lists of values, cut to what one statement or request can hold."""

from collections.abc import Callable, Collection, Iterable, Iterator

#: SQLite binds at most 32,766 values to a statement.
_STATEMENT = 10_000


def batches(
    values: Iterable[str], size: int = _STATEMENT
) -> Iterator[list[str]]:
    """Yield the distinct values in order, so that locks are taken in order."""
    ordered = sorted(set(values))
    for start in range(0, len(ordered), size):
        yield ordered[start : start + size]


def isolate_failures(
    values: Iterable[str],
    work: Callable[[list[str]], None],
    check: Callable[[Exception], None],
    suspects: Collection[str] = (),
) -> dict[str, Exception]:
    """Work on values together, halving a batch that fails.

    Return the values that fail alone, each with its error.

    :param check: is given each error, and raises if it is no value's fault,
        as in an outage. Otherwise an outage would multiply the attempts.
    :param suspects: values that failed before. Each is tried once, alone,
        after the others.
    """
    ordered = list(dict.fromkeys(values))
    waiting = [[value] for value in ordered if value in suspects]
    waiting.append([value for value in ordered if value not in suspects])
    failed = {}
    failed_once = set(suspects)
    while waiting:
        if not (batch := waiting.pop()):
            continue
        try:
            work(batch)
        except Exception as error:
            check(error)
            if half := len(batch) // 2:
                waiting += batch[half:], batch[:half]
            elif batch[0] in failed_once:
                failed[batch[0]] = error
            else:
                # A first failure may have been the end of an outage.
                failed_once.update(batch)
                waiting.append(batch)
    return failed
