"""A channel's tags, in the way that all OpenStack APIs offer them."""

from collections.abc import Callable

from pydantic import Field

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import reads, writes
from channelsvc.api.operations import channel_editor, lookup
from channelsvc.api.schema import payload
from channelsvc.api.schema.route import Reply
from channelsvc.model import errors, text
from channelsvc.model.base import Model, quote
from channelsvc.model.intent.channel import Channel


class TagSet(Model):
    tags: text.Tags = Field(description="All of the channel's tags.")


@reads
def index(context: RequestContext, channel_id: str) -> Reply:
    """List a channel's tags."""
    channel = lookup.channel(context, channel_id)
    etag = channel_editor.etag_for_caller(context, channel)
    return Reply(TagSet(tags=channel.tags), etag)


def replace(
    context: RequestContext, channel_id: str, body: payload.Document
) -> Reply:
    """Replace a channel's tags."""
    wanted = payload.parse(TagSet, body)
    return Reply(wanted, _set(context, channel_id, lambda _: wanted.tags))


def clear(context: RequestContext, channel_id: str) -> None:
    """Remove all of a channel's tags."""
    _set(context, channel_id, lambda _: [])


@reads
def check(context: RequestContext, channel_id: str, tag: str) -> None:
    """Check that a channel has a tag."""
    _without(lookup.channel(context, channel_id), tag)


def add(context: RequestContext, channel_id: str, tag: str) -> None:
    """Add a tag to a channel."""
    _set(context, channel_id, lambda old: [*dict.fromkeys([*old.tags, tag])])


def remove(context: RequestContext, channel_id: str, tag: str) -> None:
    """Remove a tag from a channel."""
    _set(context, channel_id, lambda old: _without(old, tag))


@writes
def _set(
    context: RequestContext,
    channel_id: str,
    tags: Callable[[Channel], list[str]],
) -> str:
    """Store the tags that ``tags`` works out; return the new ETag."""
    channel = channel_editor.edit(
        context, channel_id, lambda old: {"tags": tags(old)}
    )
    return channel_editor.etag_for_caller(context, channel)


def _without(channel: Channel, tag: str) -> list[str]:
    if tag not in channel.tags:
        raise errors.NotFound(
            f"channel {channel.name!r} has no tag {quote(tag)}"
        )
    return [each for each in channel.tags if each != tag]
