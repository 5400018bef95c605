"""Values in tables: readable there, and unchanged in JSON and YAML."""

from collections.abc import Callable, Iterator
from typing import Any

from cliff import columns

from channelclient import errors


def _address(fields: dict[str, Any]) -> str:
    """Spell a backend as ``--backend`` takes it."""
    host = fields.get("host") or f"port {fields['port_id']}"
    port = fields.get("port")
    text = f"[{host}]" if ":" in host and port else str(host)
    if port:
        text += f":{port}"
    if fields.get("weight", 1) != 1:
        text += f",weight={fields['weight']}"
    return ",".join([text, *filter(fields.get, ("backup", "drain"))])


def _backend(fields: dict[str, Any]) -> str:
    """A channel's backend, or a binding's view of its health."""
    text = _address(fields)
    if "healthy" in fields:
        text += " is up" if fields["healthy"] else " is down"
    return f"{text}: {fields['detail']}" if fields.get("detail") else text


def _host_status(fields: dict[str, Any]) -> str:
    text = f"{fields['host']} is {fields['status']}"
    return f"{text}: {fields['detail']}" if fields.get("detail") else text


def _allowed(fields: dict[str, Any]) -> str:
    path = ("=" if fields.get("exact") else "") + fields["path_prefix"]
    return f"{','.join(fields['methods'] or '*')} {path}"


# The lists whose entries each get a line, and how to spell an entry.
_ENTRIES: dict[str, Callable[[Any], str]] = {
    "allow": _allowed,
    "backends": _backend,
    "endpoints": str,
    "hosts": _host_status,
    "port_ids": str,
    "network_ids": str,
    "project_ids": str,
    "shared_with": str,
    "channels": str,
    "channel_names": str,
    "opted_out": str,
}


def _lines(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            lines = list(_lines(key, inner))
            if len(lines) == 1 and not isinstance(inner, dict):
                yield f"{key}: {lines[0]}"
            elif lines:
                yield f"{key}:"
                yield from (f"  {line}" for line in lines)
            elif inner and isinstance(inner, dict):
                # Such as TLS with nothing but defaults.
                yield f"{key}: on"
    elif isinstance(value, list) and value:
        if name in _ENTRIES and (
            _ENTRIES[name] is str or isinstance(value[0], dict)
        ):
            yield from map(_ENTRIES[name], value)
        else:
            yield ", ".join(map(str, value))
    elif isinstance(value, str) and "-----BEGIN " in value:
        yield "(PEM text; see it with -f json)"
    elif value not in (None, []):
        yield str(value)


class Structure(columns.FormattableColumn[Any]):
    """A list or a mapping."""

    def __init__(self, name: str, value: Any) -> None:
        super().__init__(value)
        self._name = name

    def human_readable(self) -> str:
        return "\n".join(map(errors.one_line, _lines(self._name, self._value)))


def cell(name: str, value: Any) -> Any:
    """Return what cliff needs to show a field in each of its formats."""
    return Structure(name, value) if isinstance(value, list | dict) else value
