"""Derives the flags of create, set and unset from one list of fields.

A field says where it lives in the API's document and what kind of value it
holds. Fields of one kind therefore behave alike in every command.
"""

import abc
import argparse
from collections.abc import Callable, Iterator, Mapping
import dataclasses
from typing import Any, Literal

from osc_lib import exceptions

Verb = Literal["create", "set", "unset"]
Flags = argparse._ActionsContainer

#: What a field gives when no flag of its own was used.
UNTOUCHED: Any = object()


@dataclasses.dataclass(frozen=True)
class Field(abc.ABC):
    """One field of a resource, and the flags that change it."""

    #: Dotted, as in ``http.tls.server_name``.
    path: str
    #: Without the leading dashes.
    flag: str
    help: str

    @abc.abstractmethod
    def add_flags(self, flags: Flags, verb: Verb) -> None:
        """Add this field's flags to a command."""

    def value(self, args: argparse.Namespace, verb: Verb, old: Any) -> Any:
        """Return what the merge patch holds here, or UNTOUCHED."""
        return getattr(args, self.path, UNTOUCHED)

    def given(self, args: argparse.Namespace) -> dict[str, Any]:
        """Return what was typed for this field, by place in ``args``."""
        return {
            place: typed
            for place, typed in vars(args).items()
            if place.partition("/")[0] == self.path
        }

    def resolve(
        self, args: argparse.Namespace, find_id: Callable[[str], str]
    ) -> None:
        """Replace the names that were typed by ids."""
        for place, typed in self.given(args).items():
            if isinstance(typed, str):
                setattr(args, place, find_id(typed))
            elif isinstance(typed, list):
                setattr(args, place, [find_id(name) for name in typed])

    def _add(
        self, flags: Flags, flag: str, role: str = "", **options: Any
    ) -> None:
        flags.add_argument(
            f"--{flag}",
            dest=self.path + role,
            default=argparse.SUPPRESS,
            **options,
        )


def lookup(document: Mapping[str, Any], path: str) -> Any:
    """Return the value at a dotted path, or None if there is none."""
    value: Any = document
    for step in path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


class Form:
    """The writable fields of a resource, under their titles in the help.

    A field that holds others must come after them.
    """

    def __init__(self, sections: Mapping[str, list[Field]]) -> None:
        self._sections = sections

    def __iter__(self) -> Iterator[Field]:
        for fields in self._sections.values():
            yield from fields

    def add_flags(self, parser: argparse.ArgumentParser, verb: Verb) -> None:
        for title, fields in self._sections.items():
            group = parser.add_argument_group(title)
            for field in fields:
                field.add_flags(group, verb)

    def patch(
        self, args: argparse.Namespace, verb: Verb, current: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the JSON merge patch that does what the flags ask."""
        patch: dict[str, Any] = {}
        for field in self:
            value = field.value(args, verb, lookup(current, field.path))
            parent, _, name = field.path.rpartition(".")
            # Clearing inside an absent object would create that object, and
            # so "unset --tls-server-name" would turn TLS on.
            if value is UNTOUCHED or (
                not value
                and verb == "unset"
                and parent
                and lookup(current, parent) is None
            ):
                continue
            holder = patch
            for step in parent.split(".") if parent else ():
                holder = holder.setdefault(step, {})
            if value is None and verb != "unset" and name in holder:
                raise exceptions.CommandError(
                    f"--no-{field.flag} contradicts the --{field.flag}-* "
                    "options; give one or the other"
                )
            if value != {} or name not in holder:
                holder[name] = value
        return patch
