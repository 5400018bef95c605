"""Calls that any conductor answers.

Versions:

* 1.0: ``get_plan``, ``report``, ``read_network`` and ``read_server``.
"""

import itertools
import secrets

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
        try:
            return self._client.prepare(timeout=timeout).call(
                bus.request_ids(), method, **arguments
            )
        except oslo_messaging.MessagingTimeout:
            raise Unavailable(
                f"no conductor answered within {timeout:g} s"
            ) from None
        except oslo_messaging.RemoteError as error:
            raise Unavailable(f"the conductor failed: {error.value}") from None
        except Exception as error:  # Drivers raise their libraries' own.
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise Unavailable(f"the call failed: {cause}") from None
