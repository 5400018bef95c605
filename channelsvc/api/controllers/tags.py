"""A channel's tags, in the way that all OpenStack APIs offer them."""

from pydantic import Field

from channelsvc.api.context.request_context import Reply, RequestContext
from channelsvc.api.controllers import channels
from channelsvc.api.operations import lookup
from channelsvc.api.schema import payload
from channelsvc.model import errors, text
from channelsvc.model.base import Model, quote
from channelsvc.model.intent.channel import Channel


class TagSet(Model):
    tags: text.Tags = Field(description="All of the channel's tags.")


def index(context: RequestContext, channel_id: str) -> Reply:
    """List a channel's tags."""
    with context.reading() as connection:
        channel = lookup.channel(context, connection, channel_id)
        etag = channels.reply(context, connection, channel).etag
    return Reply(TagSet(tags=channel.tags), etag)


def replace(
    context: RequestContext, channel_id: str, body: payload.Document
) -> Reply:
    """Replace a channel's tags."""
    wanted = payload.parse(TagSet, body)
    return Reply(
        wanted, channels.update(context, channel_id, dict(wanted)).etag
    )


def clear(context: RequestContext, channel_id: str) -> Reply:
    """Remove all of a channel's tags."""
    channels.update(context, channel_id, {"tags": []})
    return Reply()


def check(context: RequestContext, channel_id: str, tag: str) -> Reply:
    """Check that a channel has a tag."""
    with context.reading() as connection:
        _without(lookup.channel(context, connection, channel_id), tag)
    return Reply()


def add(context: RequestContext, channel_id: str, tag: str) -> Reply:
    """Add a tag to a channel."""
    channels.edit(
        context,
        channel_id,
        lambda channel: {"tags": list(dict.fromkeys([*channel.tags, tag]))},
    )
    return Reply()


def remove(context: RequestContext, channel_id: str, tag: str) -> Reply:
    """Remove a tag from a channel."""
    channels.edit(
        context, channel_id, lambda channel: {"tags": _without(channel, tag)}
    )
    return Reply()


def _without(channel: Channel, tag: str) -> list[str]:
    if tag not in channel.tags:
        raise errors.NotFound(
            f"channel {channel.name!r} has no tag {quote(tag)}"
        )
    return [each for each in channel.tags if each != tag]
