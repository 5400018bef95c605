"""What every console script does around its own work."""

from collections.abc import Callable, Sequence
import logging
import os
import signal
import sys
import threading
from typing import Protocol

from oslo_config import cfg
from oslo_log import log
from oslo_service import systemd

from channelsvc import conf as options

LOG = logging.getLogger(__name__)


class Service(Protocol):
    """A part that works in threads of its own."""

    def start(self) -> None: ...

    def stop(self) -> None: ...


def configure(
    arguments: Sequence[str] | None = None, conf: cfg.ConfigOpts | None = None
) -> cfg.ConfigOpts:
    """Parse the configuration and set up logging, or exit in one line."""
    conf = options.new() if conf is None else conf
    try:
        options.parse(conf, arguments)
        # Values are converted on first use; fail now instead of mid-work.
        absent = options.CONTROLLER_GROUPS.difference(conf)
        for group, group_options in options.fixed_groups(absent):
            values = conf if group == "DEFAULT" else conf[group]
            for option in group_options:
                values[option.dest]
    except cfg.Error as error:
        sys.exit(f"{_program()}: {error}")
    conf.set_override("state_path", os.path.abspath(conf.state_path))
    log.setup(conf, options.PROJECT)
    return conf


def serve(build: Callable[[], Service]) -> int:
    """Run a service until SIGTERM or SIGINT, and return the exit status.

    ``OSError`` and ``ValueError`` at start-up are the operator's to mend, so
    they end the program in one line.
    """
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    try:
        service = build()
        service.start()
    except (OSError, ValueError, cfg.Error) as error:
        LOG.debug("Start-up failed", exc_info=True)
        print(f"{_program()}: {error}", file=sys.stderr)
        return 1
    systemd.notify_once()
    stopping.wait()
    service.stop()
    return 0


def _program() -> str:
    return os.path.basename(sys.argv[0])
