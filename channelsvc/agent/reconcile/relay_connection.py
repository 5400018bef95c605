"""Keeps a connection to the relay, across its restarts and upgrades."""

from collections.abc import Callable
import contextlib
import dataclasses
import logging

from oslo_config import cfg

from channelsvc.agent.spawn import config_file, processes
from channelsvc.agent.spawn.supervisor import Supervisor
from channelsvc.agent.spawn.watchdog import Question, Target, Watchdog
from channelsvc.background import Task
from channelsvc.host import framing
from channelsvc.relay.api import messages, usage_pages
from channelsvc.relay.api.client import RelayClient, RelayGone
from channelsvc.relay.api.connections import Connections, GetConnections

LOG = logging.getLogger(__name__)

_GROUPS = ["relay"]
_TIMEOUT = 30
# Seconds between attempts: short while a relay is likely to be starting.
_PAUSES = (0.02,) * 150 + (0.25,)
_TARGET = Target(
    messages.CONTROL_SOCKET,
    Question(framing.encode(messages.RelayUpdate())),
    processes.RELAY_COMMAND,
)


@dataclasses.dataclass(eq=False, repr=False)
class RelayConnection:
    """Connects and reconnects, and passes on the relay's events.

    ``on_change`` is called when ``client`` or ``silent`` has changed.
    """

    _conf: cfg.ConfigOpts
    _on_change: Callable[[], None]
    _on_refresh_request: Callable[[messages.RefreshRequest], None]
    _on_departure: Callable[[messages.Abandoned | messages.HalfClosed], None]

    def __post_init__(self) -> None:
        #: None until a relay answers, and once none has for some seconds.
        self.client: RelayClient | None = None
        self._process = processes.Process(
            self._conf.state_path, messages.DIRECTORY
        )
        self._supervisor = Supervisor(self._process, self._launch)
        self._failures = 0
        self._task = Task("Following the relay", self._connect)
        self._watchdog = Watchdog(
            self._process,
            _TARGET,
            self._conf.agent.hang_timeout,
            self._silence_changed,
        )

    @property
    def silent(self) -> bool:
        """The relay is there, and has long not answered."""
        return self._watchdog.silent

    def counters(
        self, since: float | None = None, reduce: usage_pages.Reducer = dict
    ) -> messages.Counters:
        if (client := self.client) is None:
            raise RelayGone("the relay is not running")
        return client.counters(since, reduce)

    def connections(self, request: GetConnections) -> Connections:
        if (client := self.client) is None:
            raise RelayGone("the relay is not running")
        return client.connections(request)

    def answer_departures(self, reply: messages.DepartureReply) -> None:
        if client := self.client:
            with contextlib.suppress(RelayGone):
                client.answer_departures(reply)

    def start(self) -> None:
        if self._conf.agent.spawn:
            if self._process.pid and config_file.outdated(
                self._conf, "relay", _GROUPS
            ):
                # It takes over every connection, or fails and leaves the
                # old one serving, for the supervisor to adopt again.
                LOG.info("Replacing the relay: its settings or release differ")
                try:
                    self._spawn()
                except OSError as error:
                    LOG.error("Cannot replace the relay: %s", error)
            self._supervisor.start()
        self._task.start()
        self._watchdog.start()

    def stop(self) -> None:
        self._watchdog.stop()
        self._supervisor.stop()
        self._task.stop(5, self._disconnect)

    def _disconnect(self) -> None:
        if client := self.client:
            client.close()

    def _silence_changed(self) -> None:
        if self.silent:
            # This ends any call that the reconciler is waiting in.
            client, self.client = self.client, None
            if client:
                client.close()
        self._on_change()

    def _launch(self) -> None:
        if not processes.adopt_relay(self._conf.state_path):
            self._spawn()

    def _spawn(self) -> None:
        path = config_file.write(self._conf, "relay", _GROUPS)
        self._process.spawn(
            processes.python(
                "channelsvc.cmd.relay",
                f"--config-file={path}",
                f"--user={self._conf.agent.spawn_user}",
            )
        )

    def _connect(self) -> None:
        try:
            client = RelayClient(self._conf.state_path, _TIMEOUT)
        except RelayGone as error:
            if self._failures == len(_PAUSES):
                # Not sooner: reporting every binding as down would slow the
                # return of a relay that has only crashed.
                self._use(None)
                LOG.warning("Waiting for the relay: %s", error)
            self._task.trigger(_PAUSES[min(self._failures, len(_PAUSES) - 1)])
            self._failures += 1
        else:
            self._failures = 0
            self._follow(client)
            self._task.trigger()

    def _follow(self, client: RelayClient) -> None:
        LOG.info("Connected to the relay")
        self._use(client)
        try:
            while not self._task.stopping:
                match client.wait(5):
                    case messages.RefreshRequest() as request:
                        self._on_refresh_request(request)
                    case messages.Abandoned() | messages.HalfClosed() as event:
                        self._on_departure(event)
        except RelayGone as error:
            if not self._task.stopping:
                LOG.info("Reconnecting: %s", error)
        finally:
            client.close()

    def _use(self, client: RelayClient | None) -> None:
        if client is not self.client:
            self.client = client
            self._on_change()
