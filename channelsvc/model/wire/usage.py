"""What a host tells the conductors of the traffic that it has carried."""

import datetime
from typing import Annotated

from pydantic import Field

from channelsvc.model.base import Model

#: The most entries in one report.
MAX_ENTRIES = 500

#: More than a day's traffic, and far enough below 2**63 for SQL to add up.
_Count = Annotated[int, Field(ge=0, lt=2**53)]


def _id(least: int, most: int) -> object:
    return Field(pattern=f"^[!-~]{{{least},{most}}}$")


class UsageEntry(Model):
    """One project's traffic on one channel, since its file began."""

    channel_id: Annotated[str, _id(1, 36)]
    #: If it is empty, the owner of the network pays.
    project_id: Annotated[str, _id(0, 64)] = ""
    network_id: Annotated[str, _id(0, 36)] = ""
    connections: _Count = 0
    bytes_from_guests: _Count = 0
    bytes_to_guests: _Count = 0


class UsageReport(Model):
    """Entries of one usage file; see ``host.meter``.

    They are totals, so a report may be repeated, or overtaken by a later one.
    """

    host: str
    file_id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    date: datetime.date
    entries: Annotated[list[UsageEntry], Field(max_length=MAX_ENTRIES)] = []
    #: With these, the conductors have acknowledged all of the file for good.
    final: bool = False
