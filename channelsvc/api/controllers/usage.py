"""The handler for usage."""

import datetime
from typing import Literal

from pydantic import Field

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads
from channelsvc.api.schema import limits, paging
from channelsvc.api.schema.route import Reply
from channelsvc.db.observed import usage
from channelsvc.db.tables.usage import usage_days
from channelsvc.model import errors, text
from channelsvc.model.base import quote
from channelsvc.model.usage import Day, parse_day
from channelsvc.policies import usage as policy


class UsageQuery(paging.Query):
    limit: int = Field(
        default=limits.PAGE_SIZE,
        ge=1,
        le=limits.PAGE_SIZE,
        description="The most items to return.",
    )
    marker: paging.Text | None = Field(
        default=None,
        description="The date, channel_id and project_id of the previous "
        "page's last item, with underscores between them.",
    )
    sort: Literal["date", "date:asc", "date:desc"] = Field(
        default="date", description="Oldest first, unless it is date:desc."
    )
    project_id: text.ProjectId | None = paging.only("this project's")
    channel_id: text.Uuid | None = paging.only("this channel's")
    since: Day | None = paging.only("this day, as YYYY-MM-DD, and later ones")
    until: Day | None = paging.only("this day and earlier ones")


@reads
def index(context: RequestContext, query: UsageQuery) -> Reply:
    """List usage by project, channel and day.

    Lists the project's own. An admin sees all. Days are in UTC, and one with
    no traffic has no item. A day's counts only grow, and can do so after it
    has ended, when a host reports late.
    """
    access, columns = context.access, usage_days.c
    access.require(policy.SHOW)
    if query.since and query.until and query.since > query.until:
        raise errors.Invalid(f"since: is after until, {query.until}")
    select = usage_days.select()
    if not access.may(policy.LIST_ALL_PROJECTS):
        select = select.where(columns.project_id == (access.project_id or ""))
    if query.project_id:
        select = select.where(columns.project_id == query.project_id)
    if query.channel_id:
        select = select.where(columns.channel_id == query.channel_id)
    if query.since:
        select = select.where(columns.date >= query.since)
    if query.until:
        select = select.where(columns.date <= query.until)
    descending = query.sort == "date:desc"
    if query.marker is not None:
        select = select.where(usage.after(_key(query.marker), descending))
    order = (each.desc() if descending else each for each in usage.KEY)
    found = usage.find(
        context.connection, select.order_by(*order).limit(query.limit + 1)
    )
    page = found[: query.limit]
    return Reply(page, marker=page[-1].marker if found[len(page) :] else None)


def _key(marker: str) -> tuple[datetime.date, str, str]:
    try:
        day, channel_id, project_id = marker.split("_", 2)
        return parse_day(day), project_id, channel_id
    except ValueError:
        raise errors.Invalid(
            f"marker: {quote(marker)} is not DATE_CHANNELID_PROJECTID"
        ) from None
