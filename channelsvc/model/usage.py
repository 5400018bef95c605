"""Usage: what a project's guests have sent through a channel on one day."""

import datetime
from typing import Annotated

from pydantic import BeforeValidator, Field

from channelsvc.model.base import Model, quote

#: Stands for the project of traffic whose network is gone and had no known
#: owner, which only a plan from the first release leaves out.
UNKNOWN_PROJECT = "unknown"


def parse_day(value: object) -> datetime.date:
    """Read YYYY-MM-DD, and none of the other forms of ISO 8601."""
    try:
        day = datetime.date.fromisoformat(str(value))
    except ValueError:
        day = None
    if day is None or day.isoformat() != str(value):
        raise ValueError(f"{quote(value)} is not a date such as 2026-01-31")
    return day


Day = Annotated[datetime.date, BeforeValidator(parse_day)]


class DailyUsage(Model):
    """One project's traffic on one channel, on one day."""

    project_id: str = Field(
        description="The guests' project where their identity names one, and "
        "otherwise the network's."
    )
    channel_id: str = Field(
        description="The channel, which may since have been deleted."
    )
    date: datetime.date = Field(description="The day, in UTC.")
    connections: int = Field(
        description="Connections and UDP flows that began on that day."
    )
    bytes_from_guests: int = Field(description="Bytes that guests sent.")
    bytes_to_guests: int = Field(description="Bytes that guests were sent.")

    @property
    def marker(self) -> str:
        """What names it in a list, and in notifications."""
        return f"{self.date}_{self.channel_id}_{self.project_id}"
