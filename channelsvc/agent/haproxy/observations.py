"""When each of HAProxy's servers last answered or failed. No I/O."""

from collections.abc import Mapping
import dataclasses
import math
import time

_CHECK_PASSED = ("L4OK", "L6OK", "L7OK", "L7OKC")


@dataclasses.dataclass(frozen=True)
class ServerObservations:
    """Times are on the host's monotonic clock, and as late as their sample."""

    answered_at: float = -math.inf
    #: A connection to it failed.
    unreachable_at: float = -math.inf
    #: It took a request, and gave no valid answer.
    unanswered_at: float = -math.inf
    #: Whether its latest probe passed; None if it has had none.
    check: bool | None = None

    def counted(
        self, answers: int, unreachable: int, unanswered: int, at: float
    ) -> "ServerObservations":
        """Take the growth of a worker's counters."""
        if answers and self._failing:
            # Counters have no order. A sample with answers and failures is
            # most likely the one in which the server came back.
            return dataclasses.replace(self, answered_at=at)
        return ServerObservations(
            at if answers else self.answered_at,
            at if unreachable else self.unreachable_at,
            at if unanswered else self.unanswered_at,
            self.check,
        )

    def checked(self, row: Mapping[str, str]) -> "ServerObservations":
        """Take the server's state from the newest worker's ``show stat``."""
        if row["status"] == "no check":
            return dataclasses.replace(self, check=None)
        if row["status"].startswith("DOWN"):
            return dataclasses.replace(self, check=False)
        if self.check is False:
            return ServerObservations(time.monotonic(), check=True)
        if row["check_status"].removeprefix("* ") in _CHECK_PASSED:
            return dataclasses.replace(self, check=True)
        return self

    @property
    def _failing(self) -> bool:
        return max(self.unreachable_at, self.unanswered_at) > self.answered_at
