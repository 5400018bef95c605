"""YAML files that people edit while the service runs."""

from collections.abc import Callable
import logging
import os
import threading
from typing import Generic, TypeVar

import pydantic
import yaml

from channelsvc.model import base

LOG = logging.getLogger(__name__)

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 16
# Aliases may multiply a file's values, but only so far.
MAX_EXTRA_VALUES = 100_000

Content = TypeVar("Content", bound=pydantic.BaseModel)
Location = tuple[int | str, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_INVISIBLE = {b"\t": "a tab", "\u00a0".encode(): "a no-break space"}


class FileError(ValueError):
    """A file cannot be used; the message has its path, line and cause."""


class _Fault(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def load(path: str, model: type[Content], secret: bool = False) -> Content:
    """Read a file into a model.

    Every scalar is read as the text that was typed, and the model converts
    it. YAML's own guesses would make a number of the MAC 52:54:00:12:34:56
    and drop the zeros of the project 007.

    :param secret: second-level keys are secrets; keep them out of errors.
    :raises FileError: if it is unreadable or wrong.
    """
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise FileError(f"{path}: is larger than {MAX_BYTES} bytes")
        return _parse(data, model, secret)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from None
    except _Fault as fault:
        raise FileError(f"{path}, {fault}") from None


def _parse(data: bytes, model: type[Content], secret: bool) -> Content:
    root = _compose(data)
    values = _Reader(len(data) + MAX_EXTRA_VALUES).read(root, 0)
    try:
        return model.model_validate(values, strict=False)
    except pydantic.ValidationError as error:
        location, message = base.explain(error)[0]
        if secret and len(location) > 1:
            hidden = (location[0], "***", *location[2:])
            message = base.field_path(hidden) + message.removeprefix(
                base.field_path(location)
            )
        raise _Fault(_line_of(root, location), message) from None


def _compose(data: bytes) -> yaml.Node:
    try:
        # The composer recurses, in C, so measure the depth without it.
        depth = 0
        for event in yaml.parse(data, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _Fault(_line(event), "nests too deeply")
        root: yaml.Node | None = yaml.compose(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        typed = b"".join(data.split(b"\n")[line - 1 : line])
        for invisible, name in _INVISIBLE.items():
            if invisible in typed:
                cause += f"; the line has {name}, so try a plain space"
        raise _Fault(line, f"is not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise _Fault(line, f"is not UTF-8 text: {error.reason}") from None
    if root is None:
        # Editors empty a file before they fill it.
        raise _Fault(1, "the file is empty")
    return root


class _Reader:
    """Turns nodes into text, lists and dicts, within the limits."""

    def __init__(self, budget: int) -> None:
        self._budget = budget

    def read(self, node: yaml.Node, depth: int) -> object:
        self._budget -= 1
        if depth > MAX_DEPTH or self._budget < 0:
            raise _Fault(_line(node), "aliases expand without bound")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        return None if node.tag == _NULL else node.value

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, child in node.value:
            value = self.read(child, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise _Fault(_line(key), "a key must be plain text")
            if key.tag == _MERGE:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _Fault(_line(key), "<< needs a mapping")
                    merged = source | merged
            elif key.value in own:
                raise _Fault(_line(key), "this key appears twice")
            else:
                own[key.value] = value
        # "ports:" with nothing after it means the same as leaving it out.
        return {
            key: value
            for key, value in (merged | own).items()
            if value is not None
        }


def _line(item: yaml.Node | yaml.Event) -> int:
    return item.start_mark.line + 1 if item.start_mark else 1


def _line_of(node: yaml.Node, location: Location) -> int:
    """Return the line of the deepest part of ``location`` that exists."""
    line = _line(node)
    for step in location:
        if isinstance(node, yaml.MappingNode):
            entries = {key.value: (key, child) for key, child in node.value}
            if step not in entries:
                break
            key, node = entries[step]
            line = _line(key)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = _line(node)
    return line


class WatchedFile(Generic[Content]):
    """A file's last good content, read again whenever the file changes."""

    def __init__(self, path: str, read: Callable[[str], Content]) -> None:
        """:raises FileError: if the file is not good to begin with."""
        self._path = path
        self._read = read
        self._lock = threading.Lock()
        self._stamp = self._stat()
        self._content = read(path)

    def current(self) -> Content:
        """Return the content; the same object until the file changes."""
        with self._lock:
            stamp = self._stat()
            if stamp != self._stamp:
                self._stamp = stamp
                try:
                    self._content = self._read(self._path)
                except FileError as error:
                    LOG.error("Keeping the last good content: %s", error)
            return self._content

    def follow(self, closed: threading.Event, interval: float = 0.5) -> None:
        """Also poll the file in a thread, until ``closed`` is set.

        Otherwise a broken edit would hide the good one before it, if nobody
        had asked in between.
        """

        def run() -> None:
            while not closed.wait(interval):
                self.current()

        threading.Thread(target=run, name="file", daemon=True).start()

    def _stat(self) -> tuple[int, ...] | None:
        try:
            stat = os.stat(self._path)
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
