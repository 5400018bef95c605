"""Examples of any message class, made from its annotations."""

import itertools
import types
import typing

import pydantic

#: No ``Literal`` in a message has more choices.
_MOST_CHOICES = 40


def example(kind, choice=0):
    """Return an instance with a different value in every field.

    ``choice`` picks among the values of each ``Literal`` and ``bool``. With
    -1, all that may be None is.
    """
    return _value(kind, "value", choice, itertools.count(2))


def examples(kind):
    """Return instances that between them use every choice and every None."""
    found = []
    for choice in range(-1, _MOST_CHOICES):
        if (each := example(kind, choice)) not in found:
            found.append(each)
    return found


def _value(kind, name, choice, numbers):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)

    def part(annotation, part_name=name):
        return _value(annotation, part_name, choice, numbers)

    if origin is typing.Literal:
        assert len(arguments) <= _MOST_CHOICES, kind
        return arguments[min(choice, len(arguments) - 1)]
    if origin in (types.UnionType, typing.Union):
        return None if choice < 0 else part(arguments[0])
    if origin in (tuple, list):
        return origin([part(arguments[0])])
    if origin is dict:
        return {"key": part(arguments[1])}
    if kind is bool:
        return (next(numbers) % 2 == 0) == (choice == 0)
    if kind is int:
        return next(numbers)
    if kind is float:
        return next(numbers) + 0.5
    if kind is str:
        return name
    if kind is bytes:
        return b"\x00\xff" + name.encode()
    if issubclass(kind, pydantic.BaseModel):
        fields = {k: v.annotation for k, v in kind.model_fields.items()}
    else:
        fields = typing.get_type_hints(kind)
    return kind(**{key: part(each, key) for key, each in fields.items()})
