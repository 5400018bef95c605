"""What the resource types share."""

from collections.abc import Mapping
from typing import Any

from heat.engine import attributes, constraints, properties, resource

from channelclient.client import Client
from channelheat.client_plugin import CLIENT_NAME

Values = Mapping[str, Any]


def updatable(kind: str, description: str, **options: Any) -> Any:
    """Return the schema of a property that changes without replacement."""
    return properties.Schema(kind, description, update_allowed=True, **options)


def one_of(*words: str) -> list[Any]:
    """Return the constraints that allow only these words."""
    return [constraints.AllowedValues(list(words))]


def live(kind: str, description: str) -> Any:
    """Return the schema of an attribute that is read anew each time."""
    return attributes.Schema(
        description, type=kind, cache_mode=attributes.Schema.CACHE_NONE
    )


class ServiceResource(resource.Resource):
    """An object of the channel service. Its attributes are its fields."""

    default_client_name = CLIENT_NAME

    @property
    def api(self) -> Client:
        client: Client = self.client()
        return client

    def _resolve_attribute(self, name: str) -> Any:
        if self.resource_id is None:
            return None
        return self._show_resource().get(name)
