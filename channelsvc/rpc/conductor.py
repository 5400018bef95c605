"""Calls that any conductor answers.

Versions:

* 1.0: ``get_plan``, ``report``, ``read_network`` and ``read_server``.
"""

from concurrent import futures
import itertools
import secrets
import threading

import oslo_messaging

from channelsvc.model.plan import HostPlan, PlanRequest
from channelsvc.model.report import Receipt, Report
from channelsvc.rpc import transport as bus
from channelsvc.rpc import wire

TOPIC = "channelsvc-conductor"
VERSION = "1.0"

#: Seconds. Callers try again, so waiting longer only delays recovery.
TIMEOUT = 5.0
#: A host's first plan can hold thousands of networks.
PLAN_TIMEOUT = 20.0

# Seconds allowed for reaching the broker, on top of a call's time-out.
_SENDING = 1.0
_MOST_STUCK = 4


class Unavailable(Exception):
    """No conductor answered, or it could not reach what it needed."""


class ConductorClient:
    """Every method raises :class:`Unavailable`, and may be tried again."""

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        target = oslo_messaging.Target(
            exchange=bus.EXCHANGE, topic=TOPIC, version="1.0"
        )
        self._client = oslo_messaging.get_rpc_client(
            transport, target, retry=0
        )
        self._sequence = itertools.count(secrets.randbits(48))
        self._lock = threading.Lock()
        self._stuck: list[futures.Future[object]] = []

    def get_plan(
        self, request: PlanRequest, timeout: float = PLAN_TIMEOUT
    ) -> HostPlan:
        """Return what a host should serve on the networks that it names."""
        answer = self._call("get_plan", timeout, request=wire.dump(request))
        return wire.load_plan(str(answer))

    def report(self, report: Report) -> Receipt:
        """Deliver a host's report.

        Reports are numbered here, so that a conductor notices a gap. Send
        one host's reports through one client, one at a time.
        """
        answer = self._call(
            "report",
            TIMEOUT,
            report=wire.dump(report),
            sequence=next(self._sequence),
        )
        return Receipt.model_validate_json(str(answer))

    def read_network(self, network_id: str, timeout: float = TIMEOUT) -> bool:
        """Copy a network from the inventory into SQL now; tell if it exists.

        Call this outside any transaction.
        """
        return bool(self._call("read_network", timeout, network_id=network_id))

    def read_server(self, server_id: str) -> None:
        """Copy the networks that a server has ports on into SQL now."""
        self._call("read_server", TIMEOUT, server_id=server_id)

    def _call(
        self, method: str, timeout: float, **arguments: object
    ) -> object:
        """Make a call from a thread that can be left behind.

        The library's time-out covers only the wait for a reply. While the
        broker is down, it tries for ever to declare its reply queue.
        """
        with self._lock:
            self._stuck = [each for each in self._stuck if not each.done()]
            if len(self._stuck) >= _MOST_STUCK:
                raise Unavailable("the broker cannot be reached")
        outcome: futures.Future[object] = futures.Future()
        request_ids = bus.request_ids()

        def call() -> None:
            try:
                client = self._client.prepare(timeout=timeout)
                outcome.set_result(
                    client.call(request_ids, method, **arguments)
                )
            except Exception as error:  # Drivers raise their libraries' own.
                outcome.set_exception(error)

        threading.Thread(target=call, name=method, daemon=True).start()
        if not futures.wait([outcome], timeout + _SENDING).done:
            with self._lock:
                self._stuck.append(outcome)
            raise Unavailable("the broker cannot be reached")
        if error := outcome.exception():
            raise Unavailable(_cause(error, timeout))
        return outcome.result()


def _cause(error: BaseException, timeout: float) -> str:
    if isinstance(error, oslo_messaging.MessagingTimeout):
        return f"no conductor answered within {timeout:g} s"
    if isinstance(error, oslo_messaging.RemoteError):
        return f"the conductor failed: {error.value}"
    cause = str(error).partition("\n")[0] or type(error).__name__
    return f"the call failed: {cause}"
