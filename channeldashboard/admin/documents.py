"""Converts between the channel form's flat fields and the API's JSON."""

from collections.abc import Mapping
from typing import Any

Document = dict[str, Any]

# An empty list of these keys differs from none, so a checkbox tells which.
_GUEST_KEYS, _OWN_GUEST_KEYS = "rpc__guest_context_keys", "own_guest_keys"


def flatten(document: Mapping[str, Any], prefix: str = "") -> Document:
    """Return every value, at every depth, by the name of its field."""
    flat = {}
    for key, value in document.items():
        flat[prefix + key] = value
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}__")
    if "http__tls" in flat:
        flat["http__tls"] = flat["http__tls"] is not None
    if flat.get(_GUEST_KEYS) is not None:
        flat[_OWN_GUEST_KEYS] = True
    return flat


def nest(values: Mapping[str, Any]) -> Document:
    """Return the document that the fields describe, less the empty ones."""
    document: Document = {"enabled": values["enabled"]}
    if values.get(_OWN_GUEST_KEYS):
        document["rpc"] = {"guest_context_keys": values.get(_GUEST_KEYS) or []}
    for name, value in values.items():
        # A flag is sent only when it is not at its default.
        if value is (name == "proxy_tlvs") or value in (None, "", [], {}):
            continue
        if name == _OWN_GUEST_KEYS:
            continue
        if name.startswith("health_check") and not values.get(
            "health_check__type"
        ):
            continue
        if name.startswith("http__tls") and not values["http__tls"]:
            continue
        *parents, key = name.split("__")
        place = document
        for parent in parents:
            place = place.setdefault(parent, {})
        place.setdefault(key, {} if name == "http__tls" else value)
    return document


def difference(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> Document:
    """Return the JSON merge patch that leads from one to the other."""
    patch: Document = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if key in before and isinstance(value, Mapping):
            if value != before[key]:
                patch[key] = difference(before[key], value)
        elif key not in before or value != before[key]:
            patch[key] = value
    return patch
