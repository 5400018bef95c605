"""Models as rows: a column for each searchable field, JSON for the rest."""

from collections.abc import Collection
import json
from typing import Any

import sqlalchemy as sa

from channelsvc.model.base import Model


def to_row(
    table: sa.Table, model: Model, exclude: Any = None
) -> dict[str, Any]:
    """Return the values to store. Defaults are left out of ``settings``."""
    row = {
        name: getattr(model, name)
        for name in table.c.keys()  # noqa: SIM118
        if hasattr(model, name)
    }
    row["settings"] = model.model_dump_json(
        exclude=dict.fromkeys(row, True) | (exclude or {}),
        exclude_defaults=True,
    )
    return row


def fields(row: sa.Row[Any], skip: Collection[str] = ()) -> dict[str, Any]:
    """Return what a row holds, ready to be validated as a model."""
    found = row._asdict()
    for name in skip:
        del found[name]
    settings: dict[str, Any] = json.loads(found.pop("settings"))
    return settings | found
