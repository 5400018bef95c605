"""Dataclasses to JSON and back, checked against their annotations.

The reader may be of another release than the writer. It skips an unknown key
whose value is null, so a new field must default to None. Any other unknown
key, or an unknown ``Literal`` value, is handled by the class being read:

* One with an ``unsupported`` field gets its *term* there, such as
  ``Channel.limits.burst`` or ``Channel.protocol=quic``.
* One declared ``strict`` is ``Malformed``.
* Any other, such as a report, skips the key or keeps the value.
"""

import base64
from collections.abc import Callable, Iterable, Iterator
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


class _Unknown(ValueError):
    """An unknown key or value. Its text is the end of the term."""


@typing.dataclass_transform(field_specifiers=(dataclasses.field,))
def message(
    wire_name: str, strict: bool = False
) -> Callable[[type[Message]], type[Message]]:
    """Make a frozen dataclass that is sent as ``wire_name``.

    A renamed field keeps its key with ``field(metadata={"wire": KEY})``.
    """

    def decorate(kind: Any) -> Any:
        kind.WIRE_NAME, kind.STRICT = wire_name, strict
        return dataclasses.dataclass(frozen=True, slots=True)(kind)

    return decorate


def encode(message: Any) -> bytes:
    """Return a message as ``{"type": WIRE_NAME, "body": FIELDS}``."""
    envelope = {"type": message.WIRE_NAME, "body": message}
    return json.dumps(envelope, default=_plain, separators=(",", ":")).encode()


def decode(data: bytes, expected: Iterable[type[Message]]) -> Message:
    """Return the message in ``data``, which must be of an expected type."""
    kind: Any
    try:
        envelope = _exactly(dict, json.loads(data))
        for kind in expected:
            if envelope.get("type") == kind.WIRE_NAME:
                read = _reader(kind, kind.STRICT)
                return typing.cast(Message, read(envelope.get("body")))
    except _Unknown as term:
        raise Malformed(f"unsupported: {kind.WIRE_NAME}{term}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise Malformed(f"malformed message: {error}") from error
    raise Malformed(f"unexpected message {envelope.get('type')!r:.80}")


def prepare(kinds: Iterable[Any]) -> None:
    """Make some messages' readers now, for forked processes to share."""
    for kind in kinds:
        _reader(kind, kind.STRICT)


def terms(kinds: Iterable[Any], path: str = "") -> Iterator[str]:
    """Yield the term of each field and ``Literal`` value in some classes."""
    for kind in kinds:
        if hasattr(kind, "__dataclass_fields__"):
            hints = typing.get_type_hints(kind)
            for name, key in _wire_keys(kind):
                term = f"{getattr(kind, 'WIRE_NAME', path)}.{key}"
                yield term
                yield from terms([hints[name]], term)
        elif isinstance(kind, str):
            yield f"{path}={kind}"
        else:
            yield from terms(typing.get_args(kind), path)


def terms_used(value: Any, path: str = "") -> Iterator[str]:
    """Yield a term for each field that is not None, and for each string."""
    if dataclasses.is_dataclass(value):
        for key, each in _plain(value).items():
            if each is not None:
                term = f"{getattr(value, 'WIRE_NAME', path)}.{key}"
                yield term
                yield from terms_used(each, term)
    elif isinstance(value, str):
        yield f"{path}={value}"
    elif isinstance(value, tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from terms_used(each, path)


@functools.cache
def _wire_keys(kind: Any) -> list[tuple[str, str]]:
    return [
        (field.name, field.metadata.get("wire", field.name))
        for field in dataclasses.fields(kind)
        if field.name != "unsupported"
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    keys = _wire_keys(value.__class__)
    return {key: getattr(value, name) for name, key in keys}


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, got {value!r:.80}")
    return value


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError(f"expected a number, got {value!r:.80}")
    return float(value)


def _one_of(choices: tuple[str, ...], strict: bool, value: Any) -> Any:
    if _exactly(str, value) not in choices and strict:
        raise _Unknown(f"={value:.80}")
    return value


@functools.cache
def _reader(annotation: Any, strict: bool) -> Reader:
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if "unsupported" in getattr(annotation, "__dataclass_fields__", ()):
        return _flagging_reader(annotation)
    if dataclasses.is_dataclass(annotation):
        return _record_reader(annotation, strict)
    if origin is typing.Literal:
        return functools.partial(_one_of, arguments, strict)
    if origin in (types.UnionType, typing.Union):  # Always ``X | None``.
        present = _reader(arguments[0], strict)
        return lambda value: None if value is None else present(value)
    if origin is tuple:  # Always ``tuple[X, ...]``.
        item = _reader(arguments[0], strict)
        return lambda value: tuple(map(item, _exactly(list, value)))
    if origin is dict:
        entry = _reader(arguments[1], strict)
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


def _as_is(annotation: Any) -> set[type]:
    """Return the types of JSON value that a field takes with no reading."""
    union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    choices = typing.get_args(annotation) if union else [annotation]
    return {str, int, bool, types.NoneType}.intersection(choices)


def _record_reader(kind: Any, strict: bool) -> Reader:
    hints = typing.get_type_hints(kind)
    readers = {
        key: (name, _as_is(hints[name]), _reader(hints[name], strict))
        for name, key in _wire_keys(kind)
    }

    def read(value: Any) -> Any:
        fields = {}
        try:
            for key, each in _exactly(dict, value).items():
                if key in readers:
                    name, as_is, reader = readers[key]
                    fields[name] = (
                        each if type(each) in as_is else reader(each)
                    )
                elif strict and each is not None:
                    raise _Unknown
            return kind(**fields)
        except _Unknown as rest:
            raise _Unknown(f".{key:.80}{rest}") from None
        except TypeError as error:
            raise ValueError(str(error)) from error

    return read


def _flagging_reader(kind: Any) -> Reader:
    strict, lenient = _record_reader(kind, True), _record_reader(kind, False)

    def read(value: Any) -> Any:
        try:
            return strict(value)
        except _Unknown as rest:
            term = f"{kind.WIRE_NAME}{rest}"
            return dataclasses.replace(lenient(value), unsupported=term)

    return read
