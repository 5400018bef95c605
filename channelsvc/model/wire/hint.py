"""The news that some networks changed. It may be lost, late or doubled."""

import pydantic

from channelsvc.model.base import Model


class Change(Model):
    """One network that hosts should ask about again, if they carry it."""

    # Every agent hears every hint, so one that lags skips what is new.
    model_config = pydantic.ConfigDict(extra="ignore")

    network_id: str
    revision: int
    anchors: list[str] = []


class Hint(Model):
    model_config = pydantic.ConfigDict(extra="ignore")

    changes: list[Change] = []
