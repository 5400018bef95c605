"""The handlers that list guests' ports."""

from pydantic import Field

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads
from channelsvc.api.operations import lookup
from channelsvc.api.schema import limits, paging, views
from channelsvc.api.schema.route import Reply
from channelsvc.db import targets
from channelsvc.db.observed import guest_ports
from channelsvc.model import text
from channelsvc.policies import dialling
from channelsvc.policies import network as network_policy


class TargetQuery(paging.Query):
    limit: int = Field(
        default=limits.PAGE_SIZE,
        ge=1,
        le=limits.PAGE_SIZE,
        description="The most items to return.",
    )
    marker: text.Uuid | None = Field(
        default=None,
        description="The port_id of the previous page's last item.",
    )
    project_id: text.ProjectId | None = paging.only("this project's guests")


@reads
def index(
    context: RequestContext, channel_id: str, query: TargetQuery
) -> Reply:
    """List the guests that the caller may dial through a channel.

    They are in order of ``port_id``. The list is empty for whoever is not one
    of the channel's ``callers``, and for a channel that is not inbound.
    """
    channel = lookup.channel(context, channel_id)
    scope = dialling.scope(context.access, channel)
    if scope is None:
        return Reply([])
    project_id = scope.project_id or query.project_id
    if query.project_id not in (None, project_id):
        return Reply([])
    found = targets.of_channel(
        context.connection, channel, project_id, query.marker, query.limit + 1
    )
    page = list(map(_view, found[: query.limit]))
    return Reply(page, marker=page[-1].port_id if found[len(page) :] else None)


def of_server(context: RequestContext, server_id: str) -> Reply:
    """List a server's ports, to choose one as a backend.

    The list is empty for another project's server, as for an unknown one.
    """
    context.access.require(network_policy.SHOW)
    lookup.fetch_server(context, server_id)
    with context.reading() as connection:
        ports = guest_ports.of_server(connection, server_id)
    return Reply(
        [
            _view(port)
            for port in ports
            if port.project_id
            and context.access.may(network_policy.SHOW, port.project_id)
        ]
    )


def _view(port: object) -> views.TargetView:
    return views.TargetView.model_validate(port, from_attributes=True)
