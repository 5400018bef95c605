"""Says who may dial guests through an inbound channel."""

from django.http import HttpRequest
from django.utils.translation import gettext as _

from channelclient.resources import Channel
from channeldashboard import fields


def who(request: HttpRequest, channel: Channel) -> str:
    if channel.callers == "guest_project":
        return str(_("Members of each guest's own project"))
    if channel.project_id == request.user.project_id:
        return str(_("Members of this project"))
    return str(_("Members of another project (%s)") % channel.project_id)


def consent(request: HttpRequest, channel: Channel) -> str:
    """Say what binding a channel agrees to, if it is inbound."""
    if channel.direction != "inbound":
        return ""
    text = _(
        "%(name)s is inbound. %(who)s may connect to the network's guests on "
        "TCP port %(ports)s."
    )
    words = {
        "name": channel.name,
        "who": who(request, channel),
        "ports": fields.port_ranges(channel.ports),
    }
    return str(text % words)
