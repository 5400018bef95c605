"""What pip would download, fetched before the tests lose their network.

``python -m channelsvc.tests.system.dependencies [CHECKOUT...]`` fills the
cache. In a container, pip then builds and installs the project for real, and
finds its dependencies already there.
"""

import fcntl
import hashlib
import pathlib
import shutil
import subprocess
import sys
import tomllib

from channelsvc.sandbox import seal

CHECKOUT = pathlib.Path(__file__).parents[3]
CACHE = (CHECKOUT / ".cache/system").resolve()

_PYTHON = "/usr/bin/python3"  # the one that a container has
_UV = [sys.executable, "-m", "uv", "--quiet"]


def prepare(checkout):
    """Return the directory for a checkout's pins, making it if need be.

    It holds ``venv``, with the dependencies, and ``wheels``, with the build
    backend.
    """
    project = tomllib.loads((checkout / "pyproject.toml").read_text())
    backend = project["build-system"]["requires"]
    wanted = [
        *project["project"]["dependencies"],
        *project["project"]["optional-dependencies"]["mysql"],
    ]
    constraints = checkout / "constraints.txt"
    inputs = repr((backend, wanted, constraints.read_text()))
    directory = CACHE / hashlib.sha256(inputs.encode()).hexdigest()[:12]
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "complete").exists():
            if seal.is_sealed():
                raise FileNotFoundError(
                    f"run: python -m {__spec__.name} {checkout}"
                )
            _fetch(directory, backend, wanted, constraints)
    return directory


def _fetch(directory, backend, wanted, constraints):
    shutil.rmtree(directory, ignore_errors=True)
    venv, wheels = directory / "venv", directory / "wheels"
    for command in (
        [*_UV, "venv", "--relocatable", f"--python={_PYTHON}", venv],
        [
            *(*_UV, "pip", "install", f"--python={venv}"),
            *("--compile-bytecode", f"--constraint={constraints}", *wanted),
        ],
        [sys.executable, "-m", "pip", "download", "-qd", wheels, *backend],
    ):
        subprocess.run(command, check=True)
    (directory / "complete").touch()


if __name__ == "__main__":
    for each in sys.argv[1:] or [CHECKOUT]:
        prepare(pathlib.Path(each))
