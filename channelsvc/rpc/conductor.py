"""The conductors' RPC interface. Any conductor answers any call.

Versions:

* 1.0: ``get_plan``, ``report``, ``read_network``, ``read_server`` and
  ``read_guest``.
* 1.1: ``check_address``, ``read_port`` and ``register_tunnel``.
* 1.2: ``report_usage``.
"""

from collections.abc import Mapping
import secrets

import oslo_messaging
import pydantic

from channelsvc.model.wire.plan import HostPlan, PlanRequest
from channelsvc.model.wire.probe import GuestPort
from channelsvc.model.wire.report import Check, Receipt, Report
from channelsvc.model.wire.tunnel import TunnelEndpoint
from channelsvc.model.wire.usage import UsageReport
from channelsvc.rpc import heartbeat, serialization
from channelsvc.rpc.calls import Calls, client
from channelsvc.rpc.calls import Unavailable as Unavailable

TOPIC = "channelsvc-conductor"
VERSION = "1.2"

#: Seconds. Callers try again, so waiting longer only delays recovery.
TIMEOUT = 5.0
#: A host's first plan can hold thousands of networks.
PLAN_TIMEOUT = 20.0


class _Urgency(pydantic.BaseModel):
    """The fields of a request or a report that decide its rank."""

    refresh: list[str] = []
    gateway: bool = False
    full: bool = False


def rank(method: str, arguments: Mapping[str, object]) -> int | None:
    """Order the calls that a whole fleet may make at once.

    Guests wait for plans, so those go first. Full reports go before the
    heartbeats that would ask for more of them. Calls that wait for the
    inventory bypass the backlog, where they would idle in its few slots. So
    does a gateway's report: dropping a few would move its ports. Usage goes
    last, since it loses nothing by waiting.
    """
    if method == "report_usage":
        return 3
    text = arguments.get("request" if method == "get_plan" else "report")
    try:
        call = _Urgency.model_validate_json(str(text))
    except pydantic.ValidationError:
        return None  # Another method, or a call that the endpoint refuses.
    if call.refresh or call.gateway:
        return None
    return 0 if method == "get_plan" else 1 if call.full else 2


class ConductorClient:
    """Every method raises :class:`Unavailable`, and may be tried again."""

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        self._calls = Calls(transport, TOPIC, "conductor")
        self._heartbeats = client(transport, heartbeat.TOPIC)
        self._checks = Calls(transport, heartbeat.TOPIC, "conductor")
        self._sequence = secrets.randbits(48)

    @property
    def postponed(self) -> int:
        """How many times a busy conductor has said to call again later."""
        return self._calls.postponed

    def get_plan(
        self, request: PlanRequest, timeout: float = PLAN_TIMEOUT
    ) -> HostPlan:
        """Return what a host should serve on the networks that it names."""
        answer = self._calls.call(
            "get_plan", timeout, request=serialization.dump(request)
        )
        return serialization.load_plan(str(answer))

    def report(self, report: Report) -> Receipt:
        """Deliver a host's report.

        Reports are numbered here, so that a conductor notices a gap. Send
        one host's reports through one client, one at a time.
        """
        self._sequence += 1
        answer = self._calls.call(
            "report",
            TIMEOUT,
            report=serialization.dump(report),
            sequence=self._sequence,
        )
        return serialization.load(Receipt, answer)

    def alive(self, host: str) -> None:
        """Cast a heartbeat, once a receipt has said that they are taken."""
        heartbeat.cast(self._heartbeats, host)

    def check(self, host: str, anchors: list[str]) -> str | None:
        """Send a heartbeat, and get a digest of the host's networks.

        It covers the anchors that the host has reported, and these. None means
        that the conductors want a report.
        """
        check = Check(host=host, sequence=self._sequence, anchors=anchors)
        answer = self._checks.call(
            "check", TIMEOUT, check=serialization.dump(check)
        )
        return str(answer) if answer else None

    def report_usage(self, report: UsageReport) -> None:
        """Deliver usage. On return it is committed; a repeat does no harm."""
        self._calls.call(
            "report_usage",
            TIMEOUT,
            version="1.2",
            report=serialization.dump(report),
        )

    def read_network(self, network_id: str, timeout: float = TIMEOUT) -> bool:
        """Copy a network from the inventory into SQL now; tell if it exists.

        Call this outside any transaction.
        """
        return bool(
            self._calls.call("read_network", timeout, network_id=network_id)
        )

    def read_server(self, server_id: str) -> None:
        """Copy the networks that a server has ports on into SQL now."""
        self._calls.call("read_server", TIMEOUT, server_id=server_id)

    def read_port(self, port_id: str) -> None:
        """Copy the network that a port is on into SQL now."""
        self._calls.call("read_port", TIMEOUT, version="1.1", port_id=port_id)

    def register_tunnel(
        self, host: str, endpoint: TunnelEndpoint | None
    ) -> bool:
        """Give a host's listener; None removes it.

        Return false if it was not stored, because the host has yet to report.
        """
        stored = self._calls.call(
            "register_tunnel",
            TIMEOUT,
            version="1.1",
            host=host,
            endpoint=serialization.dump(endpoint) if endpoint else None,
        )
        return bool(stored)

    def check_address(self, network_id: str, address: str) -> str:
        """Return why Neutron would not give a new port an address, or ""."""
        answer = self._calls.call(
            "check_address",
            TIMEOUT,
            version="1.1",
            network_id=network_id,
            address=address,
        )
        return str(answer)

    def read_guest(
        self, network_id: str, port_id: str | None, server_id: str | None
    ) -> GuestPort | None:
        """Ask Neutron about a port, or a server's, on a network."""
        answer = self._calls.call(
            "read_guest",
            TIMEOUT,
            network_id=network_id,
            port_id=port_id,
            server_id=server_id,
        )
        return serialization.load(GuestPort, answer) if answer else None
