"""The conductor: its parts, put together and run."""

from collections.abc import Callable
import contextlib
import logging
import threading
import time
from typing import Protocol

from oslo_config import cfg
import oslo_messaging

from channelsvc.audit import Audit
from channelsvc.conductor import lease
from channelsvc.conductor.endpoint import Endpoint
from channelsvc.conductor.loop import OUTAGES, Loop, first_line
from channelsvc.conductor.ports.port_reconciler import PortReconciler
from channelsvc.conductor.ports.port_scheduler import PortScheduler
from channelsvc.conductor.rpc_server import RpcServer
from channelsvc.conductor.sync.file_poller import FilePoller
from channelsvc.conductor.sync.inventory_sync import InventorySync, retried
from channelsvc.conductor.sync.neutron_poller import NeutronPoller
from channelsvc.conductor.sync.refresh import Refresher
from channelsvc.conductor.unreadable_scan import UnreadableScan
from channelsvc.db.engine import Database
from channelsvc.inventory import notifications
from channelsvc.inventory.neutron import NeutronInventory
from channelsvc.inventory.neutron_api import NeutronApi
from channelsvc.inventory.nova import Servers
from channelsvc.inventory.own_ports import OwnPorts
from channelsvc.inventory.static import StaticInventory
from channelsvc.rpc import conductor as rpc
from channelsvc.rpc import transport as bus
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)

#: Seconds that starting and stopping wait for a broker that may be down.
_BROKER_WAIT = 5.0
_LISTENING_CHECK = 0.01
_NOTIFICATION_RETRY = 1.0
_SWEEP_INTERVAL = 600.0


class _Duty(Protocol):
    """Work that only the leading conductor does."""

    interval: float

    def step(self) -> bool: ...

    def reset(self) -> None: ...


class Conductor:
    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        """:raises ValueError: if the inventory's options or file are wrong."""
        options = conf.inventory
        source, ports = _inventory(conf)
        self._database = database = Database(conf)
        hints = AgentClient(transport)
        self._audit = Audit(conf, "conductor")
        sync = InventorySync(source, database, hints, self._audit)
        self._refresher = Refresher(lambda ids: sync.copy(ids).answered())
        endpoint = Endpoint(database, source, self._refresher)
        self._server = RpcServer(
            lambda: bus.server(
                transport, rpc.TOPIC, conf.host, endpoint, rpc.rank
            )
        )
        self._was_listening = True
        self._notifications: notifications.Listener | None = None

        self._follower: FilePoller | NeutronPoller
        if isinstance(source, StaticInventory):
            self._follower = FilePoller(source, database, sync)
        else:
            self._follower = NeutronPoller(
                source,
                database,
                sync,
                options.poll_interval,
                options.idle_poll_interval,
            )
            if options.notification_topic:
                self._notifications = notifications.listener(conf, self._heard)

        reconciler = PortReconciler(ports, database, sync) if ports else None
        scheduler = PortScheduler(
            reconciler, database, hints, options.poll_interval
        )
        self._lease = lease.Lease(database, conf.host, conf.state_path)
        self._loops = [
            Loop("renew the lease", self._renew_lease, lease.RENEW_INTERVAL),
            self._when_leading("follow the inventory", self._follower),
            self._when_leading("place ports", scheduler),
            self._when_leading(
                "check stored objects",
                UnreadableScan(database, sync, hints, self._audit),
            ),
            Loop(
                "forget unbound servers",
                sync.forget_unbound_servers,
                _SWEEP_INTERVAL,
            ),
        ]
        if self._notifications:
            self._loops.append(
                Loop(
                    "take Neutron's notifications",
                    self._notifications.listen,
                    _NOTIFICATION_RETRY,
                )
            )

    def listening(self) -> bool:
        """Tell whether calls from agents and the API reach this conductor."""
        return self._server.listening

    def start(self) -> None:
        """Return once a static inventory is in SQL.

        Neutron, the broker and (with Neutron) the database may be down: the
        conductor starts anyway, and takes up its work when they return.
        """
        if isinstance(self._follower, FilePoller):
            try:
                retried(self._lease.renew)()
                self._follower.step()
            except OUTAGES as error:
                raise OSError(
                    f"cannot write to the database: {first_line(error)}"
                ) from None
        self._refresher.start()
        self._server.start()
        deadline = time.monotonic() + _BROKER_WAIT
        while not self.listening() and time.monotonic() < deadline:
            time.sleep(_LISTENING_CHECK)
        self._was_listening = self.listening()
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        if self._notifications:
            self._notifications.stop()
        for loop in reversed(self._loops):
            loop.stop()
        with contextlib.suppress(*OUTAGES):
            self._lease.release()
        _briefly([self._server.stop])
        self._refresher.stop()
        self._audit.close()
        self._database.close()

    def _renew_lease(self) -> None:
        """Lead only while calls arrive.

        Without the broker, a leader could tell no agent what it finds. One
        missed renewal is forgiven, since a new leader reads every network.
        """
        listening = self.listening()
        if listening:
            retried(self._lease.renew)()
        elif not self._was_listening and self._lease.held():
            LOG.warning("This conductor stands by until it hears the broker")
            self._lease.resign()
        self._was_listening = listening

    def _heard(self, network_ids: set[str]) -> None:
        self._refresher.refresh(network_ids, timeout=0)

    def _when_leading(self, job: str, duty: _Duty) -> Loop:
        def step() -> bool:
            if self._lease.held():
                return duty.step()
            duty.reset()
            return False

        return Loop(job, step, duty.interval)


def _inventory(
    conf: cfg.ConfigOpts,
) -> tuple[StaticInventory | NeutronInventory, OwnPorts | None]:
    options = conf.inventory
    if options.driver == "static":
        if not options.file:
            raise ValueError(
                "[inventory] file is not set, and the static driver needs it"
            )
        return StaticInventory(options.file), None
    api = NeutronApi(conf)
    servers = Servers.configured(conf)
    if servers is None:
        LOG.warning("[nova] is not set, so no instance id is asserted")
    source = NeutronInventory(api, servers, options.trusted_projects)
    return source, OwnPorts(api)


def _briefly(jobs: list[Callable[[], None]]) -> None:
    """Run jobs that block while the broker is down, and wait only a little."""
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(_BROKER_WAIT)
        if thread.is_alive():
            LOG.warning("The broker is not answering; going on without it")
