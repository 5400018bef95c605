"""The result of checking one hop."""

import functools
from typing import NamedTuple

from channelsvc.model.diagnosis import Result


class Finding(NamedTuple):
    result: Result
    detail: str
    remedy: str = ""
    command: str = ""


passed = functools.partial(Finding, "passed")
failed = functools.partial(Finding, "failed")
unchecked = functools.partial(Finding, "unchecked")
