"""The input of HAProxy's configuration: an http channel and its addresses."""

from collections.abc import Mapping, Sequence
import dataclasses

from channelsvc.model.intent import kinds
from channelsvc.model.intent.http import HttpSettings
from channelsvc.model.wire.plan import ChannelPlan


class Unservable(Exception):
    """A channel cannot be served. The text names no backend and no secret."""


@dataclasses.dataclass(frozen=True)
class HttpChannel:
    """A channel's plan, and the current addresses of its backends."""

    plan: ChannelPlan
    #: The literal addresses of each backend's ``name``. A backend that has
    #: none here is left out.
    addresses: Mapping[str, Sequence[str]]

    @property
    def kind(self) -> kinds.Http:
        assert isinstance(self.plan.kind, kinds.Http)
        return self.plan.kind

    @property
    def http(self) -> HttpSettings:
        return self.kind.http or HttpSettings()
