"""The changes that a manifest asks for, and how they are shown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
import dataclasses
import hashlib
import json
from typing import Any, Literal

from channelclient import errors
from channelclient.manifest import entries
from channelclient.manifest.schema import Document
from channelclient.resources import BatchResult
from channelclient.yaml_text import Location

Action = Literal["create", "update", "delete"]

_SIGNS = {"create": "+", "update": "~", "delete": "-"}
_HEADERS = "http.headers."


@dataclasses.dataclass(eq=False)
class Step:
    """One request of a batch."""

    method: str
    #: Under ``/v1``. ``{channel}`` stands for the id of ``channel``.
    path: str
    body: Document = dataclasses.field(default_factory=dict, repr=False)
    query: Document = dataclasses.field(default_factory=dict)
    #: The entry that asks for it; for pruning, the section that lacks one.
    at: Location = ()
    #: The id of the channel that it is about, or the step that creates that.
    channel: "str | Step | None" = None
    #: Earlier steps without which the service could not judge it.
    needs: "list[Step]" = dataclasses.field(default_factory=list)
    #: It comes after all the steps that are not late.
    late: bool = False
    #: It makes a binding, and does nothing if that exists by then.
    unless_bound: bool = False
    #: The request's ``revision`` and ``only_bindings``, as they were read.
    conditions: Document = dataclasses.field(default_factory=dict)
    #: What the service says that it would do; None until that is known.
    result: BatchResult | None = dataclasses.field(default=None, repr=False)

    @property
    def changes(self) -> bool:
        return self.result is None or self.result.changed


@dataclasses.dataclass(eq=False)
class Change:
    """What happens to one object."""

    action: Action
    #: ``channel``, ``binding``, ``rule``, ``opt-out`` or ``quota``.
    kind: str
    name: str
    #: A line for each field that differs. No secret is in them.
    details: list[str] = dataclasses.field(default_factory=list)
    steps: list[Step] = dataclasses.field(default_factory=list, repr=False)
    before: Document = dataclasses.field(default_factory=dict, repr=False)
    #: Turns the steps' last answer into fields like ``before``.
    fields_of: Callable[[Mapping[str, Any]], Document] | None = (
        dataclasses.field(default=None, repr=False)
    )

    def describe(self) -> None:
        """Put into ``details`` what the service says would change."""
        results = (each.result for each in reversed(self.steps))
        result = next((x for x in results if x and x.body), None)
        if not (self.fields_of and result and result.body):
            return
        secrets = result.changed_secrets
        if self.action == "create":
            secrets = [*map(".".join, entries.secrets_of(result.body))]
        old, new = (
            dict(_flat(x)) for x in (self.before, self.fields_of(result.body))
        )
        lines = []
        for path in new | old:
            if old.get(path) != new.get(path):
                before, after = (_shown(path, x.get(path)) for x in (old, new))
                if self.action == "create":
                    lines.append(f"{path}: {after}")
                elif before != after:
                    lines.append(f"{path}: {before} -> {after}")
        told = {line.partition(": ")[0] for line in lines}
        word = "secret" if self.action == "create" else "secret, changed"
        lines += [f"{x}: ({word})" for x in secrets if x not in told]
        self.details[:0] = lines

    def lines(self) -> list[str]:
        """Return the change as ``apply`` prints it."""
        head = f"{_SIGNS[self.action]} {self.kind} {self.name}"
        body = (f"    {line}" for line in self.details)
        return [errors.one_line(line) for line in (head, *body)]


def steps_of(changes: Iterable[Change]) -> list[Step]:
    """Return the steps of some changes, in the order that they are made."""
    steps = (step for change in changes for step in change.steps)
    return sorted(steps, key=lambda step: step.late)


def _flat(
    fields: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _shown(path: str, value: Any) -> str:
    if value is None:
        return "(none)" if path.startswith(_HEADERS) else "(default)"
    if path.startswith(_HEADERS) and not entries.is_plain_header(value):
        return "(secret)"
    if path.endswith("certificate"):
        return f"(PEM text {hashlib.sha256(value.encode()).hexdigest()[:8]})"
    return _plain(value)


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{name}: {_plain(each)}" for name, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_plain, value))}]"
    return value if value and isinstance(value, str) else json.dumps(value)
