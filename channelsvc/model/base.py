"""The base class of every model, and readable validation errors."""

from collections.abc import Sequence
import dataclasses
import reprlib
import threading
from typing import Any

import pydantic

_short = reprlib.Repr()
_short.maxstring = 80
_short.maxlevel = 2
_LISTED = 5
_BUILDING = threading.RLock()

# A value under one of these names is never echoed in an error.
_SECRET_FIELDS = frozenset(
    {"signing_secret", "client_key", "private_key", "headers"}
)


class Model(pydantic.BaseModel):
    """Immutable and strict: it refuses unknown fields, and ``80.0`` as int."""

    model_config = pydantic.ConfigDict(
        strict=True, extra="forbid", frozen=True, hide_input_in_errors=True
    )

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        """Build its validator, which two threads must not do at once."""
        with _BUILDING:
            return super().model_rebuild(**options)


def build_on_first_use() -> None:
    """Spare the models that are defined from now on a validator until then."""
    Model.model_config["defer_build"] = True


@dataclasses.dataclass(frozen=True)
class Since:
    """Marks what a microversion added: ``Annotated[int, Since("1.1")]``.

    With ``value``, only that choice of a ``Literal`` is new, and clients of
    older microversions see ``shown_as`` in its place. With ``replaces``, they
    see the new field's value, if it has one, in that older field.
    """

    version: str
    value: str | None = None
    shown_as: str | None = None
    replaces: str | None = None


def quote(value: object) -> str:
    """Show a user's value in a message: escaped, on one line, and short."""
    return _short.repr(value)


def listed(items: Sequence[str], between: str = ", ") -> str:
    """Join a few items for a message, and count the rest."""
    more = f" and {len(items) - _LISTED} more" if items[_LISTED:] else ""
    return between.join(items[:_LISTED]) + more


def field_path(location: tuple[int | str, ...]) -> str:
    """Format a location as users write it: ``backends[0].host``."""
    path = ""
    for step in location:
        if isinstance(step, int):
            path += f"[{step}]"
        elif step != "[key]":
            plain = step.isprintable() and len(step) <= 64
            path += f".{step if plain else quote(step)}"
    return path.removeprefix(".")


def explain(
    error: pydantic.ValidationError,
) -> list[tuple[tuple[int | str, ...], str]]:
    """Return each error's location, and a message with its field and cause."""
    faults = []
    for fault in error.errors(include_url=False):
        location = fault["loc"]
        if fault["type"] == "missing":
            cause = "is required"
        elif fault["type"] == "extra_forbidden":
            cause = "is not a field that can be set"
        elif fault["type"] == "value_error":
            cause = str(fault["ctx"]["error"])
        else:
            cause = fault["msg"][0].lower() + fault["msg"][1:]
            if (
                location
                and not isinstance(fault["input"], dict | list)
                and _SECRET_FIELDS.isdisjoint(location)
            ):
                cause += f", not {quote(fault['input'])}"
        path = field_path(location)
        faults.append((location, f"{path}: {cause}" if path else cause))
    return faults
