"""Whom the client's token stands for."""

from channelclient import collection, errors, transport
from channelclient.resources import Caller


def get(api: transport.Transport) -> Caller | None:
    """Ask the service; return None if it lacks microversion 1.2."""
    try:
        reply = api.request("GET", "caller")
    except errors.NotFound:
        return None
    return collection.parse(Caller, reply.body.get("caller"))


def project_id(api: transport.Transport) -> str | None:
    """Return the token's project, if the service or Keystone tells it."""
    known = get(api)
    return known.project_id if known else api.session.get_project_id()
