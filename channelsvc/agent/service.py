"""The agent service: creates its parts, and wires them together."""

from collections.abc import Iterable
import contextlib
import logging
import time

from oslo_config import cfg
import oslo_messaging

from channelsvc.agent import state_dir
from channelsvc.agent.backends.resolver import Resolver
from channelsvc.agent.gateway.metadata import MetadataPorts
from channelsvc.agent.gateway.service import Gateway
from channelsvc.agent.guest_rpc.service import GuestRpcService
from channelsvc.agent.haproxy.abandoned import AbandonedRequests
from channelsvc.agent.haproxy.master import Master
from channelsvc.agent.haproxy.service import HAProxyService
from channelsvc.agent.haproxy.time_wait import TimeWaitSweeper
from channelsvc.agent.monitoring.connections import ConnectionLister
from channelsvc.agent.monitoring.metrics import Exporter
from channelsvc.agent.monitoring.operation_sampler import OperationSampler
from channelsvc.agent.monitoring.prober import Prober
from channelsvc.agent.reconcile.reconciler import Components, Reconciler
from channelsvc.agent.reconcile.relay_connection import RelayConnection
from channelsvc.agent.reconcile.tunnel_listener import TunnelListener
from channelsvc.agent.sites.watcher import NamespaceWatcher
from channelsvc.agent.sync.fetcher import Fetcher
from channelsvc.agent.sync.plan_file import PlanFile
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.agent.sync.reporter import Reporter
from channelsvc.agent.sync.usage_sender import UsageSender
from channelsvc.background import Task, TryAgain
from channelsvc.host import privileges
from channelsvc.model.observed import gateway_pool, metadata_port
from channelsvc.model.observed.network import gateway_anchor
from channelsvc.model.wire.report import KEPT_PREFIX, SUMMARY_ANCHOR
from channelsvc.rpc import agent as hints
from channelsvc.rpc.conductor import ConductorClient
from channelsvc.rpc.retrying_server import RetryingServer

LOG = logging.getLogger(__name__)

# Seconds between writes of the saved plan.
_SAVE_SPACING = 0.25


class Agent:
    """One host's agent. Stopping it leaves the data plane serving."""

    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        self._conf = conf
        self._running = contextlib.ExitStack()
        conductor = ConductorClient(transport)
        self._store = store = PlanStore(self._plan_changed)
        self._watcher = NamespaceWatcher(self._namespace_changed)
        self._resolver = Resolver(
            conf.agent.resolve_interval, self._answers_changed
        )
        self._plan_file = PlanFile(conf.state_path, store, self._resolver)
        self._saver = Task(
            "Saving the plan", self._plan_file.save, spacing=_SAVE_SPACING
        )
        self._fetcher = Fetcher(
            conf,
            conductor,
            store,
            lambda: (
                self._anchors()
                | self._guests.extra_anchors()
                | self._metadata.anchors()
            ),
            lambda requests: self._reconciler.mark(refreshed=requests),
        )
        self._tunnels = TunnelListener(conf, conductor, self._networks_changed)
        self._reporter = Reporter(
            conf,
            conductor,
            lambda: self._reported_anchors() | {SUMMARY_ANCHOR},
            self._fetcher.resync,
            working=self.working,
            on_full_report=self._tunnels.task.trigger,
            check=self._fetcher.check,
        )
        self._usage = UsageSender(
            conf, conductor, lambda: self._reporter.interval
        )
        self._http = HAProxyService(
            conf, lambda ids: self._reconciler.mark(channels=ids)
        )
        self._abandoned = AbandonedRequests(
            self._http.haproxy.directory,
            self._http.haproxy.excuse,
            lambda reply: self._relay.answer_departures(reply),
        )
        self._time_wait = TimeWaitSweeper(self._http.haproxy.channels)
        self._relay = RelayConnection(
            conf,
            self._relay_changed,
            self._fetcher.request_refresh,
            self._abandoned.add,
        )
        self._gateway = Gateway(
            conf, self._watcher.namespace, self._networks_changed
        )
        self._metadata = MetadataPorts(
            conf, self._watcher.namespace, self._networks_changed
        )
        self._guests = GuestRpcService(
            conf, store, self._servers_changed, self._networks_changed
        )
        self._reconciler = Reconciler(
            Components(
                store,
                self._watcher,
                self._resolver,
                self._relay,
                self._http,
                self._gateway,
                self._reporter,
                self._guests.statuses,
                self._tunnels,
                self._metadata,
                conf.agent.catalogue,
            )
        )
        self._prober = Prober(
            lambda: self._reconciler.channels,
            store.bound_to,
            self._relay.counters,
            self._http.haproxy.statistics,
            bridge_state=lambda: self._guests.state,
        )
        self._operations = OperationSampler(
            self._reporter,
            lambda: self._reconciler.channels,
            self._relay.counters,
            self._http.haproxy.statistics,
            self._prober.limits,
            lambda: self._guests.statuses.presence,
        )
        connections = ConnectionLister(
            lambda: self._reconciler.channels,
            store,
            self._relay.connections,
            Master(self._http.haproxy.directory),
            lambda: self._guests.state,
        )
        self._exporter = Exporter(
            conf,
            # Metrics are by channel, so no binding need be listed.
            lambda: self._relay.counters(since=time.monotonic()),
            self._http.haproxy.statistics,
            lambda: self._guests.state,
            self._operations.counts,
            connections.draining,
            self._metadata.counts,
            store.holder_counts,
            usage=self._usage,
            postponed_calls=lambda: conductor.postponed,
        )
        self._hint_server = RetryingServer(
            "Subscribing to hints",
            lambda: hints.hint_server(
                transport,
                conf.host,
                self._fetcher.on_hint,
                self._prober.probe,
                connections.answer,
            ),
            self._fetcher.resync,
        )

    def start(self) -> None:
        """Start serving, without waiting for the broker or a conductor."""
        if self._conf.agent.spawn:
            privileges.account(self._conf.agent.spawn_user)  # It must exist.
        with contextlib.ExitStack() as stack:
            stack.enter_context(state_dir.lock(self._conf.state_path))
            stack.callback(self._save_on_stop)
            for part in (self._relay, self._http, self._watcher):
                stack.callback(part.stop)
                part.start()
            if self._plan_file.load():
                LOG.info("Serving the saved plan until a conductor answers")
            stack.callback(self._guests.stop)
            self._guests.start()
            stack.callback(self._exporter.stop)
            # Channels matter more than metrics, so a failure is retried.
            exporting = Task("Serving metrics", self._exporter.start)
            exporting.run_if_due()
            stack.callback(self._fetcher.stop, 0.5)
            stack.callback(self._hint_server.stop)
            for task in (
                exporting,
                self._saver,
                self._gateway.task,
                self._metadata.task,
                self._reconciler.task,
            ):
                stack.callback(task.stop)
                task.start()
            # These may be deep in a call to something that is down.
            for task in (
                self._hint_server.task,
                self._resolver.task,
                self._fetcher.task,
                self._fetcher.refresh_task,
                self._reporter.task,
                self._reporter.heartbeat.task,
                self._tunnels.task,
                self._usage.task,
                self._operations.task,
                self._abandoned.task,
                self._time_wait.task,
            ):
                stack.callback(task.stop, 0.5)
                task.start()
            self._running = stack.pop_all()

    def stop(self) -> None:
        self._running.close()

    def working(self) -> bool:
        """Tell whether it still applies changes, and does not hang."""
        return not self._reconciler.is_hung()

    def wait_reported(self, timeout: float | None) -> bool:
        """Wait until a conductor has this host's first report."""
        return self._reporter.reported.wait(timeout)

    def _networks_changed(self, networks: Iterable[str] = ()) -> None:
        self._reconciler.mark(networks)

    def _anchors(self) -> set[str]:
        return self._watcher.anchors() | self._guests.anchors()

    def _reported_anchors(self) -> set[str]:
        anchors = self._anchors()
        hinted = anchors | self._guests.extra_anchors()
        hinted |= self._metadata.anchors() | {gateway_anchor(self._conf.host)}
        anchors |= {
            KEPT_PREFIX + x for x in self._store.networks_beyond(hinted)
        }
        anchors |= self._metadata.reported_anchors()
        anchors |= self._guests.reported_anchors()
        down = self._relay.client is None or self._relay.silent
        if down and self._conf.agent.gateway:
            anchors.add(gateway_pool.RELAY_DOWN_ANCHOR)
        return anchors

    def _relay_changed(self) -> None:
        self._reconciler.mark()
        self._reporter.task.trigger()

    def _plan_changed(
        self, networks: set[str], channels: set[str], anchors: set[str]
    ) -> None:
        # Those anchors are no sites, and each would mark many networks.
        sites = (
            x for x in anchors if not x.startswith(metadata_port.HOST_PREFIX)
        )
        self._reconciler.mark(networks, channels, sites)
        self._guests.mark(networks, channels)
        self._reporter.task.trigger()  # It names the plans that have no site.
        self._saver.trigger()

    def _answers_changed(self, channels: set[str]) -> None:
        self._reconciler.mark(channels=channels)
        self._saver.trigger()

    def _namespace_changed(
        self, name: str, before: set[str], now: set[str]
    ) -> None:
        self._gateway.namespace_changed(name)
        self._metadata.namespace_changed(name)
        self._reconciler.mark(anchors=before | now)
        if now != before:
            self._fetcher.fetch_anchors(now - before)
            self._reporter.task.trigger()

    def _servers_changed(self, anchors: set[str]) -> None:
        self._fetcher.fetch_anchors(anchors)
        self._reporter.task.trigger()

    def _save_on_stop(self) -> None:
        try:
            self._plan_file.save()
        except (OSError, TryAgain) as error:
            LOG.warning("The plan was not saved: %s", error)
