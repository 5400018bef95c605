"""Which packages a running process has, and which a lock names."""

from importlib import metadata
import pathlib
import re

import psutil

from channelsvc.tests import daemon


def versions(process: daemon.Daemon) -> dict[str, str]:
    """Return the version of each distribution in a process's virtualenv.

    Servers rewrite their command lines, so the virtualenv is found from the
    extension modules that the process and its workers have loaded.
    """
    assert process.pid, f"{process.name} is not running"
    main = psutil.Process(process.pid)
    [directory] = {
        found[0]
        for each in (main, *main.children())
        for mapping in each.memory_maps()
        if (found := re.match(r".*/site-packages", mapping.path))
    }
    return {
        re.sub(r"[._]", "-", each.name.lower()): each.version
        for each in metadata.distributions(path=[directory])
    }


def pins(lock: pathlib.Path) -> dict[str, str]:
    return dict(re.findall(r"^(\S+)==(\S+)", lock.read_text(), re.MULTILINE))
