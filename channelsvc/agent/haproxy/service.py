"""Updates HAProxy in a thread of its own, so a reload delays nothing else."""

from collections.abc import Callable, Collection
import logging
import threading
import time

from oslo_config import cfg

from channelsvc.agent.backends.addresses import ResolvedChannel
from channelsvc.agent.haproxy import master
from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.driver import HAProxy
from channelsvc.agent.spawn.processes import Process
from channelsvc.agent.spawn.supervisor import Supervisor
from channelsvc.agent.spawn.watchdog import Question, Target, Watchdog
from channelsvc.agent.status import SERVING, Outcome
from channelsvc.background import Task, TryAgain
from channelsvc.host import privileges

LOG = logging.getLogger(__name__)

_CHECK_INTERVAL = 5
# Seconds to wait for the first look-ups. An agent that starts with no saved
# answers must not take the backends from a running HAProxy's channels.
_FIRST_LOOK_UPS = 2

_LOADING = Outcome("waiting", "HAProxy is loading the channel")
_DOWN = Outcome("failed", "HAProxy is not running on a host", "haproxy_down")
_SILENT = _DOWN._replace(detail="HAProxy is not answering on a host")
_NOT_LOADED = _DOWN._replace(
    detail="HAProxy on a host did not load the channel's settings, so it is "
    "closed there"
)
_NOT_WRITTEN = Outcome(
    "failed",
    "a host cannot write the channel's settings to its disk, so it is closed "
    "there",
    "cannot_write",
)
_OLD_ADDRESSES = "a host cannot apply the new addresses of the backends"

_TARGET = Target(
    master.SOCKET,
    Question(b"show proc\n"),
    rb"haproxy\.cfg",
    master.worker_questions,
)


class HAProxyService:
    """Knows which version of each http channel HAProxy really serves.

    ``on_change`` gets the channels whose outcome may have changed.
    """

    def __init__(
        self, conf: cfg.ConfigOpts, on_change: Callable[[set[str]], None]
    ) -> None:
        self.haproxy = HAProxy(conf)
        self._conf = conf
        self._on_change = on_change
        self._lock = threading.Lock()
        self._wanted: dict[str, ResolvedChannel] = {}
        self._results: dict[str, tuple[ResolvedChannel, Outcome]] = {}
        # The last version of each that HAProxy was seen to serve.
        self._served: dict[str, ResolvedChannel] = {}
        self._closed: set[str] = set()
        self._fresh = self._outdated = False
        self._look_ups_until = 0.0
        self._process = Process(conf.state_path, "haproxy")
        self._supervisor = Supervisor(self._process, self._launch)
        self._task = Task("Configuring HAProxy", self._sync, _CHECK_INTERVAL)
        self._watchdog = Watchdog(
            self._process,
            _TARGET,
            conf.agent.hang_timeout,
            self._silence_changed,
        )

    def start(self) -> None:
        options = self._conf.agent
        user = options.spawn_user
        try:
            self.haproxy.prepare(
                privileges.account(user) if options.spawn else None
            )
        except OSError as error:
            LOG.error("Cannot prepare HAProxy's directory: %s", error)
        if options.spawn:
            self._supervisor.start()
        self._task.start()
        self._watchdog.start()

    def stop(self) -> None:
        self._watchdog.stop()
        self._supervisor.stop()
        self._task.stop(2)

    def want(
        self, channels: dict[str, ResolvedChannel | None], fresh: bool
    ) -> None:
        """Add, replace or (None) remove channels.

        HAProxy keeps its own last configuration, which is at least as new as
        a saved plan, so it is left alone until the plan is fresh.
        """
        with self._lock:
            outdated = fresh and not self._fresh
            if outdated:
                self._look_ups_until = time.monotonic() + _FIRST_LOOK_UPS
            self._fresh = fresh
            for channel_id, channel in channels.items():
                if channel and channel.plan.protocol == "http":
                    outdated |= channel != self._wanted.get(channel_id)
                    self._wanted[channel_id] = channel
                elif self._wanted.pop(channel_id, None):
                    self._results.pop(channel_id, None)
                    self._served.pop(channel_id, None)
                    self._closed.discard(channel_id)
                    outdated = True
            self._outdated |= outdated
        if outdated:
            self._task.trigger()

    def outcome(self, channel: ResolvedChannel) -> Outcome:
        if channel.plan.protocol != "http":
            return SERVING
        if self._watchdog.silent:
            return _SILENT
        applied, outcome = self._results.get(channel.plan.id, (None, _LOADING))
        return outcome if applied == channel else _LOADING

    def serves(self, channel: ResolvedChannel) -> bool:
        """Tell whether HAProxy has loaded any version of the channel."""
        if channel.plan.protocol != "http" or not self._fresh:
            return True
        _, outcome = self._results.get(channel.plan.id, (None, _LOADING))
        return outcome.state in ("serving", "partial")

    def is_loading(self, channel: ResolvedChannel) -> bool:
        """Tell whether HAProxy has yet to be given this very version."""
        if channel.plan.protocol != "http" or not self._fresh:
            return False
        return self._results.get(channel.plan.id, (None,))[0] != channel

    def must_close(self, channel: ResolvedChannel) -> bool:
        """Tell whether HAProxy may be left with a channel's old settings."""
        return channel.plan.id in self._closed

    def _silence_changed(self) -> None:
        with self._lock:
            channel_ids = set(self._wanted)
        self._on_change(channel_ids)

    def _launch(self) -> None:
        # A full disk may have kept the last agent from recording it.
        if pid := self._watchdog.listener():
            self._process.adopt(pid)
            return
        self._process.spawn(
            self.haproxy.command(), self._conf.agent.spawn_user
        )

    def _sync(self) -> None:
        with self._lock:
            if not self._fresh:
                return
            wanted = dict(self._wanted)
            outdated, self._outdated = self._outdated, False
        if time.monotonic() < self._look_ups_until and not all(
            channel.settled for channel in wanted.values()
        ):
            self._outdated = True
            self._task.trigger(0.1)
            return
        if not outdated and (not wanted or self.haproxy.running()):
            return
        channels = [HttpChannel(x.plan, x.addresses) for x in wanted.values()]
        try:
            faults = self.haproxy.apply(channels)
        except OSError as error:
            if not wanted:
                return  # A host with no http channel needs no HAProxy.
            self._outdated = True
            self._record_failure(wanted, channels, error)
            raise TryAgain(error) from None
        except Exception:
            self._outdated = True
            raise
        self._record(
            wanted, {key: Outcome("failed", faults[key]) for key in faults}
        )

    def _record_failure(
        self,
        wanted: dict[str, ResolvedChannel],
        channels: list[HttpChannel],
        error: OSError,
    ) -> None:
        """Keep what HAProxy has, and close what it may have wrong."""
        absent = isinstance(error, master.Unavailable)
        fault = _NOT_LOADED if absent else _NOT_WRITTEN
        unedited = Outcome("partial", _OLD_ADDRESSES, fault.cause)
        try:
            loaded = self.haproxy.loaded(channels)
        except master.Unavailable:
            loaded, fault, unedited = set(), _DOWN, _DOWN
        faults, closed = {}, set()
        for key in wanted.keys() - loaded:
            served = self._served.get(key)
            last, outcome = self._results.get(key, (None, _LOADING))
            if served and served.plan == wanted[key].plan:
                faults[key] = unedited
            elif last == wanted[key] and not (served or outcome.cause):
                faults[key] = outcome  # Its own fault had it left out.
            else:
                faults[key] = fault
                closed.add(key)
        self._record(wanted, faults, closed)

    def _record(
        self,
        applied: dict[str, ResolvedChannel],
        faults: dict[str, Outcome],
        closed: Collection[str] | None = None,
    ) -> None:
        """Note the outcomes. ``closed`` is given if the change failed."""
        with self._lock:
            closing = self._wanted.keys() & (closed or ())
            changed, self._closed = closing ^ self._closed, closing
            for channel_id in applied.keys() & self._wanted.keys():
                if channel_id not in faults:
                    self._served[channel_id] = applied[channel_id]
                elif closed is None or channel_id in closed:
                    self._served.pop(channel_id, None)
                result = applied[channel_id], faults.get(channel_id, SERVING)
                if result != self._results.get(channel_id):
                    self._results[channel_id] = result
                    changed.add(channel_id)
        if changed:
            self._on_change(changed)
