"""The projects that a channel is shared with."""

from channelsvc.api.context.request_context import Call, Reply
from channelsvc.api.controllers import channels
from channelsvc.api.schema import limits
from channelsvc.db.intent import sharing
from channelsvc.db.unit_of_work import Change
from channelsvc.model import errors
from channelsvc.policies import channel as policy


def add(call: Call, channel_id: str, project_id: str) -> Reply:
    """Share a channel with a project.

    A private channel becomes shared. Sharing it twice changes nothing.
    """

    def work(change: Change) -> None:
        channel = channels.controlled(call, change, channel_id, policy.SHARE)
        shares = sharing.projects(change.connection, [channel_id])[channel_id]
        if channel.visibility == "private":
            # Those left from when it was last shared must not come back
            # unasked along with this one.
            for stale in shares - {project_id}:
                sharing.remove(change.connection, channel_id, stale)
                change.record("channel", "unshare", channel, project_id=stale)
            shares &= {project_id}
            channel = channels.save(
                call, change, channel_id, {"visibility": "shared"}
            )
        if project_id in shares:
            return
        if len(shares) >= limits.SHARES_OF_A_CHANNEL:
            raise errors.OverQuota(
                f"a channel can be shared with {limits.SHARES_OF_A_CHANNEL} "
                "projects at most; make it public, with manual approval"
            )
        sharing.add(change.connection, channel_id, project_id)
        change.record("channel", "share", channel, project_id=project_id)
        change.follow_access(channel, lambda _: False)

    call.change(work)
    return Reply()


def remove(call: Call, channel_id: str, project_id: str) -> Reply:
    """Stop sharing a channel with a project.

    Its bindings are closed, and open again if the channel is shared again.
    """

    def work(change: Change) -> None:
        channel = channels.controlled(call, change, channel_id, policy.SHARE)
        shares = sharing.projects(change.connection, [channel_id])[channel_id]
        if project_id not in shares:
            raise errors.NotFound(
                f"channel {channel.name!r} is not shared with project "
                f"{project_id}"
            )
        sharing.remove(change.connection, channel_id, project_id)
        change.record("channel", "unshare", channel, project_id=project_id)
        change.follow_access(
            channel, lambda each: sharing.may_use(channel, shares, each)
        )

    call.change(work)
    return Reply()
