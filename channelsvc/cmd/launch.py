"""Configuration, logging and signals, for every console script."""

from collections.abc import Callable, Sequence
import importlib.util
import logging
import math
import os
import signal
import sys
import threading
from typing import Protocol, TypeVar

from oslo_config import cfg
from oslo_log import log

from channelsvc import conf as options
from channelsvc import stuck_threads
from channelsvc.host import systemd

LOG = logging.getLogger(__name__)

_READY_CHECK = 0.1


class Service(Protocol):
    """A part that works in threads of its own."""

    def start(self) -> None: ...

    def stop(self) -> None: ...


_Service = TypeVar("_Service", bound=Service)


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
    _share_globally(conf)
    try:
        _set_up_logging(conf)
    except (OSError, ValueError, log.LogConfigError) as error:
        sys.exit(f"{_program()}: cannot set up logging: {error}")
    return conf


def _share_globally(conf: cfg.ConfigOpts) -> None:
    """Read the same files into ``cfg.CONF``, where some of oslo looks."""
    cfg.CONF(
        [],
        project=options.PROJECT,
        default_config_files=list(conf.config_file),
        default_config_dirs=list(conf.config_dir or ()),
    )


def _set_up_logging(conf: cfg.ConfigOpts) -> None:
    # Its handler would declare shared queues, and wait for the broker.
    conf.set_override("publish_errors", False)
    if conf.use_journal and not importlib.util.find_spec("systemd"):
        # systemd-python needs a compiler. A unit's stderr is the journal too.
        conf.set_override("use_journal", False)
        conf.set_override("use_stderr", True)
    log.setup(conf, options.PROJECT)


def serve(
    build: Callable[[], _Service],
    ready: Callable[[_Service], bool] = lambda _: True,
    working: Callable[[_Service], bool] = lambda _: True,
) -> int:
    """Run a service until SIGTERM or SIGINT, and return the exit status.

    ``OSError`` and ``ValueError`` at start-up are the operator's to fix, so
    they end the program in one line. systemd is told that the service has
    started only once ``ready`` says so, and its watchdog is kept quiet only
    while ``working`` does, and no thread has long been stuck.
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
    while not stopping.is_set():
        if ready(service):
            systemd.notify("READY=1")
            break
        stopping.wait(_READY_CHECK)
    interval = min(
        systemd.watchdog_interval() or math.inf, stuck_threads.INTERVAL
    )
    while not stopping.wait(interval):
        stuck_threads.check(interval)
        hung = stuck_threads.count(stuck_threads.REPLACE_AFTER)
        if systemd.watchdog_interval() and not hung and working(service):
            systemd.notify("WATCHDOG=1")
    service.stop()
    return 0


def _program() -> str:
    return os.path.basename(sys.argv[0])
