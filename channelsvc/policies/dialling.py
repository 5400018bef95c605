"""Who may dial which guests of an inbound channel."""

import dataclasses

from channelsvc.model.intent.channel import Channel
from channelsvc.policies import channel as policy
from channelsvc.policies.access import Access


@dataclasses.dataclass(frozen=True)
class Scope:
    """The targets of one channel that a caller may dial."""

    #: Only the ports of this project. None means those of any.
    project_id: str | None


def scope(access: Access, channel: Channel) -> Scope | None:
    """Return which of a channel's targets a caller may dial; None for none."""
    if channel.direction != "inbound" or not channel.served:
        return None
    if channel.callers == "owner":
        allowed = access.may(policy.DIAL, channel.project_id)
        return Scope(project_id=None) if allowed else None
    if access.project_id and access.may(policy.DIAL):
        return Scope(project_id=access.project_id)
    return None
