"""Watches the bridge, and starts it when ``[agent] spawn`` is set."""

from collections.abc import Callable
import contextlib
import functools
import os

from oslo_config import cfg
from oslo_messaging import opts

from channelsvc.agent.spawn import config_file, processes
from channelsvc.agent.spawn.supervisor import Supervisor
from channelsvc.agent.spawn.watchdog import Question, Target, Watchdog
from channelsvc.bridge import protocol
from channelsvc.bridge.client import BridgeClient
from channelsvc.conf import bridge as options
from channelsvc.host import framing

_RABBIT = "oslo_messaging_rabbit"


def watchdog(conf: cfg.ConfigOpts, on_change: Callable[[], None]) -> Watchdog:
    """Return a watchdog for the bridge, whoever runs it."""
    target = Target(
        protocol.CONTROL_SOCKET,
        Question(framing.encode(protocol.BridgeUpdate((), ()))),
        rb"channelsvc(-|\.cmd\.)bridge",
    )
    process = processes.Process(conf.state_path, protocol.DIRECTORY)
    return Watchdog(process, target, conf.agent.hang_timeout, on_change)


def supervisor(conf: cfg.ConfigOpts) -> Supervisor | None:
    """Return a supervisor for the bridge, if this agent must run one."""
    if not (conf.agent.spawn and options.bus_groups(conf)):
        return None
    if is_embedded(conf):
        return None
    process = processes.Process(conf.state_path, protocol.DIRECTORY)
    return Supervisor(process, functools.partial(_launch, conf, process))


def is_embedded(conf: cfg.ConfigOpts) -> bool:
    """Tell whether the bridge is in this process, as in a standalone."""
    return _running(conf) == os.getpid()


def _running(conf: cfg.ConfigOpts) -> int | None:
    try:
        with contextlib.closing(BridgeClient(conf.state_path)) as client:
            return client.state().pid
    except OSError:
        return None


def _launch(conf: cfg.ConfigOpts, process: processes.Process) -> None:
    if pid := _running(conf):
        process.adopt(pid)
        return
    conf.register_opts(dict(opts.list_opts())[_RABBIT], _RABBIT)
    groups = ["agent", "bridge", _RABBIT, *options.bus_groups(conf)]
    path = config_file.write(conf, "bridge", groups)
    process.spawn(
        processes.python("channelsvc.cmd.bridge", f"--config-file={path}")
    )
