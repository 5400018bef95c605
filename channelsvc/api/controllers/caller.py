"""The handler that tells a client whose token it holds."""

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.schema import views
from channelsvc.api.schema.route import Reply
from channelsvc.policies import channel as policy


def show(context: RequestContext) -> Reply:
    """Show the caller.

    A client cannot tell these from a static token, or from Keystone's roles.
    """
    access = context.access
    access.require(policy.USE)
    admin = access.may(policy.UNRESTRICTED)
    return Reply(views.Caller(project_id=access.project_id, admin=admin))
