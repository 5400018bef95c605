"""YAML files that people edit while the service runs."""

from collections.abc import Callable
import logging
import os
import threading
from typing import Generic, TypeVar

import pydantic

from channelclient import yaml_text
from channelsvc.model import base

LOG = logging.getLogger(__name__)

MAX_BYTES = 64 * 2**20

Content = TypeVar("Content", bound=pydantic.BaseModel)
Location = yaml_text.Location


class FileError(ValueError):
    """A file cannot be used; the message has its path, line and cause."""


def load(path: str, model: type[Content], secret: bool = False) -> Content:
    """Read a file into a model.

    Every scalar is read as the text that was typed, and the model converts
    it. YAML's own guesses would make a number of the MAC 52:54:00:12:34:56
    and drop the zeros of the project 007.

    :param secret: second-level keys are secrets; keep them out of errors.
    :raises FileError: if it is unreadable or wrong.
    """
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise FileError(f"{path}: is larger than {MAX_BYTES} bytes")
        return _parse(data, model, secret)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from None
    except yaml_text.Fault as fault:
        raise FileError(f"{path}, {fault}") from None


def _parse(data: bytes, model: type[Content], secret: bool) -> Content:
    root = yaml_text.compose(data)
    values = yaml_text.read(root, len(data) + yaml_text.MAX_EXTRA_VALUES)
    try:
        return model.model_validate(values, strict=False)
    except pydantic.ValidationError as error:
        location, message = base.explain(error)[0]
        if secret and len(location) > 1:
            hidden = (location[0], "***", *location[2:])
            message = base.field_path(hidden) + message.removeprefix(
                base.field_path(location)
            )
        line = yaml_text.line_of(root, location)
        raise yaml_text.Fault(line, message) from None


class WatchedFile(Generic[Content]):
    """A file's last good content, read again whenever the file changes."""

    def __init__(self, path: str, read: Callable[[str], Content]) -> None:
        """:raises FileError: if the file is not good to begin with."""
        self._path = path
        self._read = read
        self._lock = threading.Lock()
        self._stamp = self._stat()
        self._content = read(path)

    def current(self) -> Content:
        """Return the content; the same object until the file changes."""
        with self._lock:
            stamp = self._stat()
            if stamp != self._stamp:
                self._stamp = stamp
                try:
                    self._content = self._read(self._path)
                except FileError as error:
                    LOG.error("Keeping the last good content: %s", error)
            return self._content

    def follow(self, closed: threading.Event, interval: float = 0.5) -> None:
        """Also poll the file in a thread, until ``closed`` is set.

        Otherwise a broken edit would hide the good one before it, if nobody
        had asked in between.
        """

        def run() -> None:
            while not closed.wait(interval):
                self.current()

        threading.Thread(target=run, name="file", daemon=True).start()

    def _stat(self) -> tuple[int, ...] | None:
        try:
            stat = os.stat(self._path)
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
