"""The settings of an ``rpc`` channel."""

from pydantic import Field

from channelsvc.model import text
from channelsvc.model.base import Model


class RpcSettings(Model):
    """Where a guest appears on the bus, and what may pass each way."""

    bus: text.Name = Field(description="A [bus:NAME] of the bridge.")
    exchange: text.Name = Field(description="The oslo.messaging exchange.")
    topic: text.Name = Field(
        description="The topic; may hold {instance_id} or {alias}."
    )
    casts: list[text.Name] = Field(
        default=["*"],
        max_length=256,
        description="Methods that may be cast to the guest.",
    )
    calls: list[text.Name] = Field(
        default=[],
        max_length=256,
        description="Methods that may be called on the guest.",
    )
    guest_casts: dict[text.Name, list[text.Name]] = Field(
        default={},
        max_length=32,
        description="What the guest may cast: topic to methods.",
    )
    context_keys: list[text.Name] = Field(
        default=[],
        max_length=64,
        description="The request context keys that pass.",
    )
