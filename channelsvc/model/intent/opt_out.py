"""An opt-out: a channel that a network's owner keeps rules from binding."""

from typing import Annotated

from pydantic import AfterValidator, Field

from channelsvc.model import text
from channelsvc.model.base import Model

#: Joins a network's id to a channel's, to make an opt-out's.
SEPARATOR = "_"


def _id(value: str) -> str:
    network_id, _, channel_id = value.partition(SEPARATOR)
    return text.uuid(network_id) + SEPARATOR + text.uuid(channel_id)


OptOutId = Annotated[str, AfterValidator(_id)]


class OptOut(Model):
    """A channel that only a mandatory rule may bind to a network."""

    id: str = Field(description="The two ids, as NETWORK_CHANNEL.")
    channel_id: str = Field(description="The channel.")
    channel_name: str = Field(description="The channel's name.")
    network_id: str = Field(description="The network.")
    network_name: str = Field(description="The network's name.")
    project_id: str = Field(description="The network's project.")
