"""The id, revision and times that every stored object has."""

import datetime
from typing import Any
import uuid


def new() -> dict[str, Any]:
    """Return the id and the history of a new object."""
    now = datetime.datetime.now(datetime.UTC)
    return {
        "id": str(uuid.uuid4()),
        "revision": 1,
        "created_at": now,
        "updated_at": now,
    }


def next_revision(revision: int) -> dict[str, Any]:
    """Return the fields that every change of an object sets."""
    now = datetime.datetime.now(datetime.UTC)
    return {"revision": revision + 1, "updated_at": now}
