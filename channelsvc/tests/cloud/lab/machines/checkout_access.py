"""Letting the service's users reach a checkout in a private directory.

Only the cloud's own view of the file system changes.
"""

import pathlib
import stat
import sys
import tempfile

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout


def allow_other_users() -> None:
    """Cover each closed parent with one that holds only what is needed."""
    needed = {
        layout.CHECKOUT,
        pathlib.Path(sys.prefix).resolve(),
        pathlib.Path(sys.base_prefix).resolve(),
    }
    on_the_way = needed.union(*(path.parents for path in needed))
    for directory in sorted(on_the_way):
        if directory.stat().st_mode & stat.S_IXOTH:
            continue
        children = [
            child
            for child in directory.iterdir()
            if child.is_dir() and (directory in needed or child in on_the_way)
        ]
        cover = pathlib.Path(tempfile.mkdtemp(dir="/run"))
        cover.chmod(0o755)
        for child in children:
            (cover / child.name).mkdir()
            daemon.run("mount", "--rbind", child, cover / child.name)
        daemon.run("mount", "--rbind", cover, directory)
