"""Finds and runs system programs, such as ``ip`` and ``ovs-vsctl``."""

import shutil
import subprocess

_TIMEOUT = 30
_SBIN = "/usr/local/sbin:/usr/sbin:/sbin"


def find(program: str) -> str | None:
    return shutil.which(program) or shutil.which(program, path=_SBIN)


def run(program: str, *arguments: str, script: str = "") -> str:
    """Return a command's output, or raise ``OSError`` with its stderr."""
    if (found := find(program)) is None:
        raise OSError(f"{program} is not installed")
    try:
        done = subprocess.run(
            [found, *arguments],
            input=script,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"{program} took over {_TIMEOUT} s") from None
    if done.returncode:
        raise OSError(f"{program}: {' '.join(done.stderr.split())}")
    return done.stdout
