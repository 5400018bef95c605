"""How Heat reaches the channel service, and checks a channel's name."""

from heat.common import exception
from heat.engine import constraints
from heat.engine.clients import client_plugin

from channelclient import errors, transport
from channelclient.client import Client

#: The name of the ``heat.clients`` entry point.
CLIENT_NAME = "channel"


class ChannelClientPlugin(client_plugin.ClientPlugin):
    """Makes a client that acts as the user of the stack."""

    exceptions_module = errors
    service_types = [transport.SERVICE_TYPE]

    def _create(self) -> Client:
        return Client(
            self.context.keystone_session,
            endpoint=self.url_for(
                service_type=transport.SERVICE_TYPE,
                endpoint_type=self._get_client_option(
                    CLIENT_NAME, "endpoint_type"
                ),
            ),
            global_request_id=self.context.global_id,
        )

    def is_not_found(self, ex: BaseException) -> bool:
        return isinstance(ex, errors.NotFound)

    def is_conflict(self, ex: BaseException) -> bool:
        return isinstance(ex, errors.Conflict)

    def get_channel_id(self, name_or_id: str) -> str:
        """Return a channel's id, or raise one of Heat's own errors."""
        client: Client = self.client()
        try:
            return client.channels.find(name_or_id).id
        except errors.NotFound:
            raise exception.EntityNotFound(
                entity="Channel", name=name_or_id
            ) from None
        except errors.AmbiguousName:
            raise exception.PhysicalResourceNameAmbiguity(
                name=name_or_id
            ) from None


class ChannelConstraint(constraints.BaseCustomConstraint):
    """``channel.channel``: one channel that the user may see."""

    expected_exceptions = (
        exception.EntityNotFound,
        exception.PhysicalResourceNameAmbiguity,
    )
    resource_client_name = CLIENT_NAME
    resource_getter_name = "get_channel_id"
