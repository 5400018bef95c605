"""The handler that lists a channel's open connections."""

from pydantic import Field

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.operations import connections, lookup
from channelsvc.api.schema import limits, paging
from channelsvc.api.schema.route import Reply
from channelsvc.db.observed import serving
from channelsvc.model import text
from channelsvc.model.wire.connections import Question
from channelsvc.policies import binding as binding_policy
from channelsvc.policies import channel as policy


class ConnectionQuery(paging.Query):
    limit: int = Field(
        default=limits.PAGE_SIZE,
        ge=0,
        le=limits.PAGE_SIZE,
        description="The most connections to list; 0 for only the counts.",
    )
    project_id: text.ProjectId | None = paging.only("this project's guests")
    network_id: text.Uuid | None = paging.only("this network's guests")
    instance_id: text.Uuid | None = paging.only("this server")
    backend: text.Host | None = paging.only(
        "those to the backend with this host, address or port_id"
    )
    backend_port: int | None = Field(
        None, ge=1, le=65535, description="Only those to this backend port."
    )


def index(
    context: RequestContext, channel_id: str, query: ConnectionQuery
) -> Reply:
    """List a channel's open connections, and count them by backend.

    It asks the hosts that serve the channel, and waits up to 14 seconds for
    them. Nothing is stored, so there are no further pages: narrow a long list
    with the filters.
    """
    with context.reading() as connection:
        channel = lookup.channel(context, channel_id)
        context.access.require(policy.LIST_CONNECTIONS, channel.project_id)
        context.access.require(policy.SHOW_BACKENDS, channel.project_id)
        channel.require_readable()
        agents = serving.hosts_of(connection, channel.id)
    question = Question(channel_id=channel.id, **dict(query))
    resources = context.resources
    admin = context.access.may(policy.UNRESTRICTED)
    with resources.diagnoses.acquire(context.access.project_id, admin):
        answers = connections.ask(
            resources.probes.connections, agents, question
        )
    show_hosts = context.access.may(binding_policy.SHOW_HOSTS)
    return Reply(connections.summarise(channel, answers, show_hosts))
