"""Usage by project, channel and day."""

from channelclient.collection import Collection
from channelclient.resources import DailyUsage


class UsageRecords(Collection[DailyUsage]):
    """Daily usage, which can only be listed. It needs microversion 1.2.

    The filters are ``project_id``, ``channel_id``, and the days ``since`` and
    ``until``, which are both included.
    """

    _model, _kind = DailyUsage, "usage"

    @property
    def _plural(self) -> str:
        return "usage"
