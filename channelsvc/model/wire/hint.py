"""Tells agents that networks changed. A hint may be lost, late or doubled."""

from collections.abc import Iterable
from typing import Self

from channelsvc.model.base import Model


class NetworkRevision(Model):
    """One network that hosts should ask about again, if they carry it."""

    network_id: str
    revision: int
    anchors: list[str] = []

    def also_at(self, anchors: Iterable[str]) -> Self:
        """Add anchors that the network had, so that their hosts hear too."""
        both = list(dict.fromkeys([*self.anchors, *anchors]))
        return self.model_copy(update={"anchors": both})


#: Changes by the host to tell of them. Those under None go to every host.
Routed = dict[str | None, list[NetworkRevision]]


class Hint(Model):
    """Cast after a commit, to the hosts that have one of the anchors."""

    changes: list[NetworkRevision] = []
