"""What one boot can leave for the next: the virtualenv and the schemas."""

from collections.abc import Iterator
import contextlib
import fcntl
import hashlib
import os
import pathlib
import shutil
import sys

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout

DIRECTORY = layout.CHECKOUT / ".cloud"


def _fingerprint(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Let one of several booting clouds fill the cache for the others."""
    with (DIRECTORY / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def virtualenv() -> pathlib.Path:
    """Build the cloud's virtualenv, unless it exists, and return it."""
    requirements = layout.SOURCE / "requirements.txt"
    name = _fingerprint(requirements.read_text(), sys.version)
    path = DIRECTORY / f"venv-{name}"
    DIRECTORY.mkdir(exist_ok=True)
    (DIRECTORY / ".gitignore").write_text("*\n")
    with locked():
        if not (path / "complete").exists():
            uv = _find_uv()
            shutil.rmtree(path, ignore_errors=True)
            daemon.run(uv, "venv", "--python", sys.executable, path)
            daemon.run(uv, "pip", "sync", "--python", path, requirements)
            (path / "complete").touch()
    return path


def _find_uv() -> str:
    beside_python = pathlib.Path(sys.executable).parent
    path = f"{beside_python}{os.pathsep}{os.environ['PATH']}"
    if uv := shutil.which("uv", path=path):
        return uv
    raise FileNotFoundError("uv is not installed: run tools/setup")


def schemas(recipe: str) -> pathlib.Path:
    """Return where a MariaDB data directory with every schema is kept."""
    name = _fingerprint(
        daemon.run("mariadbd", "--version"),
        recipe,
    )
    return layout.BIN.resolve().parent / f"schemas-{name}"
