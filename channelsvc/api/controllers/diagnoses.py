"""The handlers for diagnoses."""

import functools

from pydantic import Field

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.diagnosis import gathering, hops, rights
from channelsvc.api.schema import paging
from channelsvc.api.schema.route import Reply
from channelsvc.model import errors, text


class GuestQuery(paging.Query):
    port_id: text.Uuid | None = Field(
        None, description="Follow the traffic of this Neutron port."
    )
    server_id: text.Uuid | None = Field(
        None, description="Follow this server's port on the network."
    )


def show(context: RequestContext, binding_id: str, query: GuestQuery) -> Reply:
    """Diagnose a binding.

    Checks each hop from a guest to the backends, and names the first that
    fails. It asks the hosts and Neutron, and waits up to 16 seconds for
    them. Only the channel's owner is told about particular backends, and
    only admins about particular hosts. On another project's network, the
    caller must name a server or a port of its own.
    """
    if query.port_id and query.server_id:
        raise errors.Invalid(
            "server_id: name a server or a port, but not both"
        )
    facts = gathering.gather(
        context, binding_id, query.port_id, query.server_id
    )
    if not context.since("1.1"):
        return Reply(hops.diagnose(facts))
    may_run = functools.partial(rights.may_run, context.access, facts)
    return Reply(hops.diagnose(facts, may_run))
