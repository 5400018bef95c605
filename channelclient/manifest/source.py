"""Reads a manifest, and the files and variables that it names."""

from collections.abc import Iterable, Mapping
import dataclasses
import difflib
import os
import pathlib
import re
import reprlib
from typing import Any, BinaryIO

import pydantic
import yaml

from channelclient import errors, yaml_text
from channelclient.manifest import schema
from channelclient.yaml_text import Location

MAX_BYTES = 16 * 2**20
#: Keys and values: enough for some 20,000 bindings.
MAX_VALUES = 300_000
#: Of a file that a manifest names, which may be a system's whole CA bundle.
MAX_TEXT_BYTES = 512 * 2**10
MAX_PROBLEMS = 20

#: An export's first and last lines.
FIRST_LINE = (
    "# Channels. Keep the last line: it shows that nothing is cut off."
)
LAST_LINE = "# End of the export."

_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
}


class Refusal(Exception):
    """A fault at some place in a manifest."""

    def __init__(self, location: Location, cause: str) -> None:
        super().__init__(cause)
        self.location, self.cause = location, cause


@dataclasses.dataclass(frozen=True)
class Source:
    """A manifest that is well formed, and where it came from."""

    name: str
    manifest: schema.Manifest
    #: What the paths in it are relative to.
    directory: pathlib.Path
    environment: Mapping[str, str] = dataclasses.field(repr=False)
    root: yaml.Node = dataclasses.field(repr=False)

    def error(self, *refusals: Refusal) -> errors.BadManifest:
        """Return the error that gives each refusal's line."""
        return _error(self.name, self.root, refusals)

    def text(self, value: schema.Text, at: Location) -> str | None:
        """Return a value's text; None if the service is to keep its own."""
        if value.file is not None:
            origin = f"the file {value.file!r}"
            found = self._file(value.file, origin, at)
        elif value.env is not None:
            origin = f"the variable {value.env}"
            found = self.environment.get(value.env)
        else:
            return value.text
        if found is None and not value.or_keep:
            raise Refusal(at, f"{origin} does not exist")
        if found is None or "-----BEGIN " in found:
            return found
        if not found.strip():
            raise Refusal(at, f"{origin} is empty")
        if any(x == "\ufffd" or "\ud800" <= x <= "\udfff" for x in found):
            raise Refusal(at, f"{origin} is not UTF-8 text")
        return found.strip()

    def _file(self, path: str, origin: str, at: Location) -> str | None:
        try:
            with open(self.directory / os.path.expanduser(path), "rb") as file:
                data = file.read(MAX_TEXT_BYTES + 1)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise Refusal(at, f"cannot read {origin}: {cause}") from None
        if len(data) > MAX_TEXT_BYTES:
            raise Refusal(at, f"{origin} is over {MAX_TEXT_BYTES // 1024} KiB")
        # The comments in PEM text may be in any encoding.
        return data.decode("utf-8-sig", "replace")


def load(
    path: str | os.PathLike[str], environment: Mapping[str, str] = os.environ
) -> Source:
    """Read a manifest from a file.

    :raises errors.BadManifest: if it is unreadable or ill formed.
    """
    try:
        with open(path, "rb") as file:
            directory = pathlib.Path(path).parent
            return read(file, os.fspath(path), directory, environment)
    except OSError as error:
        raise errors.BadManifest([f"{path}: {error.strerror}"]) from None


def read(
    file: BinaryIO,
    name: str,
    directory: pathlib.Path,
    environment: Mapping[str, str] = os.environ,
) -> Source:
    """Read a manifest from a stream, which errors call ``name``."""
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise errors.BadManifest([f"{name}: is over {MAX_BYTES >> 20} MiB"])
    try:
        _check_whole(data)
        root = yaml_text.compose(data, MAX_VALUES)
        values = yaml_text.read(root, MAX_VALUES, exact=True)
    except yaml_text.Fault as fault:
        raise errors.BadManifest([f"{name}, {fault}"]) from None
    try:
        manifest = schema.Manifest.model_validate(values)
    except pydantic.ValidationError as error:
        faults = error.errors(include_url=False)
        refusals = [Refusal(_location(x), _cause(x)) for x in faults[:1000]]
        raise _error(name, root, refusals) from None
    if manifest.model_fields_set <= {"project"}:
        cause = "the file has no channels, rules, bindings, opt_outs or quotas"
        raise _error(name, root, [Refusal((), cause)])
    return Source(name, manifest, directory, environment, root)


def _check_whole(data: bytes) -> None:
    """Refuse an export that is cut short, which may well be valid YAML."""
    plain = data.replace(b"\0", b"")  # It may have been saved as UTF-16.
    # At a line's start, where no channel's description can put them.
    first, last = (
        re.search(rb"(\A[\x80-\xff]*|[\r\n])" + re.escape(x.encode()), plain)
        for x in (FIRST_LINE, LAST_LINE)
    )
    if first and not last:
        raise yaml_text.Fault(
            plain.rstrip().count(b"\n") + 1,
            f"the file is cut short: an export ends with {LAST_LINE!r}",
        )


def _error(
    name: str, root: yaml.Node, refusals: Iterable[Refusal]
) -> errors.BadManifest:
    problems = sorted(
        (yaml_text.line_of(root, x.location), _path(x.location), x.cause)
        for x in refusals
    )
    return errors.BadManifest(
        [
            f"{name}, line {line}: {path and f'{path}: '}{cause}"
            for line, path, cause in problems[:MAX_PROBLEMS]
        ]
    )


def _path(location: Location) -> str:
    steps = (
        f"[{x}]" if isinstance(x, int) else f".{x[:64]}" for x in location
    )
    return "".join(steps).removeprefix(".")


def _location(fault: Mapping[str, Any]) -> Location:
    error = fault.get("ctx", {}).get("error")
    inner = [error.key] if isinstance(error, schema.Blank) else []
    return *fault["loc"], *inner


def _cause(fault: Mapping[str, Any]) -> str:
    kind, typed, location = fault["type"], fault["input"], fault["loc"]
    if kind == "missing":
        return "is required"
    if kind == "extra_forbidden":
        return f"is not a known key; {_hint(location)}"
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    if kind not in _EXPECTED:
        return str(fault["msg"][0].lower() + fault["msg"][1:])
    cause = f"must be {_EXPECTED[kind]}"
    if kind == "string_type" and schema.is_bare_template(typed):
        return f"{cause}; it starts with {{, so put it in quotes"
    # Any other text could be a secret that has slipped out of its place.
    if kind in ("int_parsing", "bool_parsing"):
        return f"{cause}, not {reprlib.repr(typed)}"
    return cause


def _hint(location: Location) -> str:
    part: type[schema.Part] = schema.Manifest
    for step in location[:-1]:
        if field := part.model_fields.get(str(step)):
            part = schema.part_in(field.annotation) or part
    known = [name for name in part.model_fields if name != "text"]
    typed = str(location[-1])[:64].lower()
    if close := difflib.get_close_matches(typed, known, 1):
        return f"did you mean {close[0]}?"
    return f"there are: {', '.join(known)}"
