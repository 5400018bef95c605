"""What one boot can leave for the next: the virtualenvs and the schemas."""

from collections.abc import Iterator
import contextlib
import fcntl
import hashlib
import os
import pathlib
import shutil
import sys

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout, releases

DIRECTORY = layout.CHECKOUT / ".cloud"


def _fingerprint(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


@contextlib.contextmanager
def locked(entry: pathlib.Path) -> Iterator[None]:
    """Let one of several booting clouds fill an entry for the others."""
    with entry.with_name(f"{entry.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def openstack_virtualenv(release: releases.Release) -> pathlib.Path:
    """Return the virtualenv of Keystone, Neutron, Nova and Placement."""
    lock = release.requirements
    return _virtualenv("openstack", lock, "sync", lock)


def service_virtualenv(release: releases.Release) -> pathlib.Path:
    """Return a virtualenv that runs the checkout's channel service."""
    if not release.constraints:
        return pathlib.Path(sys.prefix)
    return _with_checkout(
        "service",
        release.constraints,
        # The service's users cannot write bytecode.
        "--compile-bytecode",
        f"--editable={layout.CHECKOUT}[mysql]",
    )


def horizon_virtualenv(release: releases.Release) -> pathlib.Path:
    """Return a virtualenv with Horizon, the client and the panels."""
    if not release.constraints:
        return pathlib.Path(sys.prefix)
    return _with_checkout(
        "horizon",
        release.constraints,
        layout.CHECKOUT / "channelclient",
        layout.CHECKOUT / "channeldashboard",
    )


def _with_checkout(
    name: str, lock: pathlib.Path, *wanted: str | pathlib.Path
) -> pathlib.Path:
    """Install a web server, and parts of the checkout as they are now."""
    path = _virtualenv(name, lock, "install", "-c", lock, "gunicorn")
    with locked(path):
        # uv rebuilds each directory that is named on its command line.
        _uv("pip", "install", "--python", path, "-c", lock, *wanted)
    return path


def _virtualenv(
    name: str, lock: pathlib.Path, *pip: str | pathlib.Path
) -> pathlib.Path:
    """Make a virtualenv with ``uv pip``, unless this lock has one."""
    path = DIRECTORY / f"{name}-{_fingerprint(lock.read_text(), sys.version)}"
    DIRECTORY.mkdir(exist_ok=True)
    with locked(path):
        if not (path / "complete").exists():
            shutil.rmtree(path, ignore_errors=True)
            _uv("venv", "--python", sys.executable, path)
            _uv("pip", *pip, "--python", path)
            (path / "complete").touch()
    return path


def _uv(*arguments: str | pathlib.Path) -> None:
    beside_python = pathlib.Path(sys.executable).parent
    path = f"{beside_python}{os.pathsep}{os.environ['PATH']}"
    uv = shutil.which("uv", path=path)
    if not uv:
        raise FileNotFoundError("uv is not installed: run tools/setup")
    daemon.run(uv, *arguments)


def schemas(recipe: str) -> pathlib.Path:
    """Return where a MariaDB data directory with every schema is kept."""
    name = _fingerprint(
        daemon.run("mariadbd", "--version"),
        recipe,
    )
    return layout.BIN.resolve().parent / f"schemas-{name}"
