"""HAProxy's files on disk, which hold secrets and private keys."""

from collections.abc import Mapping
import contextlib
import os
import tempfile


def write(directory: str, files: Mapping[str, str]) -> None:
    """Replace each file whole and in order, for the directory's owner alone.

    That owner is less trusted than the agent, so no existing name is opened.
    """
    owner = os.stat(directory).st_uid
    for name, content in files.items():
        descriptor, draft = tempfile.mkstemp(".draft", dir=directory)
        with open(descriptor, "w", encoding="utf-8") as file:
            try:
                file.write(content)
                file.flush()
                if owner != os.geteuid():
                    os.fchown(descriptor, owner, -1)
                os.replace(draft, os.path.join(directory, name))
            except OSError:
                os.unlink(draft)
                raise


def prune(directory: str, wanted: Mapping[str, str]) -> None:
    """Remove the keys and scripts that no channel uses any more."""
    for name in os.listdir(directory):
        if name.endswith((".pem", ".lua", ".draft")) and name not in wanted:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(directory, name))
