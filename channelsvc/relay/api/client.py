"""The agent's side of the control socket."""

from collections.abc import Sequence
import contextlib
import dataclasses
import os
import select
import socket
import threading

from channelsvc.host import framing
from channelsvc.host.codec import Message
from channelsvc.host.framing import Rejected
from channelsvc.host.paths import Directory
from channelsvc.relay.api import messages

__all__ = ["Rejected", "RelayClient", "RelayGone"]

_NETWORKS_PER_MESSAGE = 50


class RelayGone(ConnectionError):
    """The relay is absent, died or was upgraded.

    Make a new client and compare its ``holdings`` with the plan.
    """


class RelayClient:
    """A blocking connection to the relay, which threads may share.

    The constructor and every method but ``close`` may raise ``RelayGone``.
    """

    def __init__(self, state_path: str, timeout: float = 60) -> None:
        self._lock = threading.Lock()
        path = os.path.join(state_path, messages.DIRECTORY)
        try:
            with (
                contextlib.closing(Directory(path)) as directory,
                contextlib.ExitStack() as undo,
            ):
                self._calls, self._events = (
                    framing.FramedSocket(
                        undo.enter_context(
                            directory.connect(messages.CONTROL_SOCKET, timeout)
                        ),
                        timeout,
                    )
                    for _ in range(2)
                )
                self._events.call(messages.Subscribe(), messages.Done)
                undo.pop_all()
        except OSError as error:
            raise RelayGone(f"no relay answers in {path}: {error}") from error

    def state(self) -> messages.RelayState:
        """Return what the relay serves now."""
        return self._call(messages.GetState(), messages.RelayState)

    def apply(self, change: messages.RelayUpdate) -> None:
        """Make a change, or raise ``Rejected`` and make none of it.

        On return, revoked connections are reset and removed listeners are
        closed, so their ports can be bound again. The callers of very many
        networks go ahead in parts, and stay if the rest is rejected: parsing
        a thousand at once left the relay's heap twice the size.
        """
        networks = change.networks
        if {each.id for each in networks}.isdisjoint(change.removed_networks):
            while len(networks) > _NETWORKS_PER_MESSAGE:
                part = networks[:_NETWORKS_PER_MESSAGE]
                networks = networks[_NETWORKS_PER_MESSAGE:]
                self._call(messages.RelayUpdate(networks=part), messages.Done)
        rest = dataclasses.replace(change, networks=networks)
        self._call(rest, messages.Done)

    def listen(
        self, listeners: Sequence[tuple[messages.Listener, socket.socket]]
    ) -> dict[str, str]:
        """Hand over bound sockets, and return why any tags were not taken.

        Their bindings must have been applied. The relay gets copies: close
        the sockets afterwards. See ``listening.prepare`` for their options.
        """
        failures: dict[str, str] = {}
        for start in range(0, len(listeners), framing.MAX_DESCRIPTORS):
            batch = listeners[start : start + framing.MAX_DESCRIPTORS]
            failures |= self._call(
                messages.AddListeners(
                    tuple(listener for listener, _ in batch)
                ),
                messages.ListenersAdded,
                [sock.fileno() for _, sock in batch],
            ).failures
        return failures

    def counters(self, since: float | None = None) -> messages.Counters:
        """Return usage and backend health."""
        return self._call(messages.GetCounters(since), messages.Counters)

    def wait(self, timeout: float | None) -> messages.RefreshRequest | None:
        """Return the next request for news, or None after the time-out.

        Call it from one thread. It raises as soon as the relay goes.
        """
        try:
            poller = select.poll()
            poller.register(self._events, select.POLLIN)
            if not poller.poll(None if timeout is None else timeout * 1000):
                return None
            return self._events.receive(messages.RefreshRequest)[0]
        except (OSError, ValueError) as error:
            raise RelayGone(f"lost the relay: {error}") from error

    def confirm_refresh(self, request: messages.RefreshRequest) -> None:
        """Say that callers read after ``wait`` gave this have been applied.

        Callers that are still unknown are then refused for good, so say
        nothing when the inventory could not be read.
        """
        self._call(messages.RefreshDone(request), messages.Done)

    def close(self) -> None:
        """Hang up, waking a thread that waits. The relay serves on."""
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
