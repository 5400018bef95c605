"""The bridge, put together."""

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
from channelsvc.bridge.messages.calls import Calls
from channelsvc.bridge.messages.journal import Journal
from channelsvc.conf import bridge as options

# Its number is the version of its format.
_JOURNAL = "calls.1"
_FAREWELL_SECONDS = 2.0
_FAREWELL_CHECK = 0.01


class Bridge:
    """Serves guests in threads of its own. With no bus it does nothing.

    The constructor opens every file and starts no thread, so privileges can
    be dropped between it and ``start``.
    """

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._thread: threading.Thread | None = None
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
            for section in self._sections.values():
                section.bus.start()
            self._calls.recover()
            self._thread.start()

    def stop(self) -> None:
        """Fail the calls in flight, and hand back what guests have not had."""
        thread, self._thread = self._thread, None
        if thread is None:
            return
        if thread.is_alive():
            asyncio.run_coroutine_threadsafe(
                self._take_leave(), self._loop
            ).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            for section in self._sections.values():
                section.bus.stop()
        self._files.close()

    def _open(self, conf: cfg.ConfigOpts, stack: contextlib.ExitStack) -> None:
        group = conf.bridge
        loop = self._loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        self._sections = config.read(conf, loop)
        place = state_dir.StateDirectory(conf.state_path)
        stack.callback(place.close)
        journal = Journal(place.directory / _JOURNAL)
        stack.callback(journal.close)
        self._calls = Calls(loop, self._sections, journal)
        limits = Limits(
            group.max_message_bytes,
            group.max_message_depth,
            group.rate_per_guest,
            group.bytes_per_second_per_guest,
            group.guest_timeout,
        )
        self._registry = GuestRegistry(
            GuestContext(loop, limits, self._sections, self._calls)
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
        self._acceptors = [
            Acceptor(loop, stack.enter_context(place.listen(name)), handler)
            for name, handler in handlers.items()
        ]

    async def _take_leave(self) -> None:
        for acceptor in self._acceptors:
            acceptor.close()
        self._control.close()
        self._registry.close()
        # What the broker does not take in time stays in the journal.
        deadline = self._loop.time() + _FAREWELL_SECONDS
        await asyncio.sleep(_FAREWELL_CHECK)
        while self._calls.unsent and self._loop.time() < deadline:
            await asyncio.sleep(_FAREWELL_CHECK)
