"""A preset: the fields of a channel that suit one well-known job."""

from typing import Any, Self

from pydantic import Field, model_validator

from channelsvc.model import text
from channelsvc.model.base import Model
from channelsvc.model.intent.binding import Mode
from channelsvc.model.intent.channel import ChannelSpec


class Preset(Model):
    """A template for a new channel. The channel keeps no link to it."""

    name: text.Name = Field(description="What --preset takes.")
    description: text.Description = Field(description="The job.")
    notes: text.Description = Field(
        description="What to give as backends, and what else to set up."
    )
    binding_mode: Mode = Field(
        default="link_local", description="The mode to bind it in."
    )
    channel: dict[str, Any] = Field(
        description="Fields for creating a channel. Add a name and, unless "
        "it is inbound or rpc, backends."
    )

    @model_validator(mode="after")
    def _makes_a_channel(self) -> Self:
        rest: dict[str, Any] = {"name": self.name}
        inbound = self.channel.get("direction") == "inbound"
        if not (inbound or "rpc" in self.channel):
            rest["backends"] = [{"host": "192.0.2.1"}]
        ChannelSpec.model_validate(self.channel | rest)
        return self
