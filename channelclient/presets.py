"""Presets: the fields of a channel that suit a well-known job."""

from channelclient.collection import Collection
from channelclient.resources import Preset


class Presets(Collection[Preset]):
    """Presets, by name. There is one page of them, and no filter."""

    _model, _kind = Preset, "preset"
