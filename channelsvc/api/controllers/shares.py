"""The projects that a channel is shared with."""

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.context.transactions import writes
from channelsvc.api.operations import channel_editor
from channelsvc.api.schema import limits
from channelsvc.db.intent import sharing
from channelsvc.model import errors
from channelsvc.policies import channel as policy


@writes
def add(context: RequestContext, channel_id: str, project_id: str) -> None:
    """Share a channel with a project.

    A private channel becomes shared. Sharing it twice changes nothing.
    """
    channel = channel_editor.find_for_update(context, channel_id, policy.SHARE)
    if channel.visibility == "private":
        # Shares left from before it was made private must not take effect
        # again.
        for stale in sharing.of_channel(context.connection, channel_id):
            context.uow.unshare(channel, stale)
        channel = channel_editor.save(
            context, channel_id, {"visibility": "shared"}
        )
    shares = sharing.of_channel(context.connection, channel_id)
    if project_id in shares:
        return
    if len(shares) >= limits.SHARES_OF_A_CHANNEL:
        raise errors.OverQuota(
            f"a channel can be shared with {limits.SHARES_OF_A_CHANNEL} "
            "projects at most; make it public, with manual approval"
        )
    sharing.add(context.connection, channel_id, project_id)
    context.uow.record("channel", "share", channel, project_id=project_id)
    context.uow.update_access(channel, lambda _: False)


@writes
def remove(context: RequestContext, channel_id: str, project_id: str) -> None:
    """Stop sharing a channel with a project.

    Its bindings are closed, and open again if the channel is shared again.
    """
    channel = channel_editor.find_for_update(context, channel_id, policy.SHARE)
    shares = sharing.of_channel(context.connection, channel_id)
    if project_id not in shares:
        raise errors.NotFound(
            f"channel {channel.name!r} is not shared with project {project_id}"
        )
    context.uow.unshare(channel, project_id)
    # A visibility that this release does not know may honour shares too.
    if channel.visibility != "private":
        context.uow.update_access(channel, lambda each: each == project_id)
