"""The result of checking one hop."""

import functools
from typing import NamedTuple

from channelsvc.model.diagnosis import Result


class Finding(NamedTuple):
    result: Result
    detail: str
    remedy: str = ""
    command: str = ""
    #: The project whose port the command changes, if not the guest's.
    port_project_id: str | None = None


passed = functools.partial(Finding, "passed")
failed = functools.partial(Finding, "failed")
unchecked = functools.partial(Finding, "unchecked")
