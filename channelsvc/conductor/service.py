"""The conductor service: creates its parts, and runs them."""

from collections.abc import Callable, Iterator
import contextlib
import functools
import logging
import time
from typing import Any

from oslo_config import cfg
import oslo_messaging

from channelsvc import stuck_threads
from channelsvc.audit import Audit
from channelsvc.background import Task, first_line
from channelsvc.conductor import lease
from channelsvc.conductor.deleted_servers import DeletedServers
from channelsvc.conductor.endpoint import Endpoint
from channelsvc.conductor.heartbeats import Heartbeats
from channelsvc.conductor.membership import Membership
from channelsvc.conductor.ports.port_reconciler import PortReconciler
from channelsvc.conductor.ports.port_scheduler import PortScheduler
from channelsvc.conductor.server_rules import ServerRules
from channelsvc.conductor.sync.file_poller import FilePoller
from channelsvc.conductor.sync.inventory_sync import (
    OUTAGES,
    InventorySync,
    retried,
)
from channelsvc.conductor.sync.neutron_poller import NeutronPoller
from channelsvc.conductor.sync.notification_probe import NotificationProbe
from channelsvc.conductor.sync.refresh import Refresher
from channelsvc.conductor.unreadable_scan import UnreadableScan
from channelsvc.conductor.usage import UsageNotifier, UsageStore
from channelsvc.db import recipients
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
from channelsvc.rpc.retrying_server import RetryingServer

LOG = logging.getLogger(__name__)

#: Seconds to wait, when starting or stopping, for a server that may be down.
_WAIT = 5.0
_LISTENING_CHECK = 0.01
_SWEEP_INTERVAL = 600.0
#: Least seconds between checks of stored objects, however many hosts ask.
_SCAN_SPACING = 1.0

#: Work that only the leading conductor does.
_LeaderJob = (
    FilePoller
    | NotificationProbe
    | PortScheduler
    | UnreadableScan
    | DeletedServers
    | ServerRules
    | UsageNotifier
    | UsageStore
)


class Conductor:
    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        """:raises ValueError: if the inventory's options or file are wrong."""
        options = conf.inventory
        source, ports = _inventory(conf)
        self._database = database = Database(conf)
        hints = AgentClient(
            transport, functools.partial(recipients.route, database)
        )
        self._audit = Audit(conf, "conductor")
        sync = InventorySync(source, database, hints, self._audit)
        self._refresher = Refresher(lambda ids: sync.copy(ids).answered())
        scan = self._when_leading(
            "Checking stored objects",
            UnreadableScan(database, sync, hints, self._audit),
        )
        scan.spacing = _SCAN_SPACING
        self._heartbeats = Heartbeats(database, transport, conf.host)
        endpoint = Endpoint(
            database,
            source,
            self._refresher,
            hints,
            keys_failed=scan.trigger,
            retention_days=conf.metering.retention_days,
            offer_heartbeats=self._heartbeats.offer,
            conductors=lambda: len(self._membership.share().members),
        )
        self._server = RetryingServer(
            "Listening for calls",
            lambda: bus.server(
                transport, rpc.TOPIC, conf.host, endpoint, rpc.rank
            ),
        )
        self._was_listening = True

        self._lease = lease.Lease(database, conf.host, conf.state_path)
        self._membership = Membership(database, self._lease)
        self._poller: FilePoller | NeutronPoller
        self._probe: NotificationProbe | None = None
        following = "Following the inventory"
        if isinstance(source, StaticInventory):
            self._poller = FilePoller(source, database, sync)
            poll = self._when_leading(following, self._poller)
        else:
            if options.rely_on_notifications:
                self._probe = NotificationProbe(source, database)
            self._poller = NeutronPoller(
                source,
                database,
                sync,
                options.poll_interval,
                options.idle_poll_interval,
                audit_rate=options.audit_rate,
                changed_since_margin=options.changed_since_margin,
                share=self._membership.share,
                unbroken_flow=self._probe.unbroken_flow
                if self._probe
                else lambda: None,
            )
            poll = _task(following, self._poller.step, self._poller.interval)

        reconciler = PortReconciler(ports, database, sync) if ports else None
        scheduler = PortScheduler(
            reconciler, database, hints, options.poll_interval
        )
        servers = DeletedServers(
            source, database, hints, self._audit, options.poll_interval
        )
        rules = ServerRules(
            source,
            database,
            sync,
            hints,
            self._audit,
            options.trusted_projects,
            options.poll_interval,
        )
        sweep = sync.forget_unbound_servers
        self._tasks = [
            _task("Renewing the lease", self._renew, lease.RENEW_INTERVAL),
            poll,
            self._when_leading("Placing ports", scheduler),
            scan,
            self._when_leading("Binding servers by rule", rules),
            self._when_leading("Unbinding deleted servers", servers),
            _task("Forgetting unbound servers", sweep, _SWEEP_INTERVAL),
            _task("Forgetting marks", sync.forget_marks, _SWEEP_INTERVAL),
            *self._usage_tasks(conf.metering),
        ]
        if options.driver == "neutron" and options.notification_topic:
            self._tasks.append(
                notifications.NotificationListener(
                    conf, self._notified, self._probe
                )
            )
        if self._probe:
            self._tasks.append(
                self._when_leading("Probing notifications", self._probe)
            )

    def listening(self) -> bool:
        """Tell whether calls from agents and the API reach this conductor."""
        return self._server.listening

    def start(self) -> None:
        """Return once a static inventory is in SQL.

        Neutron, the broker and (with Neutron) the database may be down: the
        conductor starts anyway, and takes up its work when they return.
        """
        if isinstance(self._poller, FilePoller):
            try:
                retried(self._lease.renew)()
                self._poller.step()
            except OUTAGES as error:
                raise OSError(
                    f"cannot write to the database: {first_line(error)}"
                ) from None
        self._refresher.start()
        self._heartbeats.start()
        self._server.task.start()
        deadline = time.monotonic() + _WAIT
        while not self.listening() and time.monotonic() < deadline:
            time.sleep(_LISTENING_CHECK)
        self._was_listening = self.listening()
        for task in self._tasks:
            task.start()

    def stop(self) -> None:
        for task in reversed(self._tasks):
            task.stop(_WAIT)
        with contextlib.suppress(*OUTAGES):
            self._lease.release()
            self._membership.leave()
        self._server.stop()
        self._heartbeats.stop(_WAIT)
        self._refresher.stop()
        self._audit.flush()
        self._database.close()

    def _renew(self) -> None:
        """Lead, and follow a share of the networks, only while calls arrive.

        Without the broker, a leader could tell no agent what it finds. It
        resigns only at the second failed check in a row, since a new leader
        has to read every network.
        """
        listening = self.listening()
        if listening:
            retried(self._lease.renew)()
            if isinstance(self._poller, NeutronPoller):
                failing = self._poller.failing_for() > lease.DURATION
                state = "failing" if failing else self._poller.method
                retried(self._membership.renew)(state)
        elif not self._was_listening:
            if self._lease.held():
                LOG.warning(
                    "This conductor stands by until it reaches the broker"
                )
                self._lease.resign()
            self._membership.leave()
        self._was_listening = listening

    def _usage_tasks(self, options: Any) -> Iterator[Task]:
        database, notifying = self._database, self._audit.enabled
        store = UsageStore(database, options.retention_days, notifying)
        yield self._when_leading("Deleting old usage", store)
        if notifying:
            job = UsageNotifier(
                database, self._audit, options.notification_interval
            )
            # It waits for as long as the broker is down, or nobody listens.
            yield self._when_leading("Notifying of usage", job, vital=False)

    def _notified(self, network_ids: set[str]) -> None:
        if self._probe and isinstance(self._poller, NeutronPoller):
            self._poller.notified(network_ids)
        self._refresher.refresh(network_ids, timeout=0)

    def _when_leading(
        self, name: str, job: _LeaderJob, vital: bool = True
    ) -> Task:
        def step() -> bool:
            if self._lease.held():
                return job.step()
            job.reset()
            return False

        return _task(name, step, job.interval, vital)


def _task(
    name: str,
    work: Callable[[], bool | None],
    period: float,
    vital: bool = True,
) -> Task:
    watched = stuck_threads.watched(name, vital=vital)(work)
    return Task(name, watched, period, expected=OUTAGES)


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
    if options.rely_on_notifications and not options.notification_topic:
        raise ValueError(
            "[inventory] rely_on_notifications needs notification_topic"
        )
    api = NeutronApi(conf)
    servers = Servers.configured(conf)
    if servers is None:
        LOG.warning("[nova] is not set, so no instance id is asserted")
    source = NeutronInventory(api, servers, options.trusted_projects)
    return source, OwnPorts(api)
