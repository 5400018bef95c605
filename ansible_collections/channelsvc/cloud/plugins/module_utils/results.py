"""What a module returns, with no header's value in it."""

from collections.abc import Mapping
import copy
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from channelclient.resources import BatchResult

HIDDEN = "(hidden)"
#: The fields that change by themselves, and so are left out of a diff.
_NOT_SETTINGS = frozenset(
    [
        "id",
        "revision",
        "created_at",
        "updated_at",
        "status",
        "status_detail",
        "operating_status",
        "operating_status_detail",
        "usage",
        "hosts",
        "binding_count",
    ]
)


def shown(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return an object's fields, without the values of its HTTP headers."""
    safe = copy.deepcopy(dict(fields))
    if http := safe.get("http"):
        http["headers"] = dict.fromkeys(http["headers"], HIDDEN)
    return safe


def of_change(
    kind: str, before: Mapping[str, Any], done: "BatchResult"
) -> dict[str, Any]:
    """Return the result of a task that has sent a change."""
    after = shown(done.body or {})
    result: dict[str, Any] = {"changed": done.changed}
    if after:
        result[kind] = after
    if done.changed:
        new = _settings(after)
        if done.changed_secrets:
            new["changed_secrets"] = done.changed_secrets
        result["diff"] = {"before": _settings(shown(before)), "after": new}
    return result


def _settings(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in fields.items() if k not in _NOT_SETTINGS}
