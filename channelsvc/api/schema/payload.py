"""Parses JSON request bodies into models, within the size limits."""

from collections.abc import Mapping
import copy
import json
import re
from typing import Any, NoReturn, TypeVar

import pydantic

from channelsvc.api.schema import limits, microversions
from channelsvc.model import base, errors
from channelsvc.model.base import quote

Parsed = TypeVar("Parsed", bound=pydantic.BaseModel)
Document = dict[str, Any]

_TOO_DEEP = f"the body nests more than {limits.BODY_DEPTH} levels deep"
_SURROGATE = re.compile("[\ud800-\udfff]")


def read(data: bytes, key: str | None) -> Document:
    """Return the object in a body, or the one that it wraps under ``key``."""
    try:
        document = json.loads(
            data.decode("utf-8-sig"),
            object_pairs_hook=_object,
            parse_constant=_constant,
            parse_int=_integer,
        )
    except RecursionError:
        raise errors.Invalid(_TOO_DEEP) from None
    except UnicodeDecodeError as error:
        raise errors.Invalid(
            f"the body is not UTF-8 at byte {error.start}"
        ) from None
    except ValueError as error:
        raise errors.Invalid(f"the body is not JSON: {error}") from None
    _check_size(document)
    if key is not None:
        if not isinstance(document, dict) or list(document) != [key]:
            raise errors.Invalid(
                f'the body must be {{"{key}": {{...}}}}, with no other key'
            )
        document = document[key]
    if not isinstance(document, dict):
        raise errors.Invalid(f"{key or 'the body'} must be a JSON object")
    _check_text(document, ())
    return document


def parse(model: type[Parsed], document: Document) -> Parsed:
    """Validate a document, or raise ``Invalid``."""
    try:
        return model.model_validate_json(json.dumps(document))
    except pydantic.ValidationError as error:
        raise invalid(error) from None


def patched(
    model: type[Parsed], current: base.Model, patch: Document, version: str
) -> Parsed:
    """Apply a JSON merge patch (RFC 7396) to those fields that ``model`` has.

    A null takes a field back to its default. Whatever is newer than the
    client's microversion is kept, or the patch is refused.
    """
    known = set(model.model_fields)
    fields = current.model_dump(mode="json")
    shown = microversions.downgrade(model, copy.deepcopy(fields), version)
    # A client that sends back what it was shown means no change to it.
    echoed = {n for n in patch if patch[n] == shown.get(n) != fields.get(n)}
    merged = _merge(
        {name: fields[name] for name in fields if name in known},
        {name: patch[name] for name in patch if name not in echoed},
    )
    # A merge would drop a misspelt field whose value is null.
    result = parse(model, merged | dict.fromkeys(patch.keys() - known))
    microversions.check_nothing_lost(current, result, version)
    return result


def differences(before: base.Model, after: base.Model) -> Document:
    """Return the fields of ``after`` that are not as in ``before``."""
    old = dict(before)
    return {name: new for name, new in after if new != old.get(name, new)}


def invalid(error: pydantic.ValidationError) -> errors.Invalid:
    faults = base.explain(error)[: limits.FAULTS]
    return errors.Invalid(*(message for _, message in faults))


def _merge(target: object, patch: Mapping[str, Any]) -> Document:
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict):
            merged[name] = _merge(merged.get(name), value)
        else:
            merged[name] = value
    return merged


def _object(pairs: list[tuple[str, Any]]) -> Document:
    found: Document = {}
    for name, value in pairs:
        if name in found:
            raise errors.Invalid(f"the body has the key {quote(name)} twice")
        found[name] = value
    return found


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _integer(digits: str) -> int:
    if len(digits) > 40:
        raise errors.Invalid(f"the number {quote(digits)} is too long")
    return int(digits)


def _check_text(value: object, location: tuple[int | str, ...]) -> None:
    """Refuse lone UTF-16 surrogates, which JSON allows and UTF-8 does not."""
    if isinstance(value, dict):
        for name, child in value.items():
            _check_text(name, location)
            _check_text(child, (*location, name))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            _check_text(child, (*location, index))
    elif isinstance(value, str) and (found := _SURROGATE.search(value)):
        field = f"{base.field_path(location)}:" if location else "the body"
        raise errors.Invalid(
            f"{field} has the lone surrogate U+{ord(found[0]):04X}, which is "
            "not text"
        )


def _check_size(document: object) -> None:
    level, count = [document], 0
    for _ in range(limits.BODY_DEPTH + 1):
        count += len(level)
        if count > limits.BODY_VALUES:
            raise errors.Invalid(
                f"the body holds more than {limits.BODY_VALUES} values"
            )
        level = [
            child
            for value in level
            if isinstance(value, dict | list)
            for child in (value.values() if isinstance(value, dict) else value)
        ]
    if level:
        raise errors.Invalid(_TOO_DEEP)
