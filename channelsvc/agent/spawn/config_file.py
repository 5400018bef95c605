"""Writes the configuration file of a process that the agent spawns."""

from collections.abc import Iterable, Mapping
import logging
import pathlib
from typing import Any

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.agent import state_dir

LOG = logging.getLogger(__name__)

_SHARED = ("host", "state_path", "debug")


def write(conf: cfg.ConfigOpts, name: str, groups: Iterable[str]) -> str:
    """Write the values in force to a file, and return its path.

    The agent's own files would not do: some values come from no file, and a
    process that faces guests should not read the database's password.
    Where the disk takes nothing, the last file is better than no process.
    """
    path = _path(conf, name)
    try:
        state_dir.replace(path, _render(conf, groups))
    except OSError as error:
        if not path.exists():
            raise
        LOG.warning("Using %s as it is: %s", path, error)
    return str(path)


def outdated(conf: cfg.ConfigOpts, name: str, groups: Iterable[str]) -> bool:
    """Tell whether the last file has other values, or is another release's."""
    path = _path(conf, name)
    return path.exists() and path.read_bytes() != _render(conf, groups)


def _path(conf: cfg.ConfigOpts, name: str) -> pathlib.Path:
    return state_dir.directory(conf.state_path) / f"{name}.conf"


def _render(conf: cfg.ConfigOpts, groups: Iterable[str]) -> bytes:
    lines = [f"# Written by release {options.version()}.", "[DEFAULT]"]
    lines += [_line(key, conf[key]) for key in _SHARED]
    for group in groups:
        lines.append(f"[{group}]")
        for key in conf[group]:
            origin = conf.get_location(key, group)
            chosen = origin and origin.location != cfg.Locations.opt_default
            if chosen and conf[group][key] is not None:
                lines.append(_line(key, conf[group][key]))
    return "\n".join([*lines, ""]).encode()


def _line(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{name}:{each}" for name, each in value.items()]
    if isinstance(value, list):
        value = ",".join(map(str, value))
    text = str(value).replace("$", "$$")
    if "\n" in text or "\r" in text:
        raise ValueError(f"{key} holds a line break; remove it")
    return f'{key} = "{text}"'
