"""RPC calls that end within their time-out, even while the broker is down."""

from concurrent import futures
import threading
import time

import oslo_messaging

from channelsvc.background import first_line, run_briefly
from channelsvc.rpc import backlog
from channelsvc.rpc import transport as bus

# Seconds allowed for reaching the broker, on top of a call's time-out.
_SEND_TIMEOUT = 1.0
_MAX_STUCK = 4
#: Seconds after which a call that is still being postponed fails.
LONGEST_POSTPONEMENT = 300.0


class Unavailable(Exception):
    """Nobody answered, or whoever did could not reach what it needed."""


class TooOld(Unavailable):
    """Whoever answered is of a release that lacks the method."""


def client(
    transport: oslo_messaging.Transport, topic: str
) -> oslo_messaging.RPCClient:
    """Return a client that tries once to reach the broker."""
    target = oslo_messaging.Target(bus.EXCHANGE, topic, version="1.0")
    return oslo_messaging.get_rpc_client(transport, target, retry=0)


class Calls:
    """Calls to one topic. ``peer`` is what errors call its servers."""

    def __init__(
        self, transport: oslo_messaging.Transport, topic: str, peer: str
    ) -> None:
        self._client = client(transport, topic)
        self._peer = peer
        self._lock = threading.Lock()
        self._stuck: list[futures.Future[object]] = []
        #: How many times a busy server has said to call again later.
        self.postponed = 0

    def call(
        self,
        method: str,
        timeout: float,
        server: str | None = None,
        version: str = "1.0",
        **arguments: object,
    ) -> object:
        """Make a call, and again whenever a busy server says to."""
        waited = 0.0
        while waited < LONGEST_POSTPONEMENT:
            match self._call(method, timeout, server, version, arguments):
                case {backlog.LATER: float(seconds)}:
                    self.postponed += 1
                    seconds = max(0.1, min(seconds, backlog.LONGEST_DELAY))
                    time.sleep(seconds)
                    waited += seconds
                case answer:
                    return answer
        raise Unavailable(f"the {self._peer} stays too busy to answer")

    def _call(
        self,
        method: str,
        timeout: float,
        server: str | None,
        version: str,
        arguments: dict[str, object],
    ) -> object:
        """Make a call from a thread that is abandoned if it blocks.

        The library's time-out covers only the wait for a reply. While the
        broker is down, it tries for ever to declare its reply queue.
        """
        with self._lock:
            self._stuck = [each for each in self._stuck if not each.done()]
            if len(self._stuck) >= _MAX_STUCK:
                raise Unavailable("the broker cannot be reached")
        outcome: futures.Future[object] = futures.Future()
        context = {
            **bus.request_ids(),
            backlog.TIMEOUT_KEY: timeout,
            backlog.LATER: True,
        }

        def call() -> None:
            try:
                caller = self._client.prepare(
                    timeout=timeout, server=server, version=version
                )
                outcome.set_result(caller.call(context, method, **arguments))
            except Exception as error:  # Drivers raise their libraries' own.
                outcome.set_exception(error)

        if not run_briefly(call, timeout + _SEND_TIMEOUT):
            with self._lock:
                self._stuck.append(outcome)
            raise Unavailable("the broker cannot be reached")
        if error := outcome.exception():
            name = getattr(error, "exc_type", type(error).__name__)
            kind = (
                TooOld
                if name.startswith("UnsupportedVersion")
                else Unavailable
            )
            raise kind(_cause(error, timeout, self._peer))
        return outcome.result()


def _cause(error: BaseException, timeout: float, peer: str) -> str:
    if isinstance(error, oslo_messaging.MessagingTimeout):
        return f"no {peer} answered within {timeout:g} s"
    if isinstance(error, oslo_messaging.RemoteError):
        return f"the {peer} failed: {error.value}"
    return f"the call failed: {first_line(error)}"
