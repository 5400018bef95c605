"""Reads YAML as the text that was typed, and knows each value's line.

YAML's own guesses would make a number of ``22:22``, drop the zeros of ``007``
and turn the name ``no`` into false. So every scalar stays text, and the model
that it is meant for converts it. The service reads its own files this way too.
"""

import yaml

MAX_DEPTH = 16
#: Aliases may multiply a file's values, but only so far.
MAX_EXTRA_VALUES = 100_000

#: The keys and indexes that lead to a value.
Location = tuple[int | str, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_NULL, _MERGE = f"{_STANDARD}null", f"{_STANDARD}merge"
_PLAIN_TAGS = frozenset(
    _STANDARD + name
    for name in (
        "str",
        "int",
        "float",
        "bool",
        "null",
        "timestamp",
        "value",
        "seq",
        "map",
    )
)
# A long text counts as one more value for each so many characters.
_TEXT_PER_VALUE = 256
_INVISIBLE = {b"\t": "a tab", "\u00a0".encode(): "a no-break space"}


class Fault(Exception):
    """What is wrong with some YAML, and on which line."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


def compose(data: bytes, most_values: int | None = None) -> yaml.Node:
    """Return the tree of a file's one document, or raise Fault."""
    try:
        # The composer recurses, in C, so measure the depth without it.
        depth = 0
        for count, event in enumerate(yaml.parse(data, _Loader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise Fault(_line(event), "nests too deeply")
            if count == most_values:
                raise Fault(_line(event), f"has over {count} keys and values")
        root: yaml.Node | None = yaml.compose(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        typed = b"".join(data.split(b"\n")[line - 1 : line])
        for invisible, name in _INVISIBLE.items():
            if invisible in typed:
                cause += f"; the line has {name}, so try a plain space"
        if typed.startswith(b"```"):
            cause += "; remove this line, which is Markdown's"
        # After a key, it makes a later line fail.
        before, found, _ = data.partition(":\u00a0".encode())
        if found and (earlier := before.count(b"\n") + 1) < line:
            cause += f"; line {earlier} has a no-break space after a colon"
        raise Fault(line, f"is not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise Fault(line, f"is not UTF-8 text: {error.reason}") from None
    if root is None:
        # Editors empty a file before they fill it.
        raise Fault(1, "the file is empty")
    return root


def read(root: yaml.Node, budget: int, exact: bool = False) -> object:
    """Turn a tree into text, lists and dicts, or raise Fault.

    :param budget: the most values, once aliases are expanded.
    :param exact: keep a key that has no value, and refuse tags such as
        ``!vault``. Otherwise both are passed over.
    """
    return _Reader(budget, exact).read(root, 0)


class _Reader:
    def __init__(self, budget: int, exact: bool) -> None:
        self._budget, self._exact = budget, exact

    def read(self, node: yaml.Node, depth: int) -> object:
        self._budget -= 1
        if depth > MAX_DEPTH or self._budget < 0:
            raise Fault(_line(node), "aliases expand without bound")
        if self._exact and node.tag not in _PLAIN_TAGS:
            raise Fault(
                _line(node),
                "YAML tags are not read; put a value that starts with ! in "
                "quotes",
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        self._budget -= len(node.value) // _TEXT_PER_VALUE
        return None if node.tag == _NULL else node.value

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, child in node.value:
            value = self.read(child, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise Fault(_line(key), "a key must be plain text")
            if key.tag == _MERGE:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise Fault(_line(key), "<< needs a mapping")
                    merged = source | merged
            elif key.value in own:
                raise Fault(_line(key), "this key appears twice")
            else:
                own[key.value] = value
        # "ports:" with nothing after it means the same as leaving it out.
        return {
            key: value
            for key, value in (merged | own).items()
            if self._exact or value is not None
        }


def line_of(node: yaml.Node, location: Location) -> int:
    """Return the line of the deepest part of ``location`` that exists."""
    line = _line(node)
    for step in location:
        if isinstance(node, yaml.MappingNode):
            if (entry := _entry(node, step)) is None:
                break
            key, node = entry
            line = _line(key)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            if step >= len(node.value):
                break
            node = node.value[step]
            line = _line(node)
    return line


def _entry(
    mapping: yaml.Node, name: int | str
) -> tuple[yaml.Node, yaml.Node] | None:
    """Return a key and its value, which may have come in through ``<<``."""
    sources: list[yaml.Node] = []
    for key, child in mapping.value:
        if key.tag == _MERGE:
            several = isinstance(child, yaml.SequenceNode)
            sources += child.value if several else [child]
        elif key.value == name:
            return key, child
    return next(filter(None, (_entry(each, name) for each in sources)), None)


def _line(item: yaml.Node | yaml.Event) -> int:
    return item.start_mark.line + 1 if item.start_mark else 1
