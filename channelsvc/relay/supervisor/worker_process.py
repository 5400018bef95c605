"""Forking a worker, and the supervisor's handle on it."""

import gc
import logging
import os
import signal
import socket
from typing import NoReturn

from channelsvc.host.framing import FramedSocket
from channelsvc.host.stall import Stall
from channelsvc.relay.supervisor.counter_totals import Reports
from channelsvc.relay.worker.context import WorkerConfig
from channelsvc.relay.worker.main import Worker
from channelsvc.relay.worker.pulse import Pulse

LOG = logging.getLogger(__name__)

# Seconds between looks at a worker that has yet to answer.
_CHECK_SECONDS = 0.25


class WorkerProcess:
    """A forked worker, frozen until it is told to resume.

    Forking shares the interpreter's memory, and works where the relay's
    user cannot read the interpreter.
    """

    def __init__(self, config: WorkerConfig) -> None:
        commands, child_commands = socket.socketpair()
        #: Brings its events, and takes tunnels to it. Neither side waits.
        self.events, child_events = socket.socketpair(
            type=socket.SOCK_SEQPACKET
        )
        self.events.setblocking(False)
        self.commands = FramedSocket(
            commands,
            _CHECK_SECONDS,
            lambda: Stall(self.pid, config.settings.worker_timeout),
        )
        #: Its reports so far, merged, so that a crash does not lose them.
        self.reports = Reports()
        self.pulse = Pulse()
        with child_commands, child_events:
            self.pid = os.fork()
            if self.pid == 0:
                _run_child(config, child_commands, child_events, self.pulse)

    def kill(self) -> int:
        """Kill the worker, and return its exit code."""
        os.kill(self.pid, signal.SIGKILL)
        status = os.waitpid(self.pid, 0)[1]
        self.commands.close()
        self.events.close()
        return os.waitstatus_to_exitcode(status)


def _run_child(
    config: WorkerConfig,
    commands: socket.socket,
    events: socket.socket,
    pulse: Pulse,
) -> NoReturn:
    try:
        # Inherited objects must never be collected: that would copy their
        # pages, and close descriptor numbers that are in use again.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        first = 0
        own = {commands.fileno(), events.fileno()}
        for kept in sorted(config.inherited | own):
            if first < kept:
                os.closerange(first, kept)
            first = kept + 1
        os.closerange(first, os.sysconf("SC_OPEN_MAX"))
        Worker(config, FramedSocket(commands, None), events, pulse).run()
        os._exit(0)
    except BaseException:
        LOG.exception("A relay worker failed")
    finally:
        os._exit(1)
