"""Logging in oslo.log's default format, with the standard library alone."""

from dataclasses import dataclass
import logging
import sys
import traceback

STDOUT, STDERR = "stdout", "stderr"


@dataclass(frozen=True)
class PlainLog:
    """Where to log, and how much."""

    #: Each is ``STDOUT``, ``STDERR`` or a file's absolute path.
    targets: tuple[str, ...]
    debug: bool

    def set_up(self) -> None:
        handlers = list(map(_handler, self.targets))
        for handler in handlers:
            handler.setFormatter(Formatter())
        level = logging.DEBUG if self.debug else logging.INFO
        logging.basicConfig(level=level, handlers=handlers, force=True)
        sys.excepthook = lambda *error: logging.getLogger(
            "channelsvc"
        ).critical("Unhandled error", exc_info=error)


class Formatter(logging.Formatter):
    """Writes what oslo.log does for a record with no request context."""

    def format(self, record: logging.LogRecord) -> str:
        moment = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        start = f"{moment}.{int(record.msecs):03d} {record.process}"
        line = f"{start} {record.levelname} {record.name} [-] "
        line += record.getMessage()
        error = record.exc_info[1] if record.exc_info else None
        if error and record.levelno >= logging.WARNING:
            line += ": " + traceback.format_exception_only(error)[0].rstrip()
        if record.levelno == logging.DEBUG:
            line += f" {record.funcName} {record.pathname}:{record.lineno}"
        if error:
            for each in "".join(traceback.format_exception(error)).split("\n"):
                line += f"\n{start} ERROR {record.name} {each}"
        return line


def _handler(target: str) -> logging.Handler:
    if target in (STDOUT, STDERR):
        return logging.StreamHandler(getattr(sys, target))
    from logging import handlers  # Only a file needs it.

    return handlers.WatchedFileHandler(target)
