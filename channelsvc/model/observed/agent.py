"""An agent, as its reports show it."""

from channelsvc.model.base import Model

#: An agent counts as gone once this many of its reports are overdue.
MISSED_REPORTS = 3


class Agent(Model):
    """A host's agent. Times are Unix times, by the conductors' clocks."""

    host: str
    version: str
    gateway: bool
    #: Seconds between its reports.
    interval: int
    created_at: float
    reported_at: float
    #: Since when it has reported without missing an interval.
    steady_since: float
    #: An admin wants its ports moved to other gateways.
    drain: bool = False

    @property
    def timeout(self) -> float:
        """Seconds of silence after which it counts as gone."""
        return MISSED_REPORTS * self.interval

    def alive(self, now: float) -> bool:
        return now - self.reported_at <= self.timeout

    def on_time(self, now: float) -> bool:
        """Tell whether its next report is at most half an interval late."""
        return now - self.reported_at <= 1.5 * self.interval
