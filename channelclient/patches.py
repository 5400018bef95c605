"""JSON merge patches (RFC 7396), for tools that state what is wanted."""

from collections.abc import Mapping
from typing import Any


def between(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the merge patch that turns one mapping into the other."""
    patch: dict[str, Any] = dict.fromkeys(before.keys() - after.keys())
    for name, new in after.items():
        old = before.get(name)
        if new != old:
            nested = isinstance(old, dict) and isinstance(new, dict)
            patch[name] = between(before[name], new) if nested else new
    return patch


def without_nulls(value: Any) -> Any:
    """Drop the nulls that Ansible and Heat put for whatever was left out."""
    if isinstance(value, Mapping):
        return {k: without_nulls(v) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return [without_nulls(each) for each in value]
    return value
