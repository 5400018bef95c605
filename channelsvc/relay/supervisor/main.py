"""Starting the relay, running its supervisor and stopping it."""

from collections.abc import Callable
import gc
import logging
import os
import resource
import signal
import socket

from channelsvc.host import codec, framing, pid_lock, privileges, systemd
from channelsvc.host.meter import Meter
from channelsvc.host.paths import Directory
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.event_loop import READABLE, EventLoop
from channelsvc.relay.settings import Settings
from channelsvc.relay.supervisor import handover, instance
from channelsvc.relay.supervisor.control import ControlServer, RefreshQueue
from channelsvc.relay.supervisor.worker_pool import WorkerPool
from channelsvc.relay.worker.context import LOCAL_SERVICES, WorkerConfig
from channelsvc.relay.worker.main import COMMANDS, UsageTaken

LOG = logging.getLogger(__name__)

_TAKE_OVER_SECONDS = 60


def run(settings: Settings, on_ready: Callable[[], None]) -> None:
    """Serve until a signal says stop, or a newer relay has taken over.

    :raises OSError: or ``ValueError``, if it cannot start. A relay that was
        already running is then unharmed.
    """
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # Not the user that we drop to: HAProxy and the bridge may share it.
    trusted_uids = {0, os.geteuid()}
    if name := settings.agent_user:
        trusted_uids.add(privileges.find_user("agent_user", name).pw_uid)
    # Only root could give the socket to the agent's user, so open it to all
    # and rely on checking each peer's credentials.
    mode = 0o666 if settings.agent_user else 0o600
    config = _open_worker_config(settings)
    home = _directory(settings, messages.DIRECTORY)
    claimed = instance.claim(home, mode)
    meter = Meter(home, settings.user)
    privileges.drop(settings.user)

    loop = EventLoop()
    refreshes = RefreshQueue(loop)
    pool = WorkerPool(config, loop, refreshes.add)
    codec.prepare([*COMMANDS, UsageTaken, messages.UsagePage, snapshot.Tunnel])
    gc.collect()
    gc.freeze()  # Keeps the pages that workers share from being copied.
    try:
        pool.start()
        predecessor = None
        if isinstance(claimed, socket.socket):
            predecessor = framing.FramedSocket(claimed, _TAKE_OVER_SECONDS)
            claimed = handover.take_over(predecessor, pool)
        pool.resume()
        control = ControlServer(loop, pool, refreshes, claimed, trusted_uids)
        signals = _catch_signals(loop)
        pid_lock.write_pid(claimed.pid_file)
        if predecessor is not None:
            handover.wait_for_exit(predecessor)
        systemd.notify("READY=1")
        LOG.info("The relay is serving, with %d workers", settings.workers)
        on_ready()
        pool.watch()
        pool.record_usage(meter)
        while not (signals or control.handed_over):
            loop.run_once()
        if not control.handed_over:
            os.ftruncate(claimed.pid_file, 0)
    finally:
        meter.add(pool.stop())
        meter.close()
        home.close()


def _directory(settings: Settings, name: str) -> Directory:
    path = os.path.join(settings.state_path, name)
    os.makedirs(path, 0o755, exist_ok=True)
    return Directory(path)


def _open_records(path: str | None) -> int | None:
    if not path:
        return None
    # Read and write, so that opening a FIFO does not wait for a reader.
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND
    return 2 if path == "-" else os.open(path, flags, 0o640)


def _open_worker_config(settings: Settings) -> WorkerConfig:
    access_log = _open_records(settings.access_log)
    open_log = _open_records(settings.open_log)
    local_sockets = {}
    for kind, (name, entry) in LOCAL_SERVICES.items():
        try:
            local_sockets[kind] = _directory(settings, name) / entry
        except OSError:  # Its own user may yet make the directory.
            path = os.path.join(settings.state_path, name, entry)
            local_sockets[kind] = path
    # Workers keep what is open so far: logs and directories. The listing
    # includes its own descriptor, which is closed by the time it is tested.
    listed = os.listdir("/proc/self/fd")
    inherited = frozenset(
        int(x) for x in listed if os.path.islink(f"/proc/self/fd/{x}")
    )
    return WorkerConfig(
        settings, local_sockets, access_log, inherited, open_log=open_log
    )


def _catch_signals(loop: EventLoop) -> list[int]:
    """Return a list that gains an entry, and wakes the loop, on a signal."""
    caught: list[int] = []
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    loop.register(
        reader, READABLE, lambda _: caught.extend(os.read(reader, 64))
    )
    return caught
