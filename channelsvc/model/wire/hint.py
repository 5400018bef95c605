"""Tells agents that networks changed. A hint may be lost, late or doubled."""

from channelsvc.model.base import Model


class NetworkRevision(Model):
    """One network that hosts should ask about again, if they carry it."""

    network_id: str
    revision: int
    anchors: list[str] = []


class Hint(Model):
    """Cast to every agent after a commit."""

    changes: list[NetworkRevision] = []
