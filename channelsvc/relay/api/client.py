"""The agent's side of the control socket."""

from collections.abc import Sequence
import contextlib
import os
import select
import socket
import threading

from channelsvc.host import framing
from channelsvc.host.codec import Message
from channelsvc.relay.api import messages
from channelsvc.relay.api.capabilities import UnsupportedFilter


class RelayGone(ConnectionError):
    """The relay is absent, died or was upgraded.

    Make a new client and compare its ``state`` with the plan.
    """


class RelayClient:
    """A blocking connection to the relay, which threads may share.

    The constructor and every method but ``close`` may raise ``RelayGone``.
    """

    def __init__(self, state_path: str, timeout: float = 60) -> None:
        self._lock = threading.Lock()
        path = os.path.join(state_path, messages.DIRECTORY)
        name = messages.CONTROL_SOCKET
        try:
            with contextlib.ExitStack() as undo:
                self._calls = framing.connect(path, name, timeout)
                undo.callback(self._calls.close)
                self._events = events = framing.connect(path, name, timeout)
                undo.callback(events.close)
                subscribe = messages.Subscribe(abandoned=True)
                hello = events.call(subscribe, messages.Subscribed)
                undo.pop_all()
        except OSError as error:
            raise RelayGone(f"no relay answers in {path}: {error}") from error
        self._capabilities = hello.capabilities

    def state(self) -> messages.RelayState:
        """Return what the relay serves now."""
        return self._call(messages.GetState(), messages.RelayState)

    def apply(self, update: messages.RelayUpdate) -> dict[str, str]:
        """Apply an update, or raise ``framing.Rejected`` and apply none of it.

        On return, revoked connections are reset and removed listeners are
        closed, so their ports can be bound again.

        :returns: the ids that were removed because the relay cannot enforce
            them, each with the unsupported term.
        """
        supported = UnsupportedFilter(self._capabilities)
        answer = self._call(supported.update(update), messages.UpdateApplied)
        return supported.closed | answer.closed

    def listen(
        self, listeners: Sequence[tuple[messages.Listener, socket.socket]]
    ) -> dict[str, str]:
        """Hand over bound sockets, and return why any tags were not taken.

        Their bindings must have been applied. The relay gets copies: close
        the sockets afterwards. See ``socket_options.prepare`` too.
        """
        failures: dict[str, str] = {}
        for batch in framing.chunks(listeners):
            failures |= self._call(
                messages.AddListeners(tuple(each for each, _ in batch)),
                messages.ListenersAdded,
                [sock.fileno() for _, sock in batch],
            ).failures
        return failures

    def counters(self, since: float | None = None) -> messages.Counters:
        """Return usage and backend health."""
        return self._call(messages.GetCounters(since), messages.Counters)

    def wait(self, timeout: float | None) -> messages.Event | None:
        """Return the next event, or None after the time-out.

        Call it from one thread. It raises as soon as the relay goes.
        """
        try:
            if not self._events.poll(select.POLLIN, timeout):
                return None
            return self._events.receive(*messages.EVENTS)[0]
        except (OSError, ValueError) as error:
            raise RelayGone(f"lost the relay: {error}") from error

    def confirm_refresh(self, request: messages.RefreshRequest) -> None:
        """Report that callers read after the request are now applied.

        Callers that are still unknown then get a final refusal, so do not call
        it when the inventory could not be read.
        """
        self._call(messages.RefreshDone(request), framing.Done)

    def close(self) -> None:
        """Disconnect, and wake any thread in ``wait``. Traffic goes on."""
        for each in (self._calls, self._events):
            with contextlib.suppress(OSError):
                each.socket.shutdown(socket.SHUT_RDWR)
            each.close()

    def _call(
        self,
        request: object,
        answer: type[Message],
        descriptors: Sequence[int] = (),
    ) -> Message:
        with self._lock:
            try:
                return self._calls.call(request, answer, descriptors)
            except framing.ConnectionBroken as error:
                self.close()
                raise RelayGone(f"lost the relay: {error}") from error
