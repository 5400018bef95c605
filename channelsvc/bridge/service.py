"""The bridge service: creates its parts, and runs its event loop."""

import asyncio
import contextlib
import threading

from oslo_config import cfg

from channelsvc.bridge import protocol, state_dir
from channelsvc.bridge.acceptor import Acceptor
from channelsvc.bridge.bus import config
from channelsvc.bridge.control import Control
from channelsvc.bridge.guests.guest import GuestContext, Limits
from channelsvc.bridge.guests.registry import GuestRegistry
from channelsvc.bridge.messages.calls import CallTracker
from channelsvc.bridge.messages.journal import Journal
from channelsvc.bridge.messages.reply_queue import ReplyQueue
from channelsvc.conf import bridge as options
from channelsvc.host import meter, unix_socket

# Its number is the version of its format.
_JOURNAL = "calls.1"
_BACKLOG = 1024
_SHUTDOWN_SECONDS = 2.0
_SHUTDOWN_POLL = 0.01


class Bridge:
    """Serves guests in threads of its own. With no bus it does nothing.

    The constructor opens every file and starts no thread, so privileges can
    be dropped between it and ``start``.
    """

    def __init__(self, conf: cfg.ConfigOpts, user: str | None = None) -> None:
        """:param user: whom the process will become before ``start``."""
        self._user = user
        self._thread: threading.Thread | None = None
        self._acceptors: list[Acceptor] = []
        if not options.bus_groups(conf):
            return
        with contextlib.ExitStack() as stack:
            self._open(conf, stack)
            self._files = stack.pop_all()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="bridge", daemon=True
        )

    def start(self) -> None:
        if self._thread is not None:
            for bus in self._buses.values():
                bus.start()
            self._calls.recover()
            self._loop.call_soon(self._record_usage)
            self._thread.start()

    def stop(self) -> None:
        """Fail the calls in progress, and requeue undelivered messages."""
        thread, self._thread = self._thread, None
        if thread is None:
            return
        if thread.is_alive():
            asyncio.run_coroutine_threadsafe(
                self._shutdown(), self._loop
            ).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._meter.add(self._registry.take_usage())
            self._meter.close()
            for bus in self._buses.values():
                bus.stop()
        self._files.close()

    def _open(self, conf: cfg.ConfigOpts, stack: contextlib.ExitStack) -> None:
        group = conf.bridge
        loop = self._loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        self._buses = config.read(conf, loop)
        directory = state_dir.claim(conf.state_path, stack)
        self._meter = meter.Meter(directory, self._user)
        journal = Journal(directory / _JOURNAL)
        stack.callback(journal.close)
        self._calls = CallTracker(loop, self._buses, journal)
        limits = Limits(
            group.max_message_bytes,
            group.max_message_depth,
            group.rate_per_guest,
            group.bytes_per_second_per_guest,
            group.guest_timeout,
            group.calls_per_guest,
            group.max_call_seconds,
            group.max_answer_bytes,
        )
        replies = {name: ReplyQueue(bus) for name, bus in self._buses.items()}
        self._registry = GuestRegistry(
            GuestContext(loop, limits, self._buses, self._calls, replies)
        )
        self._control = Control(loop, self._registry)
        spawn_user = conf.agent.spawn_user if conf.agent.spawn else None
        handlers = {
            protocol.CONTROL_SOCKET: state_dir.restrict_to(
                "[bridge] agent_user", group.agent_user, self._control.serve
            ),
            protocol.GUESTS_SOCKET: state_dir.restrict_to(
                "[bridge] relay_user",
                group.relay_user or spawn_user,
                self._registry.accept_from_relay,
            ),
        }
        for name, handler in handlers.items():
            # Anyone may connect, as each handler checks its peer's user.
            sock = unix_socket.listen(directory / name, 0o666, _BACKLOG)
            stack.enter_context(sock)
            self._acceptors.append(Acceptor(loop, sock, handler))

    def _record_usage(self) -> None:
        self._loop.call_later(meter.INTERVAL, self._record_usage)
        self._meter.add(self._registry.take_usage())

    async def _shutdown(self) -> None:
        for acceptor in self._acceptors:
            acceptor.close()
        self._control.close()
        self._registry.close()
        # What the broker does not take in time stays in the journal.
        deadline = self._loop.time() + _SHUTDOWN_SECONDS
        await asyncio.sleep(_SHUTDOWN_POLL)
        while self._calls.unsent and self._loop.time() < deadline:
            await asyncio.sleep(_SHUTDOWN_POLL)
