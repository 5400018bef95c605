"""Converts between the channel form's flat fields and the API's JSON."""

from collections.abc import Mapping
from typing import Any

Document = dict[str, Any]

# An empty list of these keys differs from none, so a checkbox tells which.
_GUEST_KEYS, _OWN_GUEST_KEYS = "rpc__guest_context_keys", "own_guest_keys"
#: In the form, an inbound channel has this protocol.
_INBOUND = "inbound"
#: The field that switches on the others whose names start so.
_SWITCHES = {"health_check": "health_check__type", "http__tls": "http__tls"}
#: These may hold settings that the form lacks, so a patch never clears one.
_SECTIONS = ("http", "limits", "rpc")


def _by_field(document: Mapping[str, Any], prefix: str = "") -> Document:
    flat = {}
    for key, value in document.items():
        flat[prefix + key] = value
        if isinstance(value, Mapping):
            flat |= _by_field(value, f"{prefix}{key}__")
    return flat


def flatten(document: Mapping[str, Any]) -> Document:
    """Return every value, at every depth, by the name of its field."""
    flat = _by_field(document)
    if "http__tls" in flat:
        flat["http__tls"] = flat["http__tls"] is not None
    if flat.get("http__backend_protocol") == "http/1.1":
        del flat["http__backend_protocol"]  # The form's empty choice.
    if flat.get(_GUEST_KEYS) is not None:
        flat[_OWN_GUEST_KEYS] = True
    if flat.get("direction") == _INBOUND:
        flat["protocol"] = _INBOUND
    return flat


def nest(values: Mapping[str, Any]) -> Document:
    """Return the document that the fields describe.

    It leaves out those that are empty or switched off.
    """
    document: Document = {"enabled": values["enabled"]}
    for name, value in values.items():
        if _is_sent(name, values):
            *parents, key = name.split("__")
            place = document
            for parent in parents:
                place = place.setdefault(parent, {})
            place.setdefault(key, {} if name == "http__tls" else value)
    if document.get("protocol") == _INBOUND:
        document |= {"protocol": "tcp", "direction": _INBOUND}
    return document


def _is_sent(name: str, values: Mapping[str, Any]) -> bool:
    # For these two lists, the API's default allows more than an empty one.
    if name == _GUEST_KEYS:
        return bool(values.get(_OWN_GUEST_KEYS))
    if name == "rpc__casts":
        return bool(values["protocol"] == "rpc")
    if name == "callers":
        return bool(values["protocol"] == _INBOUND and values[name])
    if name == "identity":  # An older API refuses even the default.
        return bool(values[name] == "holder")
    if name == _OWN_GUEST_KEYS:
        return False
    for prefix, switch in _SWITCHES.items():
        if name.startswith(prefix) and not values.get(switch):
            return False
    value = values[name]
    # A flag is sent only when it is not at its default.
    return not (value is (name == "proxy_tlvs") or value in (None, "", [], {}))


def difference(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> Document:
    """Return the JSON merge patch that leads from one channel to another."""
    sections: Document = {name: {} for name in _SECTIONS if name in before}
    return _difference(before, {**sections, **after})


def _difference(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> Document:
    patch: Document = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if key in before and isinstance(value, Mapping):
            if value != before[key]:
                patch[key] = _difference(before[key], value)
        elif key not in before or value != before[key]:
            patch[key] = value
    return patch
