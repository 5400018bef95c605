"""Dataclasses to JSON and back, checked against their annotations."""

import base64
from collections.abc import Callable, Iterable
import dataclasses
import functools
import json
import math
import types
import typing
from typing import Any, TypeVar

Message = TypeVar("Message")
Reader = Callable[[Any], Any]


class Malformed(ValueError):
    """The bytes are not a message that was expected here."""


@typing.dataclass_transform(field_specifiers=(dataclasses.field,))
def message(wire_name: str) -> Callable[[type[Message]], type[Message]]:
    """Make a frozen dataclass that is sent as ``wire_name``."""

    def decorate(kind: Any) -> Any:
        kind.WIRE_NAME = wire_name
        return dataclasses.dataclass(frozen=True, slots=True)(kind)

    return decorate


def wire_name(kind: type) -> str:
    return getattr(kind, "WIRE_NAME", kind.__name__)


def encode(message: object) -> bytes:
    """Return a dataclass as ``{"type": NAME, "body": FIELDS}``."""
    envelope = {"type": wire_name(type(message)), "body": message}
    return json.dumps(envelope, default=_plain, separators=(",", ":")).encode()


def decode(data: bytes, expected: Iterable[type[Message]]) -> Message:
    """Return the message in ``data``, which must be of an expected type."""
    try:
        envelope = _exactly(dict, json.loads(data))
        for kind in expected:
            if wire_name(kind) == envelope.get("type"):
                message: Message = _reader(kind)(envelope.get("body"))
                return message
    except (ValueError, OverflowError, RecursionError) as error:
        raise Malformed(f"malformed message: {error}") from error
    raise Malformed(f"unexpected message {envelope.get('type')!r:.80}")


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, got {value!r:.80}")
    return value


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError(f"expected a number, got {value!r:.80}")
    return float(value)


def _one_of(choices: tuple[Any, ...], value: Any) -> Any:
    if value not in choices:
        raise ValueError(f"expected one of {choices}, got {value!r:.80}")
    return value


def _build_reader(annotation: Any) -> Reader:
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if dataclasses.is_dataclass(annotation):
        return _record_reader(annotation)
    if origin is typing.Literal:
        return functools.partial(_one_of, arguments)
    if origin in (types.UnionType, typing.Union):  # Always ``X | None``.
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:  # Always ``tuple[X, ...]``.
        item = _reader(arguments[0])
        return lambda value: tuple(map(item, _exactly(list, value)))
    if origin is dict:
        entry = _reader(arguments[1])
        return lambda value: {
            key: entry(each) for key, each in _exactly(dict, value).items()
        }
    if annotation is bytes:
        return lambda value: base64.b64decode(
            _exactly(str, value), validate=True
        )
    if annotation is float:
        return _number
    return functools.partial(_exactly, annotation)


_reader: Callable[[Any], Reader] = functools.cache(_build_reader)


def _record_reader(kind: Any) -> Reader:
    readers = {
        name: _reader(annotation)
        for name, annotation in typing.get_type_hints(kind).items()
    }

    def read(value: Any) -> Any:
        fields = {
            name: readers[name](each)
            for name, each in _exactly(dict, value).items()
            if name in readers
        }
        try:
            return kind(**fields)
        except TypeError as error:
            raise ValueError(str(error)) from error

    return read
