"""Long lists of values, cut to what one statement or request can hold."""

from collections.abc import Callable, Collection, Iterable, Iterator
import contextlib
import random

#: SQLite binds at most 32,766 values to a statement.
_STATEMENT = 10_000
#: If this many values fail alone and none succeeds, the fault is not theirs.
_SAMPLE = 3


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

    Return the values that fail alone, each with its error. Before halving,
    a few are tried alone. If all of those fail, that is an outage, and the
    error is raised.

    :param check: is given the first error, and raises if it is no value's
        fault. Otherwise an outage would multiply the attempts.
    :param suspects: values that failed before. Each is tried once, alone,
        after the others.
    """
    ordered = list(dict.fromkeys(values))
    together = [value for value in ordered if value not in suspects]
    waiting = [[value] for value in ordered if value in suspects]
    waiting.append(together)
    failed = {}
    failed_once = set(suspects)
    checked = False
    while waiting:
        if not (batch := waiting.pop()):
            continue
        try:
            work(batch)
        except Exception as error:
            if not checked:
                checked = True
                check(error)
            if batch is together and len(batch) > _SAMPLE:
                batch.remove(_one_that_works(batch, work))
            if half := len(batch) // 2:
                waiting += batch[half:], batch[:half]
            elif batch[0] in failed_once:
                failed[batch[0]] = error
            else:
                # A first failure may have been the end of an outage.
                failed_once.update(batch)
                waiting.append(batch)
    return failed


def _one_that_works(
    values: list[str], work: Callable[[list[str]], None]
) -> str:
    """Work on a few values alone until one succeeds, or raise."""
    # At random, so that a few bad values cannot hold up the rest for ever.
    *first, last = random.sample(values, _SAMPLE)
    for value in first:
        with contextlib.suppress(Exception):
            work([value])
            return value
    work([last])
    return last
