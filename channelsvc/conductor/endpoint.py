"""The conductor's side of the calls in :mod:`channelsvc.rpc.conductor`."""

from collections.abc import Callable, Collection, Iterator
import contextlib
import dataclasses
import time

import oslo_messaging

from channelsvc import stuck_threads
from channelsvc.background import first_line
from channelsvc.conductor import plans, routes
from channelsvc.conductor.plan_cache import PlanCache
from channelsvc.conductor.report_throttle import ReportThrottle
from channelsvc.conductor.sync.inventory_sync import OUTAGES, retried
from channelsvc.conductor.sync.refresh import Refresher
from channelsvc.conductor.usage import UsageStore
from channelsvc.db import recipients
from channelsvc.db.engine import Database
from channelsvc.db.keys import KeysError
from channelsvc.db.observed import networks, reports
from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.source import InventoryError, Source
from channelsvc.model import text
from channelsvc.model.wire import plan
from channelsvc.model.wire.hint import Hint
from channelsvc.model.wire.report import Receipt, Report
from channelsvc.model.wire.tunnel import TunnelEndpoint
from channelsvc.model.wire.usage import UsageReport
from channelsvc.rpc import conductor as rpc
from channelsvc.rpc import serialization
from channelsvc.rpc.agent import AgentClient

#: Seconds that a call waits for the inventory; less than its caller waits.
_INVENTORY_WAIT = 4.0
#: The relay keeps an unknown caller waiting this long, so a plan waits no
#: longer.
_CALLER_WAIT = 2.0


@contextlib.contextmanager
def _call() -> Iterator[None]:
    """Watch a call. Send an outage as ``Unavailable``, with no traceback."""
    try:
        with stuck_threads.watched("Answering a call"):
            yield
    except OUTAGES as error:
        try:
            raise rpc.Unavailable(first_line(error)) from None
        except rpc.Unavailable:
            raise oslo_messaging.ExpectedException() from None


@dataclasses.dataclass(eq=False, repr=False)
class Endpoint:
    target = oslo_messaging.Target(version=rpc.VERSION)

    _database: Database
    _source: Source
    _refresher: Refresher
    _agents: AgentClient
    _clock: Callable[[], float] = time.time
    #: Called when a plan is refused because a secret cannot be decrypted.
    keys_failed: Callable[[], None] = lambda: None
    #: As [metering] retention_days.
    retention_days: int = 0
    #: Tells whether a fleet of so many hosts may send heartbeats.
    offer_heartbeats: Callable[[int], bool] = lambda _: False
    #: Counts the conductors that share the calls.
    conductors: Callable[[], int] = lambda: 1

    def __post_init__(self) -> None:
        self._plans = PlanCache()
        self._usage = UsageStore(
            self._database, self.retention_days, clock=self._clock
        )
        self._throttle = ReportThrottle(
            self._database,
            offer_heartbeats=self.offer_heartbeats,
            conductors=self.conductors,
        )

    @_call()
    def get_plan(self, context: object, request: str) -> str:
        question = serialization.load(plan.PlanRequest, request)
        refreshed = self._refresher.refresh(question.refresh, _CALLER_WAIT)
        try:
            answer = plans.build(
                self._database, question, refreshed, self._plans
            )
        except KeysError:
            self.keys_failed()
            raise
        return serialization.for_reader(question.format, answer)

    @_call()
    def report(self, context: object, report: str, sequence: int) -> str:
        parsed = serialization.load(Report, report)
        needs_full = retried(self._store)(parsed, sequence).send_full
        self._agents.notify(routes.renew_after(self._database, parsed))
        missed = recipients.missed(self._database, parsed)
        self._agents.notify(Hint(changes=missed), parsed.host)
        return serialization.dump(self._throttle.receipt(parsed, needs_full))

    @_call()
    def report_usage(self, context: object, report: str) -> None:
        self._usage.add(serialization.load(UsageReport, report))

    @_call()
    def read_network(self, context: object, network_id: str) -> bool:
        self._read([text.uuid(network_id)])
        with self._database.reading() as connection:
            return networks.summary(connection, network_id.lower()) is not None

    @_call()
    def read_server(self, context: object, server_id: str) -> None:
        self._read(self._source.networks_of(text.uuid(server_id)))

    @_call()
    def read_port(self, context: object, port_id: str) -> None:
        self._read(self._source.networks_of_port(text.uuid(port_id)))

    @_call()
    def register_tunnel(
        self, context: object, host: str, endpoint: str | None
    ) -> bool:
        parsed = None
        if endpoint is not None:
            parsed = serialization.load(TunnelEndpoint, endpoint)
        hint = routes.register(self._database, host, parsed)
        self._agents.notify(hint or Hint())
        return hint is not None

    @_call()
    def read_guest(
        self,
        context: object,
        network_id: str,
        port_id: str | None,
        server_id: str | None,
    ) -> str | None:
        if not isinstance(self._source, NeutronInventory):
            raise InventoryError("the inventory is not Neutron")
        port = self._source.guest_ports.read(network_id, port_id, server_id)
        return serialization.dump(port) if port else None

    @_call()
    def check_address(
        self, context: object, network_id: str, address: str
    ) -> str:
        if not isinstance(self._source, NeutronInventory):
            raise InventoryError("the inventory is not Neutron")
        return self._source.guest_ports.check_address(network_id, address)

    def _read(self, network_ids: Collection[str]) -> None:
        read = self._refresher.refresh(network_ids, _INVENTORY_WAIT, False)
        if len(read) < len(network_ids):
            raise InventoryError("the inventory cannot be read just now")

    def _store(self, report: Report, sequence: int) -> Receipt:
        with self._database.writing() as connection:
            return reports.store(connection, report, sequence, self._clock())
