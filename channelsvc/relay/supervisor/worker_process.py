"""Forking a worker, and the supervisor's handle on it."""

from collections.abc import Collection
import gc
import logging
import os
import signal
import socket
from typing import NoReturn

from channelsvc.host.framing import FramedSocket
from channelsvc.relay.api import messages
from channelsvc.relay.worker.context import Surroundings
from channelsvc.relay.worker.main import Worker

LOG = logging.getLogger(__name__)

#: A worker that takes longer over one order is hung.
PATIENCE = 20


class WorkerProcess:
    """A forked worker, frozen until it is told to resume.

    Forking shares the interpreter's memory, and works where the relay's
    user cannot read the interpreter.
    """

    def __init__(
        self, surroundings: Surroundings, shared: Collection[int]
    ) -> None:
        """Start a worker that keeps the ``shared`` descriptors and no more."""
        orders, their_orders = socket.socketpair()
        self.questions, their_questions = socket.socketpair(
            type=socket.SOCK_SEQPACKET
        )
        self.orders = FramedSocket(orders, PATIENCE)
        #: Its reports so far, as one, to be kept if it crashes.
        self.counters = messages.Counters()
        with their_orders, their_questions:
            self.pid = os.fork()
            if self.pid == 0:
                _work(surroundings, shared, their_orders, their_questions)

    def kill(self) -> int:
        """End it, and return its exit code."""
        os.kill(self.pid, signal.SIGKILL)
        status = os.waitpid(self.pid, 0)[1]
        self.orders.close()
        self.questions.close()
        return os.waitstatus_to_exitcode(status)


def _work(
    surroundings: Surroundings,
    shared: Collection[int],
    orders: socket.socket,
    questions: socket.socket,
) -> NoReturn:
    try:
        # Inherited objects must never be collected: that would copy their
        # pages, and close descriptor numbers that are in use again.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        first = 0
        for kept in sorted({*shared, orders.fileno(), questions.fileno()}):
            if first < kept:
                os.closerange(first, kept)
            first = kept + 1
        os.closerange(first, os.sysconf("SC_OPEN_MAX"))
        Worker(surroundings, FramedSocket(orders, None), questions).run()
        os._exit(0)
    except BaseException:
        LOG.exception("A relay worker failed")
    finally:
        os._exit(1)
