"""Writes HAProxy's configuration, checks it, and reloads HAProxy."""

import collections
from collections.abc import Sequence
import contextlib
import logging
import math
import os
import pathlib
import re
import signal
import subprocess
import tempfile
import threading
import time

from oslo_config import cfg

from channelsvc.agent import commands, state_dir
from channelsvc.agent.haproxy import master
from channelsvc.agent.haproxy.channel import HttpChannel, Unservable
from channelsvc.agent.haproxy.master import Processes, Unavailable
from channelsvc.agent.haproxy.render import config
from channelsvc.agent.haproxy.statistics import Statistics, StatisticsReader
from channelsvc.relay.api import messages

LOG = logging.getLogger(__name__)

PID_FILE = "haproxy.pid"
_PRUNED = (".pem", ".lua", ".map", ".new", ".draft")

# How long HAProxy may stay silent, and how long a reload may take in all.
_SILENCE_SECONDS = 10
_RELOAD_SECONDS = 60
_RETRY_SECONDS = 5


class HAProxy:
    """The host's HAProxy, whoever started it. Threads may share this."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        #: HAProxy's working directory. All of its paths are relative, since
        #: this one may be too long for a socket or closed to its user.
        self.directory = os.path.abspath(
            os.path.join(conf.state_path, "haproxy")
        )
        self._options = conf.haproxy
        names = config.Settings._fields
        self._settings = config.Settings(*(conf.haproxy[x] for x in names))
        self._master = master.Master(self.directory)
        self._statistics = StatisticsReader(self._master)
        self.excuse = self._statistics.excuse
        self._lock = threading.Lock()
        self._channels: dict[str, HttpChannel] = {}
        self._written: str | None = None
        # The main file, as it last was when a worker had it.
        self._loaded_text = ""
        # Whether HAProxy's own check passed each section.
        self._loads: dict[config.Section, bool] = {}

    def prepare(self, owner: tuple[int, int] | None = None) -> None:
        """Make what HAProxy needs to start, and keep what is there.

        :param owner: the uid and gid that it will be spawned with.
        """
        os.makedirs(self.directory, 0o700, exist_ok=True)
        if owner:
            os.chown(self.directory, *owner)
            os.chmod(self.directory, 0o700)
        path = os.path.join(self.directory, config.CONFIG_FILE)
        if not os.path.exists(path) or not os.path.getsize(path):
            empty = config.render([], self._settings)
            _write(self.directory, config.state("", []) | empty.files)

    def command(self) -> list[str]:
        """Return the command that runs it, in ``directory``."""
        return [
            self._executable(),
            *("-W", "-f", config.CONFIG_FILE, "-p", PID_FILE),
            *("-S", f"unix@{master.SOCKET},mode,600"),
        ]

    def running(self) -> bool:
        """Return whether it answers. It may not, briefly, in a reload."""
        try:
            with self._lock:
                return self._master.processes().worker is not None
        except Unavailable:
            return False

    def apply(self, channels: Sequence[HttpChannel]) -> dict[str, str]:
        """Serve exactly these channels, and return when that is so.

        :returns: the fault of each channel that had to be left out.
        :raises Unavailable: if HAProxy does not take them. They are on disk,
            so it serves them when it next starts.
        """
        with self._lock:
            sections, faults = self._sections(channels)
            wanted = config.render(sections, self._settings)
            serving = self._serves(wanted)
            if not serving or wanted.digest != self._written:
                state = self._save_state(channels)
                self._written = None
                _write(self.directory, state | wanted.files)
                if not serving:
                    self._end_surplus_workers(self._reload(wanted))
                _prune(self.directory, wanted.files)
                self._written = wanted.digest
            self._loaded_text = wanted.files[config.CONFIG_FILE]
            self._channels = {
                channel.plan.id: channel
                for channel in channels
                if channel.plan.id not in faults
            }
            return faults

    def loaded(self, channels: Sequence[HttpChannel]) -> set[str]:
        """Return the channels that it serves as given. This writes nothing.

        :raises Unavailable: if HAProxy does not answer.
        """
        with self._lock:
            worker = self._master.processes().worker
            digest = worker and self._master.info(worker).get("description")
            if not digest:
                raise Unavailable("HAProxy's worker does not answer")
            text = self._text_with(digest)
            found = {}
            for channel in channels:
                with contextlib.suppress(Unservable):
                    section = config.section(channel, self._settings)
                    if f"\n{section.text}\n" in text:
                        found[channel.plan.id] = channel
            self._channels |= found
            return set(found)

    def _text_with(self, digest: str) -> str:
        """Return the configuration that has a digest, if it is known."""
        text = self._loaded_text
        if digest not in text:
            path = os.path.join(self.directory, config.CONFIG_FILE)
            with (
                contextlib.suppress(OSError),
                open(path, "rb", opener=state_dir.private) as file,
            ):
                text = file.read().decode(errors="replace")
        return f"{text}\n" if digest in text else ""

    def channels(self) -> list[HttpChannel]:
        """Return those that it last took, without waiting for a reload."""
        return list(self._channels.values())

    def statistics(self) -> Statistics:
        """Return the counters and backend health of the channels served.

        :raises Unavailable: if HAProxy does not answer.
        """
        with self._lock:
            return self._statistics.collect(
                self._master.processes(), self._channels
            )

    def _save_state(self, channels: Sequence[HttpChannel]) -> dict[str, str]:
        """Read counters and server states, which a reload would lose."""
        dump = ""
        with contextlib.suppress(Unavailable):
            processes = self._master.processes()
            self._statistics.collect(processes, self._channels)
            # After a change that failed, what the worker serves is unknown.
            if processes.worker and self._written:
                dump = self._master.ask(processes.worker, "show servers state")
        same = [x for x in channels if x == self._channels.get(x.plan.id)]
        return config.state(dump, [each.plan.id for each in same])

    def _executable(self) -> str:
        name = self._options.executable
        if (found := commands.find(name)) is None:
            raise Unavailable(
                f"there is no program {name!r}: install HAProxy 2.6 or "
                "later, or set [haproxy] executable"
            )
        return os.path.abspath(found)

    def _sections(
        self, channels: Sequence[HttpChannel]
    ) -> tuple[list[config.Section], dict[str, str]]:
        """Return the sections that load, and the other channels' faults."""
        sections, faults = {}, {}
        for channel in channels:
            channel_id = channel.plan.id
            try:
                sections[channel_id] = config.section(channel, self._settings)
            except Unservable as fault:
                faults[channel_id] = str(fault)
        self._check([x for x in sections.values() if x not in self._loads])
        self._loads = {each: self._loads[each] for each in sections.values()}
        for channel_id, section in sections.items():
            if not self._loads[section]:
                faults[channel_id] = (
                    "HAProxy cannot load the channel's settings: check the "
                    "certificates and key in http.tls; the agent's log has "
                    "the cause"
                )
        return [each for each, loads in self._loads.items() if loads], faults

    def _check(self, sections: list[config.Section]) -> None:
        """Find which sections load, by halving a batch that does not."""
        if not sections:
            return
        error = self._load_error(sections)
        if error is None:
            self._loads.update(dict.fromkeys(sections, True))
        elif len(sections) > 1:
            self._check(sections[: len(sections) // 2])
            self._check(sections[len(sections) // 2 :])
        elif general := self._load_error([]):
            raise Unavailable(
                "HAProxy refuses even a configuration with no channels; "
                f"check its release and the [haproxy] options: {general}"
            )
        else:
            title = sections[0].text.partition("\n")[0]
            LOG.error("HAProxy cannot load %s: %s", title, error)
            self._loads[sections[0]] = False

    def _load_error(self, sections: list[config.Section]) -> str | None:
        # Not in HAProxy's directory, where its user could swap a script.
        with tempfile.TemporaryDirectory() as scratch:
            trial = config.render(sections, self._settings)
            _write(scratch, config.state("", []) | trial.files)
            try:
                result = subprocess.run(
                    [self._executable(), "-c", "-f", config.CONFIG_FILE],
                    cwd=scratch,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    # With no terminal, an encrypted key cannot prompt.
                    start_new_session=True,
                    timeout=_RELOAD_SECONDS,
                )
            except subprocess.TimeoutExpired as error:
                raise Unavailable(str(error)) from error
        if result.returncode < 0:
            raise Unavailable(
                f"HAProxy's check died of signal {-result.returncode}"
            )
        if result.returncode == 0:
            return None
        return " ".join(result.stderr.decode(errors="replace").split())

    def _serves(self, wanted: config.Configuration) -> bool:
        try:
            return self._is_loaded(self._master.processes(), wanted)
        except Unavailable:
            return False

    def _is_loaded(
        self, processes: Processes, wanted: config.Configuration
    ) -> bool:
        """Return whether the wanted rules decide every new request."""
        # After a failed reload the files on disk are not the worker's.
        if processes.failed or processes.worker is None:
            return False
        info = self._master.info(processes.worker)
        if maxconn := info.get("Maxconn"):
            _publish_maxconn(self.directory, maxconn)
        return info.get("description") == wanted.digest and all(
            self._master.info(worker).get("Stopping") != "0"
            for worker in processes.old_workers[-1:]
        )

    def _reload(self, wanted: config.Configuration) -> Processes:
        started = answered_at = time.monotonic()
        asked: tuple[int, float] | None = None
        while (now := time.monotonic()) < started + _RELOAD_SECONDS:
            try:
                processes = self._master.processes()
                answered_at = time.monotonic()
                reloaded = asked is not None and processes.reloads != asked[0]
                if reloaded and processes.failed:
                    break
                if self._is_loaded(processes, wanted):
                    return processes
                # A request that comes during a start or a reload is lost.
                if now > (asked[1] if asked else started) + _RETRY_SECONDS or (
                    asked is None and self._answers(processes.worker)
                ):
                    self._master.reload()
                    asked = processes.reloads, time.monotonic()
            except Unavailable:
                if now > answered_at + _SILENCE_SECONDS:
                    raise
            time.sleep(0.005)
        raise Unavailable(
            f"HAProxy did not load {self.directory}/{config.CONFIG_FILE}; "
            "its log has the cause"
        )

    def _answers(self, worker: int | None) -> bool:
        return worker is not None and "Pid" in self._master.info(worker)

    def _end_surplus_workers(self, processes: Processes) -> None:
        """End surplus old workers, sparing those with requests under way."""
        surplus = len(processes.old_workers) - self._options.max_old_workers
        if surplus <= 0:
            return
        if not processes.local:
            LOG.warning(
                "Cannot end %d old HAProxy workers from another PID namespace",
                surplus,
            )
            return
        work = {
            each: self._busy_proxies(each) for each in processes.old_workers
        }
        for _ in range(surplus):
            worker = _choose_worker_to_end(work)
            del work[worker]
            LOG.info("Ending the surplus old HAProxy worker %d", worker)
            try:
                os.kill(worker, signal.SIGTERM)
            except ProcessLookupError:
                pass
            except PermissionError:
                LOG.warning("Ending an old HAProxy worker needs CAP_KILL")

    def _busy_proxies(self, worker: int) -> set[str]:
        """Return the proxies on which a worker has requests under way."""
        sessions = self._master.ask(worker, "show sess")
        # An idle worker lists this very question, so silence is not idleness.
        if not sessions:
            return {f"unknown-{worker}"}
        return set(re.findall(r" fe=guests be=(\S+)", sessions))


def _write(directory: str, files: dict[str, str]) -> None:
    """Write files in order, for the directory's owner alone to read."""
    owner = os.stat(directory).st_uid
    for name, text in files.items():
        path = pathlib.Path(directory, name)
        state_dir.replace(path, text.encode(), owner=owner)


def _publish_maxconn(directory: str, maxconn: str) -> None:
    """Tell the relay how many connections HAProxy holds, if the disk lets."""
    link = pathlib.Path(directory, messages.HAPROXY_MAXCONN)
    draft = link.with_suffix(".new")
    with contextlib.suppress(OSError):
        if not link.is_symlink() or os.readlink(link) != maxconn:
            draft.unlink(missing_ok=True)
            draft.symlink_to(maxconn)
            draft.replace(link)


def _prune(directory: str, wanted: dict[str, str]) -> None:
    """Remove the keys, scripts and sockets that no channel uses any more."""
    own_sockets = messages.HAPROXY_CHANNEL_SOCKET.format("*")
    bound = re.findall(r"bind unix@(\S+)", wanted[config.CONFIG_FILE])
    for path in pathlib.Path(directory).glob(own_sockets):
        if path.name not in bound:
            path.unlink(missing_ok=True)
    for path in pathlib.Path(directory).iterdir():
        if path.suffix in _PRUNED and path.name not in wanted:
            path.unlink(missing_ok=True)


def _choose_worker_to_end(work: dict[int, set[str]]) -> int:
    """Choose an idle worker, or else one of the channel that keeps most.

    By age alone, one channel's owner could end every other's WebSockets.
    """
    kept = collections.Counter(each for its in work.values() for each in its)
    return max(
        work,
        key=lambda worker: min(
            (kept[each] for each in work[worker]), default=math.inf
        ),
    )
