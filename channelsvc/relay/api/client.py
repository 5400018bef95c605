"""The agent's side of the control socket."""

from collections.abc import Iterator, Sequence
import contextlib
import dataclasses
import ipaddress
import os
import select
import socket
import threading

from channelsvc.host import framing
from channelsvc.host.codec import Message
from channelsvc.relay.api import messages, socket_options, usage_pages
from channelsvc.relay.api.capabilities import UnsupportedFilter
from channelsvc.relay.api.connections import Connections, GetConnections

#: A listener's socket, or a dialer's several.
Sockets = socket.socket | tuple[socket.socket, ...]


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
        self, listeners: Sequence[tuple[messages.Listener, Sockets]]
    ) -> dict[str, str]:
        """Hand over bound sockets, and return why any tags were not taken.

        Their bindings must have been applied. The relay gets copies: close
        the sockets afterwards. See ``socket_options.prepare`` too.
        """
        supported = UnsupportedFilter(self._capabilities)
        kept = [each for each in listeners if supported.keeps(each[0])]
        failures = {
            tag: f"the relay cannot enforce {term}"
            for tag, term in supported.closed.items()
        }
        for batch in framing.chunks(kept, messages.LISTENERS_PER_MESSAGE):
            failures |= self._call(
                messages.AddListeners(tuple(each for each, _ in batch)),
                messages.ListenersAdded,
                [
                    sock.fileno()
                    for _, own in batch
                    for sock in (own if isinstance(own, tuple) else [own])
                ],
            ).failures
        return failures

    @property
    def takes_tunnels(self) -> bool:
        """Tell whether the relay is new enough for ``listen_for_tunnels``."""
        return UnsupportedFilter(self._capabilities).takes_tunnels

    @property
    def serves_catalogue(self) -> bool:
        """Tell whether the relay is new enough to serve the catalogue."""
        return UnsupportedFilter(self._capabilities).serves_catalogue

    def listen_for_tunnels(self, address: str, port: int, key: bytes) -> int:
        """Have the relay take tunnels at a literal address; return the port.

        A listener that is there already is kept, and gets the key. Port 0
        means any.

        :raises OSError: if the address cannot be bound.
        :raises framing.Rejected: if the relay is too old.
        """
        if not self.takes_tunnels:
            raise framing.Rejected("the relay is too old to take tunnels")
        request, state = messages.SetTunnelListener(key), self.state()
        same = state.tunnel_address == str(ipaddress.ip_address(address))
        if same and state.tunnel_port and port in (0, state.tunnel_port):
            self._call(request, framing.Done)
            return state.tunnel_port
        self.close_tunnel_listener()
        with socket_options.tunnel_listener(address, port) as sock:
            self._call(request, framing.Done, [sock.fileno()])
            return int(sock.getsockname()[1])

    def close_tunnel_listener(self) -> None:
        """Have the relay take no new tunnels."""
        if self.takes_tunnels:
            self._call(messages.SetTunnelListener(None), framing.Done)

    def counters(
        self, since: float | None = None, reduce: usage_pages.Reducer = dict
    ) -> messages.Counters:
        """Return usage and backend health.

        :param reduce: gives what to keep of each page of ``bindings``.
        """
        usage: dict[str, messages.Usage] = {}
        with self._calling():
            counters = usage_pages.ask(
                self._calls, since, lambda page: usage.update(reduce(page))
            )
        return dataclasses.replace(counters, bindings=usage)

    def connections(self, request: GetConnections) -> Connections:
        """List a channel's open connections, and count them by backend.

        :raises framing.Rejected: if the relay is too old.
        """
        if not UnsupportedFilter(self._capabilities).lists_connections:
            raise framing.Rejected("the relay is too old to list connections")
        return self._call(request, Connections)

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

    def answer_departures(self, reply: messages.DepartureReply) -> None:
        """Send a reply, unless the first release has taken over."""
        if self._capabilities is not None:
            self._call(reply, framing.Done)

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
        with self._calling():
            return self._calls.call(request, answer, descriptors)

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except framing.ConnectionBroken as error:
                self.close()
                raise RelayGone(f"lost the relay: {error}") from error
