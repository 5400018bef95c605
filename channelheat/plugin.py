"""What heat-engine looks for in each module of its ``plugin_dirs``."""

from channelheat.binding import Binding
from channelheat.channel import Channel


def resource_mapping() -> dict[str, type]:
    """Return the resource types, by their names in templates."""
    return {"OS::Channel::Channel": Channel, "OS::Channel::Binding": Binding}
