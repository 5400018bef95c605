"""The channel client for the user who is logged in, and its errors."""

from collections.abc import Mapping
import logging

from django.conf import settings
from django.http import HttpRequest
from django.utils.translation import gettext as _
from horizon import exceptions, messages
from keystoneauth1 import session, token_endpoint
from openstack_dashboard.api import base

from channelclient import errors
from channelclient.client import Client
from channelclient.transport import SERVICE_TYPE
from channeldashboard import wording

LOG = logging.getLogger(__name__)

#: Horizon grants this when the user's region has the service.
PERMISSIONS = (f"openstack.services.{SERVICE_TYPE}",)
#: Seconds. A diagnosis, the slowest call, takes up to half of this.
TIMEOUT = 30


def client(request: HttpRequest) -> Client:
    endpoint = base.url_for(request, SERVICE_TYPE)
    verify = settings.OPENSTACK_SSL_CACERT or True
    return Client(
        session.Session(
            token_endpoint.Token(endpoint, request.user.token.id),
            verify=False if settings.OPENSTACK_SSL_NO_VERIFY else verify,
            timeout=TIMEOUT,
        ),
        endpoint=endpoint,
    )


def rule(name: str) -> tuple[tuple[str, str]]:
    """Return one of the service's policy rules as Horizon takes it."""
    return ((SERVICE_TYPE, name),)


def explain(
    error: errors.ChannelError, names: Mapping[str, str] | None = None
) -> str:
    """Return a failure's message, or send the user to log in again.

    :param names: labels for the ids and fields that it may mention.
    """
    if isinstance(error, errors.Unauthorized):
        raise exceptions.NotAuthenticated(str(error)) from error
    if isinstance(error, errors.Unreachable | errors.BadResponse):
        # The cause names the endpoint, which may be an internal one.
        LOG.warning("%s", error)
        return str(_("The channel service is not answering. Try again later."))
    if isinstance(error, errors.ApiError) and error.status < 500:
        return wording.on_screen(error.detail, names)
    return str(error)


def report(request: HttpRequest, error: errors.ChannelError) -> None:
    messages.error(request, explain(error))
