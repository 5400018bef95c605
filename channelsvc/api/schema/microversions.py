"""Microversions: hiding from a client whatever is newer than it asked for.

Models mark their new fields and values with ``Since``. These functions apply
the marks to JSON, so that no handler has to compare versions.
"""

from collections.abc import Iterator
import functools
import typing
from typing import Any

import pydantic

from channelsvc.model import errors
from channelsvc.model.base import Since, field_path, quote

#: Oldest first. The first applies when a request names none.
VERSIONS = ["1.0", "1.1", "1.2"]

#: The keys that lead into a document. ``*`` stands for every item.
Path = tuple[Any, ...]


def is_newer(version: str, than: str) -> bool:
    return VERSIONS.index(version) > VERSIONS.index(than)


@functools.cache
def marks(model: type[pydantic.BaseModel]) -> list[tuple[Path, Since]]:
    """Return every ``Since`` in a model and in those that it contains."""
    return [
        ((field.alias or name, *path), since)
        for name, field in model.model_fields.items()
        for path, since in _marks_in(field.rebuild_annotation())
    ]


def check_request(model: Any, document: Any, version: str) -> None:
    """Refuse a request that uses anything newer than its microversion."""
    for _, path, since in _newer_parts(model, document, version):
        value = f"{quote(since.value)} " if since.value else ""
        raise errors.Invalid(
            f"{field_path(path)}: {value}needs microversion {since.version}"
        )


def downgrade(model: Any, document: Any, version: str) -> Any:
    """Change a document into what a client of ``version`` sees; return it."""
    for owner, path, since in _newer_parts(model, document, version):
        if since.value:
            owner[path[-1]] = since.shown_as
        elif (value := owner.pop(path[-1])) and since.replaces:
            owner[since.replaces] = value
    return document


def render(item: object, version: str) -> object:
    """Return a response's item as a client of ``version`` sees it."""
    if isinstance(item, pydantic.BaseModel) and marks(type(item)):
        return downgrade(type(item), item.model_dump(mode="json"), version)
    return item


def check_nothing_lost(
    before: pydantic.BaseModel, after: pydantic.BaseModel, version: str
) -> None:
    """Refuse an edit that changes a setting which its client cannot see."""
    model = type(after)
    old, new = (
        each.model_dump(mode="json", exclude_defaults=True)
        for each in (before, after)
    )
    kept = {
        path: owner[path[-1]]
        for owner, path, _ in _newer_parts(model, new, version)
    }
    for owner, path, since in _newer_parts(model, old, version):
        if path not in kept or kept[path] != owner[path[-1]]:
            raise errors.Conflict(
                f"{field_path(path)}: has a value that this change would "
                f"lose; make the change with microversion {since.version}"
            )


def _marks_in(annotation: Any) -> Iterator[tuple[Path, Since]]:
    if isinstance(annotation, Since):
        yield (), annotation
    elif isinstance(annotation, type) and issubclass(
        annotation, pydantic.BaseModel
    ):
        yield from marks(annotation)
    step = ("*",) if typing.get_origin(annotation) in (list, dict) else ()
    for argument in typing.get_args(annotation):
        yield from (
            (step + path, since) for path, since in _marks_in(argument)
        )


def _newer_parts(
    model: Any, document: Any, version: str
) -> Iterator[tuple[Any, Path, Since]]:
    """Yield the container, path and mark of each part that is too new."""
    for pattern, since in marks(model):
        if is_newer(since.version, version):
            for owner, path in list(_find(document, pattern, ())):
                if since.value in (None, owner[path[-1]]):
                    yield owner, path, since


def _find(value: Any, pattern: Path, path: Path) -> Iterator[tuple[Any, Path]]:
    if not isinstance(value, list | dict):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        if pattern[0] in ("*", key):
            if pattern[1:]:
                yield from _find(value[key], pattern[1:], (*path, key))
            else:
                yield value, (*path, key)
