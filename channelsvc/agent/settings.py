"""Handing the agent's settings on to a process that it spawns."""

from collections.abc import Iterable, Mapping
from typing import Any

from oslo_config import cfg

from channelsvc.agent import files

_SHARED = ("host", "state_path", "debug")


def write(conf: cfg.ConfigOpts, name: str, groups: Iterable[str]) -> str:
    """Write the values in force to a file, and return its path.

    The agent's own files would not do: some values come from no file, and a
    process that faces guests should not read the database's password.
    """
    lines = ["[DEFAULT]", *(_line(key, conf[key]) for key in _SHARED)]
    for group in groups:
        lines.append(f"[{group}]")
        for key in conf[group]:
            origin = conf.get_location(key, group)
            chosen = origin and origin.location != cfg.Locations.opt_default
            if chosen and conf[group][key] is not None:
                lines.append(_line(key, conf[group][key]))
    path = files.directory(conf.state_path) / f"{name}.conf"
    files.replace(path, "\n".join([*lines, ""]).encode())
    return str(path)


def _line(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{name}:{each}" for name, each in value.items()]
    if isinstance(value, list):
        value = ",".join(map(str, value))
    text = str(value).replace("$", "$$")
    if "\n" in text or "\r" in text:
        raise ValueError(f"{key} holds a line break; remove it")
    return f'{key} = "{text}"'
