"""The host's tunnel listener: checking tickets, and nothing else.

It is in the supervisor because only the ticket tells which worker owns the
tunnel's network. So a peer with no ticket never costs a worker anything.
"""

import collections
from collections.abc import Callable, Iterator, Sequence
import contextlib
import dataclasses
import errno
import functools
import logging
import resource
import socket

from channelsvc.host import framing, ticket
from channelsvc.host.ticket import Result
from channelsvc.host.token_bucket import TokenBucket
from channelsvc.relay.api import snapshot, socket_options
from channelsvc.relay.api.reasons import TunnelRefusal
from channelsvc.relay.event_loop import READABLE, EventLoop

LOG = logging.getLogger(__name__)

#: From accepting a connection until a worker has it.
HANDSHAKE_SECONDS = 5
MAX_HANDSHAKES = 4096
_BATCH = 64
_RETRY_SECONDS = 0.05
_SWEEP_SECONDS = 0.5
_LOG_SECONDS = 10
_RESULTS: dict[TunnelRefusal, Result] = {
    "no_ticket": Result.BAD_TICKET,
    "bad_ticket": Result.BAD_TICKET,
    "too_many": Result.OVER_LIMIT,
    "no_worker": Result.FAILED,
}


@dataclasses.dataclass(slots=True, eq=False)
class _Handshake:
    socket: socket.socket
    source: str
    source_port: int
    started_at: float
    greeting: bytes
    received: bytes = b""


class TunnelListener:
    """Accepts tunnels, and passes on those whose tickets are good."""

    def __init__(
        self,
        loop: EventLoop,
        deliver: Callable[[snapshot.Tunnel, int], bool],
    ) -> None:
        """:param deliver: copies a descriptor to its worker, if it can now."""
        self._loop, self._deliver = loop, deliver
        self.key: bytes | None = None
        self.listener: socket.socket | None = None
        #: Connections that never reached a worker, by ``TunnelRefusal``.
        self.refused = collections.Counter[str]()
        #: By source address, oldest first.
        self._handshakes: dict[str, dict[_Handshake, None]] = {}
        self._count = 0
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._capacity = min(MAX_HANDSHAKES, descriptors // 8)
        self._sweeping = False
        self._log_rate = TokenBucket()

    def configure(self, key: bytes | None, descriptors: Sequence[int]) -> None:
        """Take a key, and own any descriptor. With no key, stop listening.

        :raises framing.Rejected: and changes nothing.
        """
        if reason := self._request_error(key, descriptors):
            framing.close_all(descriptors)
            raise framing.Rejected(reason)
        if key is None or descriptors:
            self.close()
        self.key = key
        if descriptors:
            self.listener = socket.socket(fileno=descriptors[0])
            self.listener.setblocking(False)
            self._watch(self.listener)

    def close(self) -> None:
        """Close this process's sockets. A successor's copies go on."""
        for handshake in self._all():
            self._forget(handshake).close()
        if self.listener is not None:
            self._loop.close_socket(self.listener)
        self.key = self.listener = None

    def save(self) -> Iterator[tuple[snapshot.Handshakes, list[int]]]:
        """Yield the handshakes under way, in batches; change nothing."""
        for batch in framing.chunks(self._all()):
            states = tuple(
                snapshot.Handshake(
                    x.source,
                    x.source_port,
                    x.started_at,
                    x.greeting,
                    x.received,
                )
                for x in batch
            )
            yield (
                snapshot.Handshakes(states),
                [x.socket.fileno() for x in batch],
            )

    def adopt(
        self, batch: snapshot.Handshakes, descriptors: list[int]
    ) -> None:
        """Go on with a predecessor's handshakes, once the loop runs."""
        for state, descriptor in zip(
            batch.handshakes, descriptors, strict=True
        ):
            sock = socket.socket(fileno=descriptor)
            sock.setblocking(False)
            handshake = _Handshake(sock, *dataclasses.astuple(state))
            self._add(handshake)
            # Its ticket may be whole already, and then no event would come.
            self._loop.call_later(0, functools.partial(self._read, handshake))

    def _request_error(
        self, key: bytes | None, descriptors: Sequence[int]
    ) -> str | None:
        if key is not None and len(key) < ticket.KEY_BYTES:
            return f"a host key has at least {ticket.KEY_BYTES} bytes"
        if not descriptors:
            return "send a listener" if key and not self.listener else None
        if key is None or len(descriptors) > 1:
            return "send one listener, with a key"
        return socket_options.descriptor_error(
            descriptors[0], socket_options.tunnel_listener_error
        )

    def _watch(self, listener: socket.socket) -> None:
        if listener is self.listener:
            self._loop.register(
                listener.fileno(), READABLE, lambda _: self._accept(listener)
            )

    def _accept(self, listener: socket.socket) -> None:
        for _ in range(_BATCH):
            try:
                sock, peer = listener.accept()
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ECONNABORTED:  # Out of descriptors.
                    self._loop.unregister(listener.fileno())
                    self._loop.call_later(
                        _RETRY_SECONDS, lambda: self._watch(listener)
                    )
                return
            if self._count >= self._capacity:
                # So a flood pushes out only its own connections.
                heaviest = max(self._handshakes.values(), key=len)
                self._refuse(next(iter(heaviest)), "too_many")
            sock.setblocking(False)
            greeting, source = ticket.new_greeting(), peer[0].partition("%")[0]
            self._add(
                _Handshake(sock, source, peer[1], self._loop.now, greeting)
            )
            with contextlib.suppress(OSError):  # Reading will report it.
                sock.send(greeting)

    def _add(self, handshake: _Handshake) -> None:
        self._handshakes.setdefault(handshake.source, {})[handshake] = None
        self._count += 1
        self._loop.register(
            handshake.socket.fileno(),
            READABLE,
            lambda _: self._read(handshake),
        )
        if not self._sweeping:
            self._sweeping = True
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)

    def _read(self, handshake: _Handshake) -> None:
        """Read no further than the ticket's end, and act once it is whole."""
        if handshake.socket.fileno() < 0:
            return
        assert self.key is not None
        try:
            while missing := ticket.missing_bytes(handshake.received):
                if not (part := handshake.socket.recv(missing)):
                    raise ConnectionResetError
                handshake.received += part
            target, caller = ticket.verify(
                self.key, handshake.greeting, handshake.received
            )
        except BlockingIOError:
            return
        except OSError:
            self._refuse(handshake, "no_ticket")
            return
        except ticket.Invalid:
            self._refuse(handshake, "bad_ticket")
            return
        source = handshake.source, handshake.source_port
        tunnel = snapshot.Tunnel(*target, caller, *source)
        if self._deliver(tunnel, handshake.socket.fileno()):
            self._forget(handshake).close()
        else:  # Its worker is behind, or is being replaced.
            self._loop.unregister(handshake.socket.fileno())
            self._loop.call_later(
                _RETRY_SECONDS, lambda: self._read(handshake)
            )

    def _sweep(self) -> None:
        oldest = self._loop.now - HANDSHAKE_SECONDS
        for handshake in self._all():
            if handshake.started_at <= oldest:
                # The delay may have been ours, so look at it once more.
                self._read(handshake)
                if handshake.socket.fileno() >= 0:
                    whole = not ticket.missing_bytes(handshake.received)
                    self._refuse(
                        handshake, "no_worker" if whole else "no_ticket"
                    )
        self._sweeping = bool(self._count)
        if self._sweeping:
            self._loop.call_later(_SWEEP_SECONDS, self._sweep)

    def _refuse(self, handshake: _Handshake, why: TunnelRefusal) -> None:
        self.refused[why] += 1
        if self._log_rate.take(_LOG_SECONDS, self._loop.now):
            LOG.warning("Refused a tunnel from %s: %s", handshake.source, why)
        socket_options.refuse_tunnel(self._forget(handshake), _RESULTS[why])

    def _forget(self, handshake: _Handshake) -> socket.socket:
        same_source = self._handshakes[handshake.source]
        del same_source[handshake]
        if not same_source:
            del self._handshakes[handshake.source]
        self._count -= 1
        self._loop.unregister(handshake.socket.fileno())
        return handshake.socket

    def _all(self) -> list[_Handshake]:
        return [each for same in self._handshakes.values() for each in same]
