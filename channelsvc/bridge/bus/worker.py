"""A thread that owns one connection to RabbitMQ."""

import asyncio
import collections
from collections.abc import Callable
import contextlib
import functools
import heapq
import itertools
import logging
import os
import select
import time
from typing import Any

import amqp

from channelsvc.background import Task
from channelsvc.bridge.bus.topology import Topology
from channelsvc.broker.oslo_private import Rabbit

LOG = logging.getLogger(__name__)

Job = Callable[[], None]

_HEARTBEAT_CHECK = 0.5


class Worker(Task):
    """Connects, runs jobs and reads the connection; and connects again.

    Jobs also run while there is no connection, so each must check.
    """

    def __init__(
        self, name: str, rabbit: Rabbit, loop: asyncio.AbstractEventLoop
    ) -> None:
        name = f"The {type(self).__name__.lower()} of bus {name}"
        super().__init__(name, self._connect_and_serve, expected=(Exception,))
        self._rabbit = rabbit
        self._topology = Topology(rabbit.options)
        self._loop = loop
        #: It holds no consumers, so nothing is lost if the broker closes it.
        self._declare_channel: Any = None
        #: The ``amqp.Connection``, or None.
        self.connection: Any = None
        self._jobs: collections.deque[Job] = collections.deque()
        self._timers: list[tuple[float, int, Job]] = []
        self._order = itertools.count()
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)

    def close(self) -> None:
        """Run the jobs that wait, and disconnect. Submit none afterwards."""
        if self.stop(5, lambda: os.eventfd_write(self._wakeup, 1)):
            os.close(self._wakeup)

    def submit(self, job: Callable[..., None], *args: Any) -> None:
        """Run a job in the thread, after those submitted before it."""
        self._jobs.append(functools.partial(job, *args))
        os.eventfd_write(self._wakeup, 1)

    def later(
        self, delay: float, job: Callable[..., None], *args: Any
    ) -> None:
        """From the thread: run a job later, if this connection lasts."""
        due = time.monotonic() + delay
        call: Job = functools.partial(job, *args)
        heapq.heappush(self._timers, (due, next(self._order), call))

    def on_connect(self) -> None:
        """For subclasses: a new connection has no channels."""

    def on_disconnect(self) -> None:
        """For subclasses: what was under way is lost."""

    def idle(self) -> None:
        """Keep running jobs until it is time to connect again."""
        self._run_jobs()
        if not self.stopping:
            poller = select.poll()
            poller.register(self._wakeup, select.POLLIN)
            poller.poll(max(self.remaining(), 0) * 1000)

    def _connect_and_serve(self) -> None:
        owner = self._rabbit.connect()
        try:
            self.connection = owner.connection
            # Waiting for confirmations would let one guest hold up the rest.
            self.connection.confirm_publish = False
            self._declare_channel = self.connection.channel()
            LOG.info("%s is connected", self.name)
            self.recovered()
            self.on_connect()
            self._serve()
            self._run_jobs()
        finally:
            self._close(owner)

    def _close(self, owner: Any) -> None:
        connection, self.connection = self.connection, None
        self._timers.clear()
        self.on_disconnect()
        if self.stopping:
            # The handshake makes sure that the last acknowledgements are in.
            with contextlib.suppress(OSError, amqp.AMQPError):
                connection.close()
        owner.collect()

    def _serve(self) -> None:
        sock = self.connection.sock
        poller = select.poll()
        poller.register(sock, select.POLLIN)
        poller.register(self._wakeup, select.POLLIN)
        # TLS can hold bytes that poll knows nothing of.
        decrypted = getattr(sock, "pending", lambda: 0)
        self._check_heartbeat()
        while not self.stopping:
            wait = max(self._timers[0][0] - time.monotonic(), 0)
            ready = dict(poller.poll(0 if decrypted() else wait * 1000))
            if decrypted() or sock.fileno() in ready:
                self._read()
            if self._wakeup in ready:
                self._run_jobs()
            if self._timers[0][0] <= time.monotonic():
                heapq.heappop(self._timers)[2]()

    def _read(self) -> None:
        try:
            self.connection.blocking_read()
        except amqp.ChannelError as error:
            # The channel's owner is told through ``open_channel``.
            LOG.warning("The broker closed a channel: %s", error)

    def open_channel(self, on_loss: Job) -> Any:
        """Open a channel. ``on_loss`` is called if the broker closes it."""
        channel = self.connection.channel()
        # The library opens such a channel again, with none of its state.
        channel.on_open = lambda _: on_loss()
        channel.auto_decode = False
        return channel

    def _check_heartbeat(self) -> None:
        self.later(_HEARTBEAT_CHECK, self._check_heartbeat)
        self.connection.heartbeat_tick()

    def _run_jobs(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self._wakeup)
        while self._jobs:
            self._jobs.popleft()()
