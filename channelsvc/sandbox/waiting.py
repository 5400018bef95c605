"""Waiting on a condition."""

from collections.abc import Callable
import time
from typing import TypeVar

Result = TypeVar("Result")


def until(
    condition: Callable[[], Result | None], what: str, timeout: float = 30
) -> Result:
    """Poll until ``condition`` returns something true, and return that.

    An ``OSError`` counts as "not yet", so a condition can simply connect.

    :raises TimeoutError: naming ``what``, and the last outcome.
    """
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        last: object
        try:
            last = result = condition()
        except OSError as error:
            last = error
        else:
            if result:
                return result
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"waited {timeout:g} s for {what}; last saw {last!r}"
            )
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
