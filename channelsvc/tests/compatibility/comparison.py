"""Whether today's JSON still says all that a release's said."""

import re

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.Z]*")


def losses(released, today, path="$"):
    """Return a line for each value that is gone or differs.

    An object may have gained fields.
    """
    if isinstance(released, dict) and isinstance(today, dict):
        found = [f"{path}.{key} is gone" for key in released.keys() - today]
        pairs = [
            (f"{path}.{key}", value, today[key])
            for key, value in released.items()
            if key in today
        ]
    elif isinstance(released, list) and isinstance(today, list):
        if len(released) != len(today):
            return [f"{path} was {released!r}, and is {today!r}"]
        found = []
        pairs = [
            (f"{path}[{index}]", value, today[index])
            for index, value in enumerate(released)
        ]
    elif released == today and type(released) is type(today):
        return []
    else:
        return [f"{path} was {released!r}, and is {today!r}"]
    for where, old, new in pairs:
        found += losses(old, new, where)
    return found


def shape(value, path="$"):
    """Return the path and type of each value in a document, as keys."""
    if isinstance(value, dict):
        parts = [shape(each, f"{path}.{key}") for key, each in value.items()]
    elif isinstance(value, list):
        parts = [shape(each, f"{path}[]") for each in value]
    else:
        return {} if value is None else {path: type(value).__name__}
    return {key: kind for part in parts for key, kind in part.items()}


def without_times(text):
    """Replace the digits of each time, and keep its format."""
    return _TIME.sub(lambda found: re.sub(r"\d", "0", found[0]), text)
