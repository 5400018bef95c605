"""The revision and times of every stored channel, binding and rule."""

import datetime
import operator
from typing import Any, Self
import uuid

from pydantic import Field

from channelsvc.model import errors
from channelsvc.model.base import Model


class Stored(Model):
    revision: int = Field(description="Grows with each change.")
    created_at: datetime.datetime = Field(description="When it was made.")
    updated_at: datetime.datetime = Field(description="When it last changed.")
    #: Never stored: ``db.documents`` sets it on reading.
    unreadable: str = Field(
        default="",
        exclude_if=operator.not_,
        description="Present only if this release cannot read all that is "
        "stored. Then it is not served, other fields may show their defaults, "
        "and it can be deleted but not edited.",
    )

    def revised(self, **changes: Any) -> Self:
        """Return the next revision, with these changes, unvalidated."""
        return self.model_copy(update=changes | next_revision(self.revision))

    def require_readable(self) -> None:
        if self.unreadable:
            raise errors.Unreadable(self.unreadable)


def new() -> dict[str, Any]:
    """Return the id, revision and times of a new object."""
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
